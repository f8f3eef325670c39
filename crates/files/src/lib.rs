//! Writing files so that a crash or a full disk loses nothing that was whole.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::de::IgnoredAny;

/// The end of a file is searched for its last line in steps of this size.
const SEARCH_STEP: u64 = 64 << 10;

/// Replaces `path` with `parts`, one after another. The file appears whole or not at all, and only its owner may read it.
///
/// The temporary file has the same extension, so whoever clears out such files also finds what a crash left behind.
pub fn write_atomically(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let folder = std::path::absolute(path)?.with_file_name("");
    let suffix = path.extension().map(|extension| format!(".{}", extension.display())).unwrap_or_default();
    let mut file = tempfile::Builder::new().suffix(&suffix).tempfile_in(folder)?;
    for part in parts {
        file.write_all(part)?;
    }
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// A file of JSON lines, without its last line if that is torn.
///
/// A line is torn if it has no newline and its JSON object breaks off. A line that only lacks its newline, or that has a
/// mistake in it, may be a person's work, and is kept.
pub fn whole_lines(bytes: &[u8]) -> &[u8] {
    let start = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1);
    if is_torn(&bytes[start..]) { &bytes[..start] } else { bytes }
}

fn is_torn(line: &[u8]) -> bool {
    // After a power cut, the part that never reached the disk can read as zeros.
    if line.ends_with(&[0]) {
        return true;
    }
    let Some(start) = line.iter().position(|&byte| byte == b'{') else { return false };
    let breaks_off = |json: &[u8]| serde_json::from_slice::<IgnoredAny>(json).is_err_and(|error| error.is_eof());
    // A number that was cut after its sign or point is reported as invalid, until it has a digit.
    breaks_off(&line[start..]) || breaks_off(&[&line[start..], b"0"].concat())
}

/// Readies a file of JSON lines, open for reading and appending, for another line. Says whether it took off a torn one.
pub fn end_last_line(mut file: &File) -> io::Result<bool> {
    let start = start_of_last_line(file)?;
    let mut line = vec![0; (file.metadata()?.len() - start) as usize];
    file.read_exact_at(&mut line, start)?;
    if is_torn(&line) {
        file.set_len(start)?;
        return Ok(true);
    }
    if !line.is_empty() {
        file.write_all(b"\n")?;
    }
    Ok(false)
}

fn start_of_last_line(file: &File) -> io::Result<u64> {
    let mut end = file.metadata()?.len();
    while end > 0 {
        let start = end.saturating_sub(SEARCH_STEP);
        let mut bytes = vec![0; (end - start) as usize];
        file.read_exact_at(&mut bytes, start)?;
        if let Some(newline) = bytes.iter().rposition(|&byte| byte == b'\n') {
            return Ok(start + newline as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ended(bytes: &[u8]) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lines.jsonl");
        write_atomically(&path, &[bytes]).unwrap();
        end_last_line(&File::options().read(true).append(true).open(&path).unwrap()).unwrap();
        std::fs::read(path).unwrap()
    }

    #[test]
    fn a_line_cut_at_any_byte_is_taken_off() {
        let line = r#"{"user": "café \u00e9 \"x\"", "n": [-1.5e-3, true, null], "o": {}}"#.as_bytes();
        for end in 1..line.len() {
            let file = [b"{}\n", &line[..end]].concat();
            assert_eq!(whole_lines(&file), b"{}\n", "{end}");
            assert_eq!(ended(&file), b"{}\n", "{end}");
        }
        let long = format!("{{}}\n{{\"a\": \"{}", "x".repeat(5 << 20));
        assert_eq!(ended(long.as_bytes()), b"{}\n");
        assert_eq!(ended(b"{}\n{\"a\0\0\0"), b"{}\n");
    }

    #[test]
    fn a_last_line_that_a_person_saved_is_kept() {
        for file in ["{}\n{\"a\": 1}", "\u{feff}{\"a\": 1}", "{}\r\n{\"a\": 1} ", "{}\n{\"a\": 1,}", "{}\nto do"] {
            assert_eq!(whole_lines(file.as_bytes()), file.as_bytes());
            assert_eq!(ended(file.as_bytes()), format!("{file}\n").as_bytes());
        }
        assert_eq!(ended(b"{}\n"), b"{}\n");
        assert_eq!(ended(b""), b"");
    }
}
