//! What each tier has cost today, in a file that every process shares. A day ends at midnight UTC.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use groundfloor_files::write_atomically;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct Ledger {
    path: PathBuf,
}

/// What one turn has in the ledger.
#[derive(Debug, Default)]
pub(crate) struct Booking {
    day: u64,
    pub amount: f64,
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

    /// Raises what a turn has in the ledger to `amount`, unless all other turns together have reached `cap`.
    /// Says whether it did.
    pub(crate) fn raise(&self, tier: &str, booking: &mut Booking, amount: f64, cap: f64) -> io::Result<bool> {
        self.replace(tier, booking, amount, cap).map_err(|error| self.with_path(error))
    }

    /// Puts what a turn did cost in the place of what was set aside for it.
    pub(crate) fn settle(&self, tier: &str, booking: &mut Booking, cost: f64) -> io::Result<()> {
        self.raise(tier, booking, cost, f64::INFINITY).map(drop)
    }

    fn replace(&self, tier: &str, booking: &mut Booking, amount: f64, cap: f64) -> io::Result<bool> {
        fs::create_dir_all(self.path.with_file_name(""))?;
        let lock = File::create(self.path.with_extension("lock"))?;
        lock.lock()?;
        let mut page = self.read()?;
        // What was set aside before midnight went with that day's page.
        let own = if booking.day == page.day { booking.amount } else { 0.0 };
        let spent = page.spent.entry(tier.into()).or_default();
        let of_others = (*spent - own).max(0.0);
        if of_others >= cap {
            return Ok(false);
        }
        *spent = of_others + amount;
        write_atomically(&self.path, &[&serde_json::to_vec(&page)?])?;
        *booking = Booking { day: page.day, amount };
        Ok(true)
    }

    fn with_path(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("{}: {error}", self.path.display()))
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
