//! Cases, from any of the formats that the gate reads. A line's own keys tell its format.

mod bfcl;
mod field;
mod own;
mod planner;
mod select;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use groundfloor_core::{Message, Tool, Turn};

use crate::judge::Expected;
use crate::{Error, input};
pub use planner::PlannerFiles;
pub use select::{Selection, Split};

/// Room for several calls, and a bound on a model that runs on.
const MAX_TOKENS: usize = 400;

/// A case with no id gets this, and the number of its line.
pub(crate) const LINE_ID: &str = "line-";

/// One request, and what a right reply to it is.
#[derive(Clone, Debug)]
pub struct Case {
    /// The name of the file, or of the folder of `.txt` cases, that holds it.
    pub suite: String,
    pub id: String,
    pub group: String,
    /// Cases of one family are left out of teaching together. By default, those that have the same tools.
    pub family: Option<String>,
    /// Its place in that file or folder, from 0.
    pub position: usize,
    pub turn: Turn,
    pub(crate) expected: Expected,
}

impl Case {
    pub fn is_plan(&self) -> bool {
        matches!(self.expected, Expected::Plan(_))
    }
}

/// A case as a format's reader gives it, before it has a place.
struct Entry {
    id: String,
    group: String,
    family: Option<String>,
    turn: Turn,
    expected: Expected,
}

fn turn(messages: Vec<Message>, tools: Vec<Tool>) -> Turn {
    Turn { max_tokens: Some(MAX_TOKENS), ..Turn::new(messages, tools) }
}

/// Reads every case of `paths`: JSON Lines files, `.txt` planner cases, and folders of those.
pub fn load(paths: &[PathBuf], planner: &PlannerFiles) -> Result<Vec<Case>, Error> {
    let mut cases = Vec::new();
    let mut counts: HashMap<PathBuf, usize> = HashMap::new();
    let mut seen = HashMap::new();
    for file in files(paths)? {
        let (source, entries) = if is_text(&file) {
            (folder(&file).to_owned(), vec![(1, planner::read_text_case(&file, planner)?)])
        } else {
            (file.clone(), read_json_cases(&file, planner)?)
        };
        let suite = suite_name(&source);
        let count = counts.entry(source).or_default();
        for (line, Entry { id, group, family, turn, expected }) in entries {
            if let Some(first) = seen.insert((suite.clone(), id.clone()), format!("{}:{line}", file.display())) {
                return Err(Error::line(&file, line, format!("the id {id:?} is already used at {first}")));
            }
            cases.push(Case { suite: suite.clone(), id, group, family, position: *count, turn, expected });
            *count += 1;
        }
    }
    Ok(cases)
}

fn read_json_cases(path: &Path, planner: &PlannerFiles) -> Result<Vec<(usize, Entry)>, Error> {
    let mut catalogs = own::Catalogs::beside(path);
    let mut answers = bfcl::Answers::beside(path);
    let entries = input::read_lines(path, |line, value| {
        let entry = if value.get("question").is_some() && value.get("expect").is_none() {
            bfcl::parse(value, &mut answers)
        } else if value.get("intent").is_some() {
            planner::parse(value, line, folder(path), planner)
        } else if value["expect"].is_array() {
            field::parse(value, line, &mut catalogs)
        } else {
            own::parse(value, line, &mut catalogs)
        };
        Ok((line, entry?))
    })?;
    if entries.is_empty() { Err(Error::file(path, "holds no cases")) } else { Ok(entries) }
}

fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let listing = std::fs::read_dir(path).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
        let mut found: Vec<PathBuf> = listing.map_err(|error| Error::file(path, error))?;
        found.retain(|file| is_text(file) && !file.ends_with(planner::SYSTEM_PROMPT));
        if found.is_empty() {
            return Err(Error::file(path, "holds no .txt planner cases; name a file of cases instead"));
        }
        found.sort();
        files.extend(found);
    }
    Ok(files)
}

fn is_text(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("txt"))
}

fn folder(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

fn suite_name(source: &Path) -> String {
    source.file_stem().map_or("cases".into(), |stem| stem.to_string_lossy().into_owned())
}

fn id_or_line(id: Option<String>, line: usize) -> String {
    id.unwrap_or_else(|| format!("{LINE_ID}{line}"))
}
