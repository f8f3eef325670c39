//! Runs side by side: for a terminal, as Markdown, as JSON and as one HTML page.

mod html;
mod ladder;
mod stats;
mod tables;
mod text;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use serde::Serialize;

use crate::{Baseline, Error, Kind, Minimum, Row, Run, Settings};
pub use ladder::Point;
use stats::Cost;
pub use stats::Score;

const VERSION: u32 = 1;
/// Stands near the start of every form of the report, so that a file of ours can be told from any other.
const MARK: &str = "groundfloor_report";

/// A form of the report that goes to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Json,
    Html,
    Markdown,
    /// Accuracy against the share kept on the floor, as SVG.
    Plot,
}

#[derive(Serialize)]
pub struct Report<'a> {
    groundfloor_report: u32,
    runs: Vec<System<'a>>,
}

/// The runs that share a label.
#[derive(Serialize)]
struct System<'a> {
    label: String,
    settings: Settings,
    score: Score,
    suites: Vec<Suite<'a>>,
}

#[derive(Serialize)]
struct Suite<'a> {
    name: &'a str,
    score: Score,
    /// The failed cases in which any call was made.
    wrong_calls: usize,
    groups: BTreeMap<&'a str, Score>,
    failures: BTreeMap<Kind, usize>,
    cost: Cost,
    cases: Vec<&'a Row>,
}

impl<'a> Report<'a> {
    /// Runs with one label become one column, unless they hold the same case: then the later is numbered.
    pub fn new(runs: impl IntoIterator<Item = &'a Run>) -> Self {
        let mut columns: Vec<(String, Vec<&Run>)> = Vec::new();
        for run in runs {
            let keys: HashSet<_> = run.rows.iter().map(Row::key).collect();
            let overlaps = |other: &&Run| other.rows.iter().any(|row| keys.contains(&row.key()));
            let namesakes = columns.iter().filter(|(_, runs)| runs[0].label == run.label).count();
            match columns.iter_mut().find(|(_, runs)| runs[0].label == run.label && !runs.iter().any(overlaps)) {
                Some((_, runs)) => runs.push(run),
                None if namesakes == 0 => columns.push((run.label.clone(), vec![run])),
                None => columns.push((format!("{} ({})", run.label, namesakes + 1), vec![run])),
            }
        }
        let runs = columns.into_iter().map(|(label, runs)| System::new(label, &runs)).collect();
        Self { groundfloor_report: VERSION, runs }
    }

    /// The tables, after at most `failures` failed cases of the last run.
    pub fn terminal(&self, failures: usize) -> String {
        text::terminal(self, failures)
    }

    pub fn render(&self, form: Form) -> Result<String, Error> {
        match form {
            Form::Json => serde_json::to_string_pretty(self).map(|json| json + "\n").map_err(|e| e.to_string()),
            Form::Html => html::page(self).map_err(|error| format!("{error:#}")),
            Form::Plot => html::plot(self),
            Form::Markdown => Ok(text::markdown(self)),
        }
        .map_err(Error::Render)
    }

    /// Every bar that a column misses, in words.
    pub fn shortfalls(&self, minimums: &[Minimum], baseline: Option<&Baseline>) -> Vec<String> {
        let mut lines = Vec::new();
        for System { label, suites, .. } in &self.runs {
            let rows = || suites.iter().flat_map(|suite| suite.cases.iter().copied());
            let low = minimums.iter().filter_map(|minimum| minimum.shortfall(rows()));
            let fallen = suites.iter().filter_map(|suite| baseline?.shortfall(suite.name, &suite.cases));
            lines.extend(low.chain(fallen).map(|shortfall| format!("{label}, {shortfall}")));
        }
        lines
    }

    /// Fails unless a report can go to `path` without replacing anything but an earlier report.
    pub fn check_destination(path: &Path) -> Result<(), Error> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        if path.is_dir() || folder.is_some_and(|folder| !folder.is_dir()) {
            return Err(Error::file(path, "a report needs a file name in a folder that exists"));
        }
        if !path.is_file() {
            return Ok(());
        }
        let bytes = std::fs::read(path).map_err(|error| Error::file(path, error))?;
        if bytes.is_empty() || String::from_utf8_lossy(&bytes[..bytes.len().min(100)]).contains(MARK) {
            return Ok(());
        }
        Err(Error::file(path, "exists and is no gate report, so it is left alone; name another file"))
    }

    /// Every suite of any run, in the order first met.
    fn suite_names(&self) -> Vec<&'a str> {
        distinct(self.runs.iter().flat_map(|system| &system.suites).map(|suite| suite.name))
    }

    /// The suite as each run has it, or lacks it.
    fn across(&self, name: &str) -> Vec<Option<&Suite<'a>>> {
        self.runs.iter().map(|system| system.suites.iter().find(|suite| suite.name == name)).collect()
    }

    /// A suite's groups with each run's score. A suite of one group lists none, as it would repeat the suite.
    fn groups(&self, name: &str) -> Vec<(&'a str, Vec<Option<Score>>)> {
        let suites = self.across(name);
        let groups: BTreeSet<&str> = suites.iter().flatten().flat_map(|suite| suite.groups.keys().copied()).collect();
        let scores = |group| suites.iter().map(|suite| (*suite)?.groups.get(group).copied()).collect();
        groups.iter().filter(|_| groups.len() > 1).map(|group| (*group, scores(*group))).collect()
    }

    /// A warning for each suite whose runs were not put the same cases.
    fn cautions(&self) -> Vec<String> {
        let differs = |name: &&str| {
            let cases = |suite: &Suite<'a>| -> BTreeSet<_> {
                suite.cases.iter().map(|row| (&row.id, &row.fingerprint.request, &row.fingerprint.expected)).collect()
            };
            self.across(name).into_iter().flatten().map(cases).collect::<BTreeSet<_>>().len() > 1
        };
        let caution = |name| format!("The runs hold different cases of {name}, so their scores are not like for like.");
        self.suite_names().into_iter().filter(differs).map(caution).collect()
    }
}

impl<'a> System<'a> {
    fn new(label: String, runs: &[&'a Run]) -> Self {
        let rows = || runs.iter().flat_map(|run| &run.rows);
        let suite = |name| Suite::new(name, rows().filter(|row| row.suite == name).collect());
        let suites = distinct(rows().map(|row| row.suite.as_str())).into_iter().map(suite).collect();
        let setting = |name: &String| {
            let values = distinct(runs.iter().filter_map(|run| run.settings.get(name)).map(String::as_str));
            (name.clone(), values.join(", "))
        };
        let settings = runs.iter().flat_map(|run| run.settings.keys()).map(setting).collect();
        Self { label, settings, score: Score::of(rows()), suites }
    }
}

impl<'a> Suite<'a> {
    fn new(name: &'a str, cases: Vec<&'a Row>) -> Self {
        let score = |group| (group, Score::of(cases.iter().copied().filter(|row| row.group == group)));
        let groups = distinct(cases.iter().map(|row| row.group.as_str())).into_iter().map(score).collect();
        let mut failures = BTreeMap::new();
        for failure in cases.iter().filter_map(|row| row.failure.as_ref()) {
            *failures.entry(failure.kind).or_default() += 1;
        }
        let wrong_calls = cases.iter().filter(|row| row.is_wrong_call()).count();
        Self {
            name,
            score: Score::of(cases.iter().copied()),
            wrong_calls,
            groups,
            failures,
            cost: Cost::of(&cases),
            cases,
        }
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
