//! What each tier has cost today, in a file that every process shares. A day ends at midnight UTC.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

pub struct Ledger {
    path: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Page {
    groundfloor_spending: u32,
    /// Days since 1970.
    day: u64,
    spent: BTreeMap<String, f64>,
}

impl Ledger {
    pub fn at(path: PathBuf) -> Self {
        Self { path }
    }

    pub fn spent(&self, tier: &str) -> io::Result<f64> {
        Ok(self.read()?.spent.get(tier).copied().unwrap_or(0.0))
    }

    /// Adds `amount`, which may be a refund, unless what was spent has reached `cap`. Says whether it did.
    pub(crate) fn add(&self, tier: &str, amount: f64, cap: f64) -> io::Result<bool> {
        let add = || {
            let folder = self.path.with_file_name("");
            fs::create_dir_all(&folder)?;
            let lock = File::create(self.path.with_extension("lock"))?;
            lock.lock()?;
            let mut page = self.read()?;
            let spent = page.spent.entry(tier.into()).or_default();
            if *spent >= cap {
                return Ok(false);
            }
            *spent = (*spent + amount).max(0.0);
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec(&page)?)?;
            file.persist(&self.path)?;
            Ok(true)
        };
        add().map_err(|error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", self.path.display())))
    }

    /// A file that cannot be read is an error, never a fresh start: that would lift the cap.
    fn read(&self) -> io::Result<Page> {
        let day = UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs() / 86_400);
        let blank = Page { groundfloor_spending: VERSION, day, spent: BTreeMap::new() };
        let page: Page = match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(blank),
            bytes => serde_json::from_slice(&bytes?)?,
        };
        if page.groundfloor_spending != VERSION {
            return Err(io::Error::other(format!("it has format {}; upgrade groundfloor", page.groundfloor_spending)));
        }
        Ok(if page.day < day { blank } else { page })
    }
}
