//! Reports, and the exit code.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use groundfloor_gate::{Baseline, Form, Minimum, Place, Report, Run, Share};

use crate::cli::terminal::{self, say};

/// Apart from 1 and 2, so that CI can tell a worse model from a broken command.
const BAR_MISSED: u8 = 3;
const STDOUT: &str = "-";

#[derive(clap::Args)]
pub struct OutputArgs {
    /// Write the report as JSON; `-` prints it in place of the tables
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the report as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the report's tables as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Plot accuracy against the share kept on the floor, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// How many failed cases to print
    #[arg(long, value_name = "N", default_value_t = 10)]
    failures: usize,
    /// The least accuracy: 80% over all cases, or NAME=80% over a suite or a group; repeatable
    #[arg(long, value_name = "[NAME=]SHARE")]
    min: Vec<Minimum>,
    /// A run file to show alongside, which no suite may fall below
    #[arg(long, value_name = "RUN")]
    baseline: Option<PathBuf>,
    /// How far a suite may fall below the baseline, such as 2%
    #[arg(long, value_name = "SHARE", requires = "baseline")]
    tolerance: Option<Share>,
}

/// Outputs that have been checked, so that no long run ends in a complaint about a flag.
pub struct Output<'a> {
    args: &'a OutputArgs,
    baseline: Option<Baseline>,
}

impl OutputArgs {
    pub fn prepare(&self, cases: &[Place]) -> anyhow::Result<Output<'_>> {
        for (index, (_, path)) in self.forms().enumerate() {
            let is_taken = self.forms().take(index).any(|(_, other)| same_file(path, other));
            ensure!(!is_taken, "two reports would go to {}", path.display());
            if path != STDOUT {
                Report::check_destination(path)?;
            }
        }
        self.min.iter().try_for_each(|minimum| minimum.check_scope(cases))?;
        let run = self.baseline.as_deref().map(Run::read).transpose()?;
        let baseline = run.map(|run| Baseline::new(run, self.tolerance.unwrap_or_default(), cases)).transpose()?;
        Ok(Output { args: self, baseline })
    }

    /// A run file that is also the baseline would be compared with itself, and one that is a report overwritten.
    pub fn check_apart_from(&self, run_file: &Path) -> anyhow::Result<()> {
        let mut others = self.forms().map(|(_, path)| path).chain(self.baseline.as_deref());
        ensure!(!others.any(|path| same_file(path, run_file)), "--out needs a file of its own");
        Ok(())
    }

    fn forms(&self) -> impl Iterator<Item = (Form, &Path)> {
        let forms = [
            (Form::Json, &self.json),
            (Form::Html, &self.html),
            (Form::Markdown, &self.markdown),
            (Form::Plot, &self.plot),
        ];
        forms.into_iter().filter_map(|(form, path)| Some((form, path.as_deref()?)))
    }
}

impl Output<'_> {
    /// The runs `beside` are shown, but need clear no bar.
    pub fn conclude(self, beside: &[Run], runs: &[Run]) -> anyhow::Result<ExitCode> {
        let report = Report::new(self.baseline.iter().map(Baseline::run).chain(beside).chain(runs));
        let mut printed = None;
        let write = |(form, path): (Form, &Path)| {
            let text = report.render(form)?;
            if path == STDOUT {
                printed = Some(text);
                return Ok(());
            }
            std::fs::write(path, text).with_context(|| path.display().to_string())
        };
        // One report that cannot be written must not cost the others.
        let written: Vec<anyhow::Result<()>> = self.args.forms().map(write).collect();
        let printed = printed.unwrap_or_else(|| report.terminal(self.args.failures));
        terminal::report(&printed)?;
        let shortfalls = Report::new(runs).shortfalls(&self.args.min, self.baseline.as_ref());
        shortfalls.iter().for_each(|shortfall| say(shortfall));
        written.into_iter().collect::<anyhow::Result<()>>()?;
        Ok(if shortfalls.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(BAR_MISSED) })
    }
}

fn same_file(a: &Path, b: &Path) -> bool {
    let resolved = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    resolved(a) == resolved(b)
}
