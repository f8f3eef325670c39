//! `groundfloor calibrate`.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use groundfloor::{CalibrationFile, Parts};
use groundfloor_core::{Calibration, Error, Observer};
use groundfloor_gate::{Case, FOLDS, Lesson, Outcome, Point, Row, Run, Settings, Share, Taught, seeds};

use super::floor::FloorArgs;
use super::gate::{CaseArgs, OutputArgs, Progress, journalled};
use super::progress::model_progress;
use super::terminal::say;

/// Fewer cases than this cannot be cross-validated to any purpose.
const FEWEST_CASES: usize = 2 * FOLDS;

#[derive(clap::Args)]
pub struct Calibrate {
    /// Files of labelled cases, in any format that `gate` reads
    #[arg(required = true)]
    cases: Vec<PathBuf>,
    /// Write the calibration here
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Score these cases too, without fitting on them; may be repeated
    #[arg(long, value_name = "CASES")]
    hold_out: Vec<PathBuf>,
    /// Keep the model's work in this file, so that a stopped run resumes and a refit is quick
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// Set the threshold so that this share of the turns kept on the floor are right, such as 95%
    #[arg(long, value_name = "SHARE")]
    precision: Option<Share>,
    /// Start from no calibration, rather than from the shipped one
    #[arg(long, conflicts_with = "calibration")]
    from_scratch: bool,
    #[command(flatten)]
    floor: FloorArgs,
    #[command(flatten, next_help_heading = "Cases")]
    choice: CaseArgs,
    #[command(flatten, next_help_heading = "Results")]
    output: OutputArgs,
}

impl Calibrate {
    pub fn run(self) -> anyhow::Result<std::process::ExitCode> {
        let (given, mut held) = (self.choice.load(&self.cases)?, self.choice.load(&self.hold_out)?);
        let taken: HashSet<&String> = given.iter().map(|case| &case.suite).collect();
        held.iter_mut().filter(|case| taken.contains(&case.suite)).for_each(|case| case.suite += ", held out");
        let mut cases = self.choice.selection().apply(&given)?;
        ensure!(
            cases.len() >= FEWEST_CASES,
            "calibrating takes at least {FEWEST_CASES} cases, and there are {}",
            cases.len()
        );
        ensure!(self.choice.has_actions() || !cases.iter().any(|case| case.is_plan()), "planner cases need --actions");
        let seeds = seeds(&cases);
        cases.extend(&seeds);
        let held: Vec<&Case> = held.iter().collect();
        let output = self.output.prepare(&cases.iter().chain(&held).map(|case| case.place()).collect::<Vec<_>>())?;
        self.output.check_apart_from(&self.out)?;
        check_writable(&self.out)?;

        let config = self.floor.config()?;
        let parts = config.load_floor(&mut model_progress())?;
        let earlier = config.options(&config.tiers[0]).calibration.filter(|_| !self.from_scratch);
        let earlier_threshold =
            earlier.as_deref().map(CalibrationFile::read).transpose()?.and_then(|file| file.threshold);
        let Parts { backend, retriever, calibration, model } = journalled(parts, self.journal.as_deref())?;
        let base = if self.from_scratch { Calibration::default() } else { calibration };
        let observer = Observer::new(backend, retriever);
        let (lessons, held) = (self.observe(&observer, &cases, &base)?, self.observe(&observer, &held, &base)?);
        let taught = Taught::new(&lessons, &base);

        let rules = self.choice.rules();
        let before = lessons.iter().chain(&held).map(|lesson| lesson.row(&base, rules)).collect();
        let unseen = lessons.iter().enumerate().map(|(position, lesson)| lesson.row(taught.without(position), rules));
        let after: Vec<Row> = unseen.chain(held.iter().map(|lesson| lesson.row(&taught.calibration, rules))).collect();
        let threshold = self.precision.map(|wanted| choose_threshold(&after, wanted)).or(earlier_threshold);
        CalibrationFile::new(&model, taught.calibration.clone(), threshold).write(&self.out)?;
        _ = describe(&taught, &after, &mut io::stderr());
        let run = |label: &str, rows| Run { label: label.into(), settings: Settings::new(), rows };
        output.conclude(&[run("before", before)], &[run("taught", after)])
    }

    /// A case that is at fault itself is skipped, so that it does not cost the work on the others.
    fn observe<'a>(
        &self,
        observer: &'a Observer,
        cases: &[&'a Case],
        base: &Calibration,
    ) -> anyhow::Result<Vec<Lesson<'a>>> {
        let mut progress = Progress::new(cases.len(), std::iter::empty());
        let mut lessons = Vec::new();
        for case in cases {
            match Lesson::observe(observer, case, base) {
                Ok(lesson) => {
                    progress.advance(&lesson.row(base, self.choice.rules()));
                    lessons.push(lesson);
                }
                Err(error @ Error::Backend(_)) => {
                    return Err(error).with_context(|| format!("case {}", case.id));
                }
                Err(error) => say(&format!("skipped {}: {error}", case.id)),
            }
        }
        ensure!(cases.is_empty() || !lessons.is_empty(), "no case could be run");
        Ok(lessons)
    }
}

fn choose_threshold(rows: &[Row], wanted: Share) -> f32 {
    let point = Point::for_precision(rows, wanted.0);
    say(&match point {
        Some(Point { threshold, kept, precision, .. }) => {
            format!(
                "The threshold is {threshold}: it keeps {:.0}% of these turns, and {:.0}% of those are right.",
                100.0 * kept,
                100.0 * precision.unwrap_or(0.0)
            )
        }
        None => {
            "No threshold reaches that precision on these cases, so it is 1: every turn but a question climbs.".into()
        }
    });
    point.map_or(1.0, |point| point.threshold)
}

/// Only an earlier calibration is replaced, and a missing folder is found before the work rather than after it.
fn check_writable(out: &Path) -> anyhow::Result<()> {
    if out.exists() {
        CalibrationFile::read(out).context("--out would replace a file that is no calibration")?;
    }
    let folder = std::path::absolute(out)?.with_file_name("");
    tempfile::tempfile_in(&folder).map(drop).with_context(|| format!("cannot write in {}", folder.display()))
}

fn describe(taught: &Taught, rows: &[Row], out: &mut impl Write) -> io::Result<()> {
    let unit = if taught.folds().by_family { "catalogs" } else { "cases" };
    writeln!(out, "\nCross-validated in {FOLDS} folds of whole {unit}.\n")?;
    writeln!(out, "{:<16} {:>8} {:>6} {:>7} {:>7}", "head", "examples", "yes", "before", "taught")?;
    for head in &taught.heads {
        let share = |count| format!("{:.0}%", 100.0 * count as f64 / head.examples as f64);
        let (name, yes) = (format!("{:?}", head.question), share(head.yes));
        writeln!(
            out,
            "{name:<16} {:>8} {yes:>6} {:>7} {:>7}",
            head.examples,
            share(head.right_before),
            share(head.right_after)
        )?;
    }
    writeln!(out, "\n{:<16} {:>8} {:>6} {:>7}", "confidence", "replies", "mean", "right")?;
    let confidence = |row: &Row| match &row.exchanges.first()?.outcome {
        Outcome::Reply(reply) => Some((reply.report.as_ref()?.confidence?, row.passed())),
        _ => None,
    };
    for (name, band) in
        [("under 50%", 0.0..0.5), ("50 to 70%", 0.5..0.7), ("70 to 90%", 0.7..0.9), ("90% or more", 0.9..2.0)]
    {
        let within: Vec<(f32, bool)> =
            rows.iter().filter_map(confidence).filter(|(stated, _)| band.contains(stated)).collect();
        let mean = |of: fn(&(f32, bool)) -> f32| match within.len() {
            0 => "-".into(),
            count => format!("{:.0}%", 100.0 * within.iter().map(of).sum::<f32>() / count as f32),
        };
        writeln!(
            out,
            "{name:<16} {:>8} {:>6} {:>7}",
            within.len(),
            mean(|reply| reply.0),
            mean(|reply| reply.1.into())
        )?;
    }
    writeln!(out)
}
