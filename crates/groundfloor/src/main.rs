//! The `groundfloor` command. Only this file turns errors into exit codes.

mod cli;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use groundfloor_core::text::printable_lines;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use cli::terminal::{is_closed_pipe, tell};

const LOG_VARIABLE: &str = "GROUNDFLOOR_LOG";

fn main() -> ExitCode {
    let cli = cli::Cli::parse();
    match start_logging(cli.default_log_filter()).and_then(|()| cli.run()) {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            tell(&printable_lines(&format!("error: {error:#}\n")));
            ExitCode::FAILURE
        }
    }
}

fn start_logging(default_filter: &str) -> anyhow::Result<()> {
    let filter = std::env::var(LOG_VARIABLE).ok().filter(|filter| !filter.is_empty());
    let filter: Targets = filter.as_deref().unwrap_or(default_filter).parse().context(LOG_VARIABLE)?;
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(io::stderr().is_terminal());
    // Its report of a failed write would panic on a closed standard error.
    let lines = lines.with_target(false).log_internal_errors(false);
    Ok(tracing_subscriber::registry().with(lines).with(filter).try_init()?)
}
