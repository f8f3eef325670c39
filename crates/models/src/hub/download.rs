//! Downloads one file into a side file, which gets its real name only when size and checksum are right.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::thread;
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::blocking::Response;
use reqwest::header::CONTENT_RANGE;

use super::checksum::Checksum;
use super::{Connection, transfer_failed};
use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::progress::{Meter, Progress, Stage};

const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

pub struct Download<'a> {
    pub connection: &'a Connection,
    pub url_path: String,
    pub label: String,
    pub size: u64,
    pub checksum: Checksum,
}

impl Download<'_> {
    pub fn save(&self, target: &Path, progress: &mut dyn FnMut(Progress)) -> Result<()> {
        if target.exists() && self.is_intact(target, progress)? {
            return Ok(());
        }
        files::create_parent(target)?;
        // Named by checksum, so that a file which changed on the hub is never resumed onto its old bytes.
        let partial = target.with_file_name(format!("{}.partial", self.checksum.as_str()));
        let resumed = length(&partial) > 0;
        self.complete(&partial, progress)?;
        if self.is_intact(&partial, progress)? {
            return fs::rename(&partial, target).at(target);
        }
        files::remove(&partial)?;
        // The fault may lie in what an earlier run left, as after a power cut, so a fresh start is worth one try.
        if resumed { self.save(target, progress) } else { Err(Error::Mismatch(self.label.clone())) }
    }

    /// Keeps going for as long as tries get further, however often the connection breaks.
    fn complete(&self, partial: &Path, progress: &mut dyn FnMut(Progress)) -> Result<()> {
        let mut furthest = length(partial);
        loop {
            match with_retries(|| self.append(partial, progress)) {
                Err(Error::Transfer { .. }) if length(partial) > furthest => furthest = length(partial),
                outcome => return outcome,
            }
        }
    }

    fn append(&self, partial: &Path, progress: &mut dyn FnMut(Progress)) -> Result<()> {
        let mut offset = length(partial);
        if offset >= self.size && partial.exists() {
            return Ok(());
        }
        let response = self.connection.get(&self.url_path, offset, &self.label)?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            offset = 0;
            files::remove(partial)?;
        } else if range_start(&response) != Some(offset) {
            files::remove(partial)?;
            return Err(transfer_failed(&self.label, "the hub sent another part than was asked for"));
        }
        let mut file = File::options().create(true).append(true).open(partial).at(partial)?;
        let mut meter = Meter::start(Stage::Downloading, &self.label, offset, self.size, progress);
        // One byte too many is enough to fail the size check, and an endless body cannot fill the disk.
        let mut body = response.take((self.size - offset).saturating_add(1));
        let mut buffer = vec![0; 1 << 20];
        while let count @ 1.. = body.read(&mut buffer).map_err(|_| self.broke_off())? {
            file.write_all(&buffer[..count]).at(partial)?;
            meter.advance(count);
        }
        if length(partial) < self.size {
            return Err(self.broke_off());
        }
        file.sync_all().at(partial)
    }

    fn broke_off(&self) -> Error {
        transfer_failed(&self.label, "the connection broke off; try again to resume")
    }

    fn is_intact(&self, path: &Path, progress: &mut dyn FnMut(Progress)) -> Result<bool> {
        if length(path) != self.size {
            return Ok(false);
        }
        self.checksum.matches(path, Meter::start(Stage::Verifying, &self.label, 0, self.size, progress)).at(path)
    }
}

pub fn with_retries<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for pause in RETRY_PAUSES {
        match attempt() {
            Err(error @ Error::Transfer { .. }) => tracing::debug!(%error, "trying again"),
            outcome => return outcome,
        }
        thread::sleep(pause);
    }
    attempt()
}

fn length(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

fn range_start(response: &Response) -> Option<u64> {
    response.headers().get(CONTENT_RANGE)?.to_str().ok()?.strip_prefix("bytes ")?.split('-').next()?.parse().ok()
}
