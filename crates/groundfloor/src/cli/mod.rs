//! The command line. Each command parses its flags, resolves them against the configuration, then runs.

mod ask;
mod calibrate;
mod chat;
mod doctor;
mod floor;
mod gate;
mod models;
mod piped;
mod progress;
mod self_test;
mod serve;
mod session;
mod stdio;
pub mod terminal;

use std::io::Write;
use std::process::ExitCode;

#[derive(clap::Parser)]
#[command(version, about)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Serve the model behind OpenAI's and Anthropic's APIs
    Serve(serve::Serve),
    /// Take one turn from the shell
    Ask(ask::Ask),
    /// Talk to the model in the terminal, with the tools of MCP servers
    Chat(chat::Chat),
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
    /// Say what this machine can run, and what to fix
    Doctor(doctor::Doctor),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    /// Only a server has a use for a running log. The MCP library's quotes addresses, which may hold secrets.
    pub fn default_log_filter(&self) -> &'static str {
        if matches!(self.command, Command::Serve(_)) { "warn,groundfloor=info" } else { "warn,rmcp=off" }
    }

    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Serve(serve) => serve.run()?,
            Command::Ask(ask) => ask.run()?,
            Command::Chat(chat) => chat.run()?,
            Command::Doctor(doctor) => return doctor.run(),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::aot::generate(
                    shell,
                    &mut <Self as clap::CommandFactory>::command(),
                    "groundfloor",
                    &mut script,
                );
                std::io::stdout().write_all(&script)?;
            }
            Command::Pull(pull) => pull.run()?,
            Command::Models(models) => models.run()?,
            Command::Stdio(stdio) => stdio.run()?,
            Command::Calibrate(calibrate) => return calibrate.run(),
            Command::Gate(gate) => return gate.run(),
        }
        Ok(ExitCode::SUCCESS)
    }
}
