//! Standard input that may never come.
//!
//! A program that starts us often leaves an open pipe on stdin and never writes to it. That cannot be told from a
//! slow writer, so the wait is bounded, and giving up is said aloud.

use std::io::{self, BufRead, Read};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Context;
use groundfloor::files;

const PATIENCE: Duration = Duration::from_secs(3);

pub fn read() -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).context("stdin")?;
    files::decode(&bytes).map_err(anyhow::Error::msg).context("stdin")
}

/// All of stdin if it begins or ends soon, and otherwise nothing.
pub fn read_unless_idle() -> anyhow::Result<String> {
    let (waiting, stirred) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        // What arrives stays in stdin's buffer, and an error will recur in `read`.
        _ = io::stdin().lock().fill_buf();
        drop(waiting);
    });
    if stirred.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
        eprintln!("note: stdin was silent for {PATIENCE:?}, so it is left out; pass --stdin to wait for it");
        return Ok(String::new());
    }
    read()
}
