//! Turns a folder of safetensors into a quantized GGUF.
//!
//! The small files are read first, into a [`Blueprint`]. Anything in them that llama.cpp would compute differently
//! from `transformers` is refused, and so is any tensor that the blueprint has no place for.

mod bert;
mod checkpoint;
mod decoder;
mod quantize;
mod rope;
mod size;
mod tensor;
mod tokenizer;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::gguf::{self, Header};
use crate::progress::{Meter, Progress, Stage};
use checkpoint::Checkpoint;
pub(crate) use checkpoint::{SHARD_INDEX, SINGLE_FILE, weight_files};
use decoder::Family;
pub use quantize::Precision;
use tensor::{Job, Tensor};

pub(crate) const CONFIG: &str = "config.json";

/// Every file that an import may read, besides the weights.
pub(crate) const DESCRIPTION_FILES: [&str; 8] = [
    CONFIG,
    tokenizer::DEFINITION,
    tokenizer::SETTINGS,
    tokenizer::CHAT_TEMPLATE,
    tokenizer::GENERATION_CONFIG,
    bert::MODULES,
    bert::POOLING,
    SHARD_INDEX,
];

/// Imports the model in `folder` as the GGUF file `output`, outside any store.
pub fn import(folder: &Path, output: &Path, precision: Precision, progress: &mut dyn FnMut(Progress)) -> Result<()> {
    let name = output.file_stem().unwrap_or_default().to_string_lossy();
    Blueprint::read(folder)?.write(&name, output, precision, progress)
}

/// Changes when a file that the import reads does.
pub(crate) fn stamp(folder: &Path) -> Result<String> {
    let names = DESCRIPTION_FILES.map(String::from).into_iter().chain(weight_files(folder)?);
    let state = |name: String| {
        let metadata = folder.join(&name).metadata().ok()?;
        let modified = metadata.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        Some(format!("{name} {} {}\n", metadata.len(), modified.unwrap_or_default().as_nanos()))
    };
    Ok(files::short_digest(names.filter_map(state).collect::<String>()))
}

/// All of a GGUF but the weights.
pub(crate) struct Blueprint {
    folder: PathBuf,
    header: Header,
    tensors: Vec<Tensor>,
    /// Parts of the names of tensors that the checkpoint may hold and the model does not use.
    unused: Vec<&'static str>,
    /// Embedding models are small, and lose much at four bits.
    lowest_precision: Precision,
}

impl Blueprint {
    pub fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Kind {
            model_type: String,
        }

        let Kind { model_type } = files::read_json(&folder.join(CONFIG))?;
        match model_type.as_str() {
            "llama" => decoder::blueprint(folder, Family::Llama),
            "smollm3" => decoder::blueprint(folder, Family::SmolLm3),
            "qwen2" => decoder::blueprint(folder, Family::Qwen2),
            "qwen3" => decoder::blueprint(folder, Family::Qwen3),
            "bert" => bert::blueprint(folder),
            other => Err(Error::Unsupported(format!(
                "the architecture `{other}` (only llama, smollm3, qwen2, qwen3 and bert)"
            ))),
        }
    }

    /// Reads the weights and writes the GGUF. A failure leaves no partial file behind.
    pub fn write(
        &self,
        name: &str,
        output: &Path,
        precision: Precision,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<()> {
        let precision = precision.max(self.lowest_precision);
        let checkpoint = Checkpoint::open(&self.folder)?;
        let jobs = self.tensors.iter().map(|tensor| Job::new(tensor, &checkpoint, precision));
        let jobs = jobs.collect::<Result<Vec<_>>>()?;
        self.refuse_leftovers(&checkpoint)?;

        let mut header = self.header.clone();
        header.set("general.name", name);
        header.set("general.file_type", precision.file_type());
        header.set("general.quantization_version", quantize::VERSION);
        jobs.iter().for_each(|job| job.declare(&mut header));

        let total = jobs.iter().map(|job| job.bytes() as u64).sum();
        let meter = Meter::start(Stage::Importing, name, 0, total, progress);
        let file = File::create(output).at(output)?;
        write_file(file, output, &header, &jobs, meter).inspect_err(|_| drop(files::remove(output)))
    }

    fn refuse_leftovers(&self, checkpoint: &Checkpoint) -> Result<()> {
        let is_known = |name: &str| {
            self.tensors.iter().any(|tensor| tensor.reads(name)) || self.unused.iter().any(|part| name.contains(part))
        };
        match checkpoint.names().find(|name| !is_known(name)) {
            Some(name) => Err(Error::Unsupported(format!("a model with the extra tensor `{name}`"))),
            None => Ok(()),
        }
    }
}

fn write_file(mut file: File, path: &Path, header: &Header, jobs: &[Job], mut meter: Meter) -> Result<()> {
    file.write_all(&header.to_bytes()).at(path)?;
    for job in jobs {
        for band in job.bands() {
            let band = band?;
            file.write_all(&band).at(path)?;
            meter.advance(band.len());
        }
        file.write_all(gguf::padding(job.bytes())).at(path)?;
    }
    file.sync_all().at(path)
}
