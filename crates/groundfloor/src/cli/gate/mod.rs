//! `groundfloor gate`. Whatever can be wrong with the flags or the files is found before a model loads.

mod cases;
mod output;
mod progress;
mod source;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use groundfloor_gate::{Case, Row, Rules, Run, RunFile};

pub use cases::CaseArgs;
pub use output::OutputArgs;
pub use progress::Progress;
pub use source::journalled;
use source::{Source, SourceArgs};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(after_help = "Exits with 3 if --min or --baseline is missed, and with 1 if the gate could not run.")]
pub struct Gate {
    #[command(subcommand)]
    command: Option<Command>,
    /// Files of cases: groundfloor's, field cases, BFCL's or the planner benchmark's
    #[arg(required = true)]
    cases: Vec<PathBuf>,
    /// Write each result to this run file as it comes; an unfinished file is resumed
    #[arg(long, short, value_name = "RUN")]
    out: Option<PathBuf>,
    /// The run's name in reports; runs with one label share a column [default: the strategy, or the server's model]
    #[arg(long)]
    label: Option<String>,
    /// Record a setting that the gate cannot see, such as a server's window
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_note)]
    note: Vec<(String, String)>,
    #[command(flatten, next_help_heading = "What is scored")]
    source: SourceArgs,
    #[command(flatten, next_help_heading = "Cases")]
    choice: CaseArgs,
    #[command(flatten, next_help_heading = "Results")]
    output: OutputArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Set run files side by side, with no model
    Report {
        /// Run files, as --out writes them
        #[arg(required = true)]
        runs: Vec<PathBuf>,
        #[command(flatten)]
        output: OutputArgs,
    },
}

impl Gate {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match &self.command {
            Some(Command::Report { runs, output }) => report(runs, output),
            None => self.score(),
        }
    }

    fn score(&self) -> anyhow::Result<ExitCode> {
        let cases = self.choice.load(&self.cases)?;
        let source = self.source.resolve()?;
        let chosen = source.narrow(self.choice.selection().apply(&cases)?)?;
        let output = self.output.prepare(&chosen.iter().map(|case| case.place()).collect::<Vec<_>>())?;
        self.out.iter().try_for_each(|out| self.output.check_apart_from(out))?;

        let rules = self.choice.rules();
        let mut run = self.empty_run(&source, rules)?;
        let mut file = self.out.as_ref().map(|path| RunFile::open(path, &mut run, &cases)).transpose()?;
        let mut done: HashMap<_, _> = run.rows.iter().map(|row| (row.key(), row.clone())).collect();
        let pending: Vec<&Case> = chosen.iter().copied().filter(|case| !done.contains_key(&case.key())).collect();
        let mut progress = Progress::new(chosen.len(), chosen.iter().filter_map(|case| done.get(&case.key())));
        let is_live = !matches!(source, Source::Recorded { .. });
        source.ask_each(&pending, |case, exchange| {
            let row = Row::judge(case, exchange, rules);
            file.iter_mut().try_for_each(|file| file.append(&row))?;
            if is_live {
                progress.advance(&row);
            }
            done.insert(case.key(), row);
            Ok(())
        })?;
        drop(progress);
        let rows = chosen.iter().filter_map(|case| done.remove(&case.key())).collect();
        output.conclude(&[], &[Run { rows, ..run }])
    }

    fn empty_run(&self, source: &Source, rules: Rules) -> anyhow::Result<Run> {
        let mut settings = source.settings();
        let switches = [("strict", rules.strict), ("calls only", rules.calls_only)];
        settings.extend(switches.into_iter().filter(|(_, on)| *on).map(|(name, _)| (name.into(), "on".into())));
        for (name, value) in &self.note {
            ensure!(settings.insert(name.clone(), value.clone()).is_none(), "the setting {name:?} is already recorded");
        }
        Ok(Run { label: self.label.clone().unwrap_or_else(|| source.label()), settings, rows: Vec::new() })
    }
}

fn report(paths: &[PathBuf], output: &OutputArgs) -> anyhow::Result<ExitCode> {
    let runs = paths.iter().map(|path| Run::read(path)).collect::<Result<Vec<_>, _>>()?;
    let places: Vec<_> = runs.iter().flat_map(|run| &run.rows).map(Row::place).collect();
    ensure!(!places.is_empty(), "the run files hold no results");
    output.prepare(&places)?.conclude(&[], &runs)
}

fn parse_note(note: &str) -> Result<(String, String), &'static str> {
    note.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write a note as NAME=VALUE")
}
