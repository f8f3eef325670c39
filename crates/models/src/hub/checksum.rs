use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::progress::Meter;

/// What the hub says a file hashes to, in lowercase hexadecimal.
pub enum Checksum {
    /// For large files.
    Sha256(String),
    /// For the small ones, which are kept in Git itself.
    GitBlob(String),
}

impl Checksum {
    pub fn sha256(text: &str) -> Option<Self> {
        hex_of_length(text, 64).map(Self::Sha256)
    }

    pub fn git_blob(text: &str) -> Option<Self> {
        hex_of_length(text, 40).map(Self::GitBlob)
    }

    pub fn as_str(&self) -> &str {
        let (Self::Sha256(text) | Self::GitBlob(text)) = self;
        text
    }

    pub fn matches(&self, path: &Path, meter: Meter) -> io::Result<bool> {
        let file = File::open(path)?;
        let actual = match self {
            Self::Sha256(_) => digest(Sha256::new(), file, meter),
            Self::GitBlob(_) => {
                digest(Sha1::new_with_prefix(format!("blob {}\0", file.metadata()?.len())), file, meter)
            }
        };
        Ok(actual? == self.as_str())
    }
}

fn hex_of_length(text: &str, length: usize) -> Option<String> {
    (text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| text.to_ascii_lowercase())
}

fn digest(mut hasher: impl Digest, file: File, mut meter: Meter) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 20, file);
    loop {
        let chunk = reader.fill_buf()?;
        let length = chunk.len();
        if length == 0 {
            return Ok(hex::encode(hasher.finalize()));
        }
        hasher.update(chunk);
        reader.consume(length);
        meter.advance(length);
    }
}
