use std::env;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::entry::{Entry, Manifest};
use crate::error::{AtPath, Error, Result};
use crate::files::{self, is_plain_name, short_digest};
use crate::presets::{self, Preset};
use crate::pull::{Pull, Pulled};
use crate::spec::Spec;
use crate::{Hub, Progress, gguf, import};

/// A model that is ready to load.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Model {
    pub name: String,
    /// Its GGUF file.
    pub path: PathBuf,
    /// The preset whose checkpoint this is, at any quantization. It follows from where the file came from, not its name.
    pub preset: Option<&'static Preset>,
    checksum: Option<String>,
}

impl Model {
    fn new(name: String, path: PathBuf, manifest: Option<Manifest>) -> Self {
        let preset = manifest.as_ref().and_then(|manifest| presets::of_origin(&manifest.origin));
        Self { name, path, preset, checksum: manifest.and_then(|manifest| manifest.checksum) }
    }

    /// Reads every byte, and fails if any has changed since the file was stored. False if there is no checksum to check.
    pub fn verify(&self) -> Result<bool> {
        match &self.checksum {
            Some(stored) if *stored != files::checksum(&self.path)? => Err(Error::Changed(self.name.clone())),
            stored => Ok(stored.is_some()),
        }
    }

    /// Tells these weights from others, in milliseconds: a hash of the file's length and of even samples from it.
    pub fn fingerprint(&self) -> Result<String> {
        const SAMPLES: u64 = 64;
        const SAMPLE_BYTES: u64 = 1 << 14;
        let sample = || -> io::Result<Vec<u8>> {
            let mut file = fs::File::open(&self.path)?;
            let length = file.metadata()?.len();
            let mut bytes = length.to_le_bytes().to_vec();
            for sample in 0..SAMPLES {
                file.seek(SeekFrom::Start(length / SAMPLES * sample))?;
                Read::take(&file, SAMPLE_BYTES).read_to_end(&mut bytes)?;
            }
            Ok(bytes)
        };
        Ok(short_digest(sample().at(&self.path)?))
    }
}

/// A model that the store holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// What to give to [`Store::fetch`] or [`Store::remove`] for this model.
    pub spec: String,
    /// The repository, hub file or folder that the weights came from.
    pub origin: String,
    pub path: PathBuf,
    pub bytes: u64,
}

/// The folder where models are kept. Any number of processes may share one.
#[derive(Clone, Debug)]
pub struct Store {
    home: PathBuf,
    hub: Hub,
}

impl Store {
    /// The store in `GROUNDFLOOR_HOME`, else in the platform's data folder.
    pub fn open() -> Result<Self> {
        let chosen = env::var_os("GROUNDFLOOR_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let home = chosen.or_else(|| Some(dirs::data_local_dir()?.join("groundfloor"))).ok_or(Error::NoHome)?;
        Ok(Self::at(std::path::absolute(&home).at(&home)?))
    }

    /// The store in `home`, which is created when first written to.
    pub fn at(home: impl Into<PathBuf>) -> Self {
        Self { home: home.into(), hub: Hub::from_env() }
    }

    /// Downloads from `hub` rather than from the one that the environment names.
    pub fn with_hub(self, hub: Hub) -> Self {
        Self { hub, ..self }
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Gets a model: a preset, a hub repository, a GGUF file or a folder of safetensors.
    ///
    /// Downloads and imports only what is missing. This blocks, so async code must call it on a blocking thread.
    pub fn fetch(&self, spec: &str, progress: &mut dyn FnMut(Progress)) -> Result<Model> {
        self.fetch_unless(spec, |_| true, progress)
    }

    /// As [`Self::fetch`], but a stored model is verified, and fetched again if its bytes have changed.
    pub fn fetch_verified(&self, spec: &str, progress: &mut dyn FnMut(Progress)) -> Result<Model> {
        self.fetch_unless(spec, |model| !matches!(model.verify(), Err(Error::Changed(_))), progress)
    }

    fn fetch_unless(
        &self,
        spec: &str,
        will_do: fn(&Model) -> bool,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Model> {
        let spec = Spec::parse(spec)?;
        if let Some(model) = self.lookup(&spec)?.filter(will_do) {
            return Ok(model);
        }
        let entry = self.entry(&spec.id());
        let _lock = entry.lock(progress)?;
        // Whoever held the lock may have fetched it.
        if let Some(model) = self.lookup(&spec)?.filter(will_do) {
            return Ok(model);
        }
        // Taken first, so that a folder which changes during its import is imported again.
        let stamp = stamp(&spec)?;
        fs::create_dir_all(&entry.staging).at(&entry.staging)?;
        let pulled = Pull { hub: &self.hub, staging: &entry.staging, progress }.run(&spec);
        // Only succeeds when empty: what was downloaded before a failure is kept for the next try.
        let Pulled { gguf, origin } = pulled.inspect_err(|_| drop(fs::remove_dir(&entry.staging)))?;
        entry.publish(&gguf, origin, stamp)?;
        Ok(Model::new(spec.name(), entry.gguf.clone(), entry.read()?))
    }

    /// The model, if [`Self::fetch`] would have nothing to do for it.
    pub fn find(&self, spec: &str) -> Result<Option<Model>> {
        self.lookup(&Spec::parse(spec)?)
    }

    /// The models that are ready to load, by name.
    pub fn list(&self) -> Result<Vec<Stored>> {
        let stored = |entry: Entry| {
            let manifest = entry.read().ok()??;
            Some(Stored { spec: manifest.id, origin: manifest.origin, path: entry.gguf, bytes: manifest.bytes })
        };
        Ok(Entry::all(&self.home)?.into_iter().filter_map(stored).collect())
    }

    /// Deletes the store's copy of a model and any unfinished download of it; never a file or folder of the user's.
    pub fn remove(&self, spec: &str, progress: &mut dyn FnMut(Progress)) -> Result<()> {
        // The name as listed comes first, since the folder that a model was imported from may be gone.
        // A plain name that is no preset's could be that of a file which the user put there.
        let mut entry = self.entry(spec);
        if !entry.has_files() || is_plain_name(spec) {
            entry = self.entry(&Spec::parse(spec)?.id());
        }
        if !entry.has_files() {
            return Err(Error::NotStored(spec.into()));
        }
        let _lock = entry.lock(progress)?;
        entry.remove()
    }

    fn lookup(&self, spec: &Spec) -> Result<Option<Model>> {
        if let Spec::File(path) = spec {
            gguf::check_magic(path)?;
            // The path may be that of a stored model. Its origin still holds, though only its own name can fetch it again.
            let file = path.canonicalize().at(path)?;
            let is_the_file = |entry: &Entry| entry.gguf.canonicalize().is_ok_and(|stored| stored == file);
            let manifest = Entry::all(&self.home)?.into_iter().find(is_the_file).and_then(|entry| entry.read().ok()?);
            return Ok(Some(Model { checksum: None, ..Model::new(spec.name(), path.clone(), manifest) }));
        }
        let entry = self.entry(&spec.id());
        let stamp = stamp(spec)?;
        let current = entry.read()?.filter(|manifest| manifest.stamp == stamp);
        Ok(current.map(|manifest| Model::new(spec.name(), entry.gguf, Some(manifest))))
    }

    fn entry(&self, id: &str) -> Entry {
        Entry::new(&self.home, id)
    }
}

fn stamp(spec: &Spec) -> Result<Option<String>> {
    match spec {
        Spec::Folder(folder) => import::stamp(folder).map(Some),
        _ => Ok(None),
    }
}
