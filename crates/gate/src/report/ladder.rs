//! What each threshold would keep on the floor, and what the turns would then come to.

use groundfloor_core::Report as Account;
use serde::Serialize;

use super::{Report, System};
use crate::{Outcome, Row};

/// Thresholds are tried at this many even steps from 0 to 1.
const STEPS: u8 = 20;

/// A floor's rows under each threshold, with another run's in the place of those that climb.
#[derive(Serialize)]
pub struct Curve<'a> {
    pub floor: &'a str,
    pub above: Option<&'a str>,
    pub points: Vec<Point>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Point {
    pub threshold: f32,
    /// The share of turns that stay on the floor, and the share of those that are right.
    pub kept: f64,
    pub precision: Option<f64>,
    /// The share of all turns that are right, and what it would be if as many climbed at random.
    pub accuracy: Option<f64>,
    pub at_random: Option<f64>,
    /// Means for a turn. One that climbs is charged the floor's whole time too.
    pub seconds: Option<f64>,
    pub cost: Option<f64>,
}

impl Report<'_> {
    /// For the first run that states its confidence. The last other run with all the same cases stands above it.
    pub(super) fn curve(&self) -> Option<Curve<'_>> {
        // Teaching gives untimed runs of one floor, before and after, of which only the last is of use.
        let is_timed = self.runs.iter().flat_map(System::turns).any(|row| row.exchanges[0].seconds.is_some());
        let runs = &self.runs[if is_timed { 0 } else { self.runs.len().saturating_sub(1) }..];
        let floor = runs.iter().find(|system| {
            system.turns().any(|row| row.account().is_some_and(|account| account.confidence.is_some()))
        })?;
        let counterparts = |other| {
            floor
                .turns()
                .map(|row| System::turns(other).find(|theirs| theirs.key() == row.key()))
                .collect::<Option<Vec<_>>>()
        };
        let others = runs.iter().rev().filter(|other| other.label != floor.label);
        let above = others.filter_map(|other| Some((other.label.as_str(), counterparts(other)?))).next();
        let rows: Vec<&Row> = floor.turns().collect();
        let point =
            |step| Point::at(f32::from(step) / f32::from(STEPS), &rows, above.as_ref().map(|(_, rows)| &rows[..]));
        Some(Curve {
            floor: &floor.label,
            points: (0..=STEPS).map(point).collect(),
            above: above.map(|(label, _)| label),
        })
    }
}

impl<'a> System<'a> {
    /// The cases of one request. A whole task does not climb as one.
    fn turns(&self) -> impl Iterator<Item = &'a Row> {
        self.suites.iter().flat_map(|suite| &suite.cases).copied().filter(|row| row.exchanges.len() == 1)
    }
}

impl Point {
    fn at(threshold: f32, rows: &[&Row], above: Option<&[&Row]>) -> Self {
        let right = |row: &Row| Some(f64::from(u8::from(row.passed())));
        let is_kept = |row: &Row| row.account().is_some_and(|account| !account.is_unsure(threshold));
        let kept = rows.iter().filter(|row| is_kept(row)).count() as f64 / rows.len() as f64;
        let seconds = |row: &Row| row.exchanges[0].seconds;
        let pairs = above.map(|above| rows.iter().zip(above));
        let over_ladder = |of: &dyn Fn(&Row, Option<&Row>) -> Option<f64>| {
            mean(pairs.clone()?.map(|(own, theirs)| of(own, Some(*theirs).filter(|_| !is_kept(own)))))
        };
        let alone = |rows: &[&Row]| mean(rows.iter().map(|row| right(row)));
        Self {
            threshold,
            kept,
            precision: mean(rows.iter().filter(|row| is_kept(row)).map(|row| right(row))),
            accuracy: over_ladder(&|own, theirs| right(theirs.unwrap_or(own))),
            at_random: alone(rows).zip(above.and_then(alone)).map(|(own, theirs)| kept * own + (1.0 - kept) * theirs),
            seconds: over_ladder(&|own, theirs| Some(seconds(own)? + theirs.map_or(Some(0.0), seconds)?)),
            cost: over_ladder(&|_, theirs| theirs.map_or(Some(0.0), |row| row.account()?.cost)),
        }
    }

    /// The lowest threshold under which at least this share of the kept turns are right.
    pub fn for_precision(rows: &[Row], wanted: f64) -> Option<Self> {
        let rows: Vec<&Row> = rows.iter().collect();
        (0..=100u8)
            .map(|step| Self::at(f32::from(step) / 100.0, &rows, None))
            .find(|point| point.precision.is_some_and(|found| found >= wanted))
    }
}

impl Row {
    fn account(&self) -> Option<&Account> {
        if let Outcome::Reply(reply) = &self.exchanges.first()?.outcome { reply.report.as_ref() } else { None }
    }
}

/// Nothing, if there are no values or one is unknown.
fn mean(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    let values = values.collect::<Option<Vec<f64>>>().filter(|values| !values.is_empty())?;
    Some(values.iter().sum::<f64>() / values.len() as f64)
}
