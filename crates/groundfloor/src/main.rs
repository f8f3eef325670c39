//! The `groundfloor` command. Only this file turns errors into exit codes.

mod cli;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const LOG_VARIABLE: &str = "GROUNDFLOOR_LOG";

fn main() -> ExitCode {
    let cli = cli::Cli::parse();
    match start_logging(cli.default_log_filter()).and_then(|()| cli.run()) {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn start_logging(default_filter: &str) -> anyhow::Result<()> {
    let filter = std::env::var(LOG_VARIABLE).ok().filter(|filter| !filter.is_empty());
    let filter: Targets = filter.as_deref().unwrap_or(default_filter).parse().context(LOG_VARIABLE)?;
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(io::stderr().is_terminal());
    Ok(tracing_subscriber::registry().with(lines.with_target(false)).with(filter).try_init()?)
}

/// Whoever read our output has had enough, as `head` does. A broken download is wrapped, so it does not match.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
