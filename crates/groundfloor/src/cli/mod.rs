//! The command line. Each command parses its flags, resolves them against the configuration, then runs.

mod ask;
mod calibrate;
mod config;
mod files;
mod floor;
mod gate;
mod models;
mod piped;
mod progress;
mod serve;
mod stdio;

use std::process::ExitCode;

#[derive(clap::Parser)]
#[command(version, about)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Serve the model behind the OpenAI API
    Serve(serve::Serve),
    /// Take one turn from the shell
    Ask(ask::Ask),
    /// Fetch a model ahead of its first use
    Pull(models::Pull),
    /// List, locate and remove stored models
    Models(models::Models),
    /// Score a model on a set of cases
    Gate(Box<gate::Gate>),
    /// Fit the floor's decisions to labelled cases
    Calibrate(Box<calibrate::Calibrate>),
    /// Run the planner on standard input and output, a JSON line a turn
    Stdio(stdio::Stdio),
}

impl Cli {
    /// Only a server has a use for a running log.
    pub fn default_log_filter(&self) -> &'static str {
        if matches!(self.command, Command::Serve(_)) { "warn,groundfloor=info" } else { "warn" }
    }

    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Serve(serve) => serve.run()?,
            Command::Ask(ask) => ask.run()?,
            Command::Pull(pull) => pull.run()?,
            Command::Models(models) => models.run()?,
            Command::Stdio(stdio) => stdio.run()?,
            Command::Calibrate(calibrate) => return calibrate.run(),
            Command::Gate(gate) => return gate.run(),
        }
        Ok(ExitCode::SUCCESS)
    }
}
