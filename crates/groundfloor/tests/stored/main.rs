//! Files that were written earlier: those of released formats, and the journal behind the accuracy ratchet.

#![cfg(test)]

mod absent;
mod formats;
mod ratchet;

use std::path::{Path, PathBuf};

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(name)
}
