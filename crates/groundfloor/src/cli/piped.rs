//! Standard input, read to its end as other filters read it.

use std::io::{self, Read};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Context;
use groundfloor::files;

use super::terminal::note;

const QUIET_WAIT: Duration = Duration::from_secs(1);

/// A program that starts us may leave a pipe open and never write to it, so a longer wait is said aloud.
pub fn read() -> anyhow::Result<String> {
    let (reading, ended) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if ended.recv_timeout(QUIET_WAIT) == Err(RecvTimeoutError::Timeout) {
            note("waiting for the end of stdin; pass --no-stdin to leave it out");
        }
    });
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).context("stdin")?;
    drop(reading);
    files::decode(&bytes).map_err(anyhow::Error::msg).context("stdin")
}
