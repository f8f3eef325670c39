//! The run file: a header line, then one [`Row`] a line, each written as soon as it is known.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use groundfloor_core::text::decode;
use groundfloor_files::{end_last_line, whole_lines};
use serde::{Deserialize, Serialize};

use crate::{Case, Error, Fingerprint, Row, input};

const VERSION: u32 = 1;
pub(super) const MARK: &str = "groundfloor_run";

/// Whatever could change a reply or a verdict, by name.
pub type Settings = BTreeMap<String, String>;

/// The rows that one system earned.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub label: String,
    pub settings: Settings,
    pub rows: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    groundfloor_run: u32,
    label: String,
    settings: Settings,
}

impl Run {
    /// Reads a run file, which may be unfinished or still being written.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let bytes = std::fs::read(path).map_err(|error| Error::file(path, error))?;
        Self::parse(path, whole_lines(&bytes))
    }

    fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Error> {
        let text = decode(bytes).map_err(|fault| Error::file(path, fault))?;
        let mut lines = input::numbered_lines(&text);
        let header = lines.next().and_then(|(_, line)| input::object(line).ok()).unwrap_or_default();
        match header.get(MARK) {
            None => return Err(Error::file(path, "is not a run file, such as `gate --out` writes")),
            Some(version) if *version != VERSION => {
                return Err(Error::file(path, format!("has format {version}, but this program reads {VERSION}")));
            }
            Some(_) => {}
        }
        let Header { label, settings, .. } = input::typed(header).map_err(|why| Error::line(path, 1, why))?;
        let mut seen = HashSet::new();
        let mut row = |line| {
            let row: Row = input::typed(input::object(line)?)?;
            let is_new = seen.insert((row.suite.clone(), row.id.clone()));
            if is_new { Ok(row) } else { Err(format!("a second result for {:?}", row.id)) }
        };
        let rows = lines.map(|(number, line)| row(line).map_err(|why| Error::line(path, number, why)));
        Ok(Self { label, settings, rows: rows.collect::<Result<_, _>>()? })
    }

    /// Why this run cannot be carried on as `wanted`, over `cases`.
    fn conflict(&self, wanted: &Run, cases: &[Case]) -> Option<String> {
        if self.label != wanted.label {
            return Some(format!("its label is {:?}, not {:?}", self.label, wanted.label));
        }
        let mut names = self.settings.keys().chain(wanted.settings.keys());
        if let Some(name) = names.find(|name| self.settings.get(*name) != wanted.settings.get(*name)) {
            let [was, now] = [self, wanted].map(|run| run.settings.get(name).map_or("unset", String::as_str));
            return Some(format!("its setting `{name}` is {was}, not {now}"));
        }
        let cases: HashMap<_, _> = cases.iter().map(|case| (case.key(), case)).collect();
        let is_stale = |row: &&Row| cases.get(&row.key()).is_none_or(|case| Fingerprint::of(case) != row.fingerprint);
        self.rows.iter().find(is_stale).map(|row| format!("the case {:?} has changed or is gone", row.id))
    }
}

/// A run file open for adding rows. It is locked, so two runs cannot mix their lines.
pub struct RunFile {
    path: PathBuf,
    file: File,
}

impl RunFile {
    /// Starts the file for `run`, or resumes it and puts the rows that it holds into `run`.
    ///
    /// A file that is no run file, or has results from other settings or cases, is refused and left untouched.
    pub fn open(path: &Path, run: &mut Run, cases: &[Case]) -> Result<Self, Error> {
        let failed = |error: std::io::Error| Error::file(path, error);
        let mut file = File::options().read(true).append(true).create(true).open(path).map_err(failed)?;
        if !file.metadata().map_err(failed)?.is_file() {
            return Err(Error::file(path, "a run file must be a regular file"));
        }
        if let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::file(path, "another run is writing to it"));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(failed)?;
        let found = if bytes.is_empty() { None } else { Some(Run::parse(path, whole_lines(&bytes))?) };
        let mut opened = Self { path: path.to_owned(), file };
        // A run that never scored a case, as after a mistyped address, binds nothing.
        let Some(found) = found.filter(|found| !found.rows.is_empty()) else {
            opened.file.set_len(0).map_err(failed)?;
            let (label, settings) = (run.label.clone(), run.settings.clone());
            opened.write_line(&Header { groundfloor_run: VERSION, label, settings })?;
            return Ok(opened);
        };
        if let Some(why) = found.conflict(run, cases) {
            return Err(Error::file(path, format!("cannot resume: {why}; delete the file, or name another")));
        }
        end_last_line(&opened.file).map_err(failed)?;
        run.rows = found.rows;
        Ok(opened)
    }

    pub fn append(&mut self, row: &Row) -> Result<(), Error> {
        self.write_line(row)
    }

    fn write_line(&mut self, value: &impl Serialize) -> Result<(), Error> {
        let line = serde_json::to_string(value).map_err(|error| Error::file(&self.path, error))? + "\n";
        self.file.write_all(line.as_bytes()).map_err(|error| Error::file(&self.path, error))
    }
}
