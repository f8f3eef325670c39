//! The bars that a run must clear in CI.

use std::collections::{HashMap, HashSet, VecDeque};
use std::str::FromStr;

use crate::cases::LINE_ID;
use crate::{Error, Place, Row, Run, Score};

/// Absorbs the rounding of a share, so that 7 of 10 meets 70%.
const ROUNDING: f64 = 1e-9;

/// A part of the whole, written `0.8` or `80%`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share(pub f64);

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
        let share = number.trim().parse::<f64>().map(|number| number / whole).ok();
        let share = share.filter(|share| (0.0..=1.0).contains(share));
        share.map(Self).ok_or_else(|| "write a share as 0.8 or 80%".into())
    }
}

/// The least accuracy: `80%` over all cases, or `NAME=80%` over a suite or a group.
#[derive(Clone, Debug, PartialEq)]
pub struct Minimum {
    scope: Option<String>,
    share: Share,
}

impl FromStr for Minimum {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (scope, share) = text.rsplit_once('=').map_or((None, text), |(scope, share)| (Some(scope.into()), share));
        Ok(Self { scope, share: share.parse()? })
    }
}

impl Minimum {
    fn covers(&self, suite: &str, group: &str) -> bool {
        self.scope.as_ref().is_none_or(|scope| scope == suite || scope == group)
    }

    fn name(&self) -> &str {
        self.scope.as_deref().unwrap_or("all cases")
    }

    /// Finds a mistyped name before the run rather than after it.
    pub fn check_scope(&self, cases: &[Place]) -> Result<(), Error> {
        if cases.iter().any(|case| self.covers(case.suite, case.group)) {
            return Ok(());
        }
        Err(Error::Options(format!("a minimum is set for {:?}, which is no suite or group of this run", self.name())))
    }

    /// How the rows fall short, if they do. No cases at all meet no minimum.
    pub(crate) fn shortfall<'a>(&self, rows: impl Iterator<Item = &'a Row>) -> Option<String> {
        let score = Score::of(rows.filter(|row| self.covers(&row.suite, &row.group)));
        (score.total == 0 || score.accuracy + ROUNDING < self.share.0).then(|| {
            let (name, least) = (self.name(), self.share.0 * 100.0);
            let (passed, total, got) = (score.passed, score.total, score.accuracy * 100.0);
            format!("{name}: {passed} of {total} ({got:.1}%) is below the minimum of {least:.1}%")
        })
    }
}

/// An earlier run that no suite may fall below. Only the cases that both runs hold are compared.
pub struct Baseline {
    run: Run,
    tolerance: Share,
}

impl Baseline {
    /// Keeps the part of `run` that `cases` share. A suite that it lacks could never fall, so that is an error.
    pub fn new(mut run: Run, tolerance: Share, cases: &[Place]) -> Result<Self, Error> {
        let keys: HashSet<_> = cases.iter().map(|case| (case.suite, case.id)).collect();
        let own_suites: HashSet<&str> = cases.iter().map(|case| case.suite).collect();
        run.rows
            .retain(|row| keys.contains(&row.key()) || row.id.starts_with(LINE_ID) && own_suites.contains(&*row.suite));
        run.label = format!("baseline: {}", run.label);
        let suites: HashSet<&str> = run.rows.iter().map(|row| row.suite.as_str()).collect();
        match cases.iter().find(|case| !suites.contains(case.suite)) {
            Some(case) => Err(Error::Options(format!("the baseline holds no case of the suite {:?}", case.suite))),
            None => Ok(Self { run, tolerance }),
        }
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    /// How the rows of one suite fall short, if they do, with the cases that broke.
    pub(crate) fn shortfall(&self, suite: &str, rows: &[&Row]) -> Option<String> {
        let mut before = HashMap::<_, VecDeque<&Row>>::new();
        for row in self.run.rows.iter().filter(|row| row.suite == suite) {
            before.entry(lasting_name(row)).or_default().push_back(row);
        }
        let pairs: Vec<(&Row, &Row)> =
            rows.iter().filter_map(|now| Some((before.get_mut(lasting_name(now))?.pop_front()?, *now))).collect();
        let was = Score::of(pairs.iter().map(|pair| pair.0));
        let now = Score::of(pairs.iter().map(|pair| pair.1));
        (was.accuracy - now.accuracy > self.tolerance.0 + ROUNDING).then(|| {
            let broke = pairs.iter().filter(|(was, now)| was.passed() && !now.passed());
            let broke = broke.map(|(_, now)| now.id.as_str()).collect::<Vec<_>>().join(", ");
            let (passed, total) = (now.passed, now.total);
            format!("{suite}: {passed} of {total} is below the baseline's {}; now failing: {broke}", was.passed)
        })
    }
}

/// A line's number changes when a case is put above it, so such a case goes by its words.
fn lasting_name(row: &Row) -> &str {
    if row.id.starts_with(LINE_ID) { &row.request } else { &row.id }
}
