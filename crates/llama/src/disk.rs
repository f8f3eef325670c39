//! What is kept on disk between runs: the model's state after a catalog, and a catalog's vectors.
//!
//! A file is a mark, a checksum and the bytes. Anything wrong with one makes it a miss, so it is made again.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use groundfloor_files::write_atomically;
use xxhash_rust::xxh3::xxh3_128;

const MARK: &[u8] = b"groundfloor cache 1\n";

/// Taking a state out of the model holds up every turn, so it is not done again soon for a write that would fail.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(600);

/// A folder for caches, which several models and processes may share.
#[derive(Clone, Debug)]
pub struct DiskOptions {
    pub folder: PathBuf,
    /// The files used longest ago are removed to stay within this.
    pub most_bytes: u64,
    /// Tells the model's weights from any others.
    pub weights: String,
}

pub struct Disk {
    options: DiskOptions,
    writing: Mutex<Option<(PathBuf, JoinHandle<()>)>>,
    /// When a write last failed, as on a full disk.
    failed_at: Arc<Mutex<Option<Instant>>>,
}

impl Disk {
    pub fn new(options: DiskOptions) -> Self {
        Self { options, writing: Mutex::new(None), failed_at: Arc::default() }
    }

    pub fn path(&self, key: &[u8]) -> PathBuf {
        let key = [self.options.weights.as_bytes(), env!("CARGO_PKG_VERSION").as_bytes(), key].join(&0);
        self.options.folder.join(format!("{:032x}.cache", xxh3_128(&key)))
    }

    /// Whether `write` would add anything.
    pub fn lacks(&self, path: &Path) -> bool {
        let writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let failed_at = self.failed_at.lock().unwrap_or_else(PoisonError::into_inner);
        writing.as_ref().is_none_or(|(last, thread)| last != path || thread.is_finished())
            && failed_at.is_none_or(|failed_at| failed_at.elapsed() > REST_AFTER_FAILURE)
            && !path.exists()
    }

    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let mut file = File::open(path).ok()?;
        let (mut heading, mut bytes) = ([0; MARK.len() + size_of::<u128>()], Vec::new());
        let read = file.read_exact(&mut heading).and_then(|()| file.read_to_end(&mut bytes));
        if read.is_err() || heading[..] != heading_of(&bytes) {
            tracing::warn!("a damaged cache file is rebuilt");
            _ = fs::remove_file(path);
            return None;
        }
        _ = file.set_modified(SystemTime::now());
        Some(bytes)
    }

    /// Writes in the background. The file appears whole or not at all.
    pub fn write(&self, path: PathBuf, bytes: Vec<u8>) {
        let (options, target, failed_at) = (self.options.clone(), path.clone(), self.failed_at.clone());
        let thread = std::thread::spawn(move || {
            if let Err(error) = store(&options, &target, &bytes) {
                tracing::warn!("cannot write a cache file in {}: {error}", options.folder.display());
                *failed_at.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
            }
        });
        let earlier = self.writing.lock().unwrap_or_else(PoisonError::into_inner).replace((path, thread));
        _ = earlier.map(|(_, thread)| thread.join());
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        _ = self.writing.get_mut().map(|writing| writing.take().map(|(_, thread)| thread.join()));
    }
}

fn heading_of(bytes: &[u8]) -> Vec<u8> {
    [MARK, &xxh3_128(bytes).to_le_bytes()].concat()
}

fn store(options: &DiskOptions, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let room = options.most_bytes.checked_sub(bytes.len() as u64);
    let mut room = room.ok_or_else(|| io::Error::other("it is larger than the whole cache may be"))?;
    fs::create_dir_all(&options.folder)?;
    // What a killed writer left behind is counted, and removed in its turn, like any other file.
    let described =
        |entry: fs::DirEntry| entry.metadata().and_then(|about| Ok((about.modified()?, about.len(), entry.path())));
    let mut files: Vec<_> = fs::read_dir(&options.folder)?.flatten().flat_map(described).collect();
    files.retain(|(.., path)| path.extension().is_some_and(|extension| extension == "cache"));
    files.sort();
    for (_, size, old) in files.into_iter().rev() {
        match room.checked_sub(size) {
            Some(left) => room = left,
            None => _ = fs::remove_file(old),
        }
    }
    write_atomically(path, &[&heading_of(bytes), bytes])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_file_is_a_miss_and_old_files_make_room() {
        let folder = tempfile::tempdir().unwrap();
        let open = |weights: &str| {
            Disk::new(DiskOptions { folder: folder.path().into(), most_bytes: 2500, weights: weights.into() })
        };
        let [first, second, third] = [b"1", b"2", b"3"].map(|key| open("a").path(key));
        assert_ne!(first, open("b").path(b"1"));
        for path in [&first, &second, &third] {
            open("a").write(path.clone(), vec![7; 1000]);
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        assert_eq!([&first, &second].map(|path| open("a").read(path)), [None, Some(vec![7; 1000])]);

        let whole = fs::read(&third).unwrap();
        for damaged in [&whole[..10], &whole[..900], &[&whole[..900], &[8], &whole[901..]].concat()] {
            fs::write(&third, damaged).unwrap();
            assert!(open("a").read(&third).is_none() && open("a").lacks(&third));
        }
    }
}
