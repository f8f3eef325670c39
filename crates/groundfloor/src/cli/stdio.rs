//! `groundfloor stdio`: the planner, a JSON line in and a JSON line out.

use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;

use groundfloor::wire::plan;
use groundfloor::{Cancel, Route, files};
use groundfloor_core::text::printable_json;
use serde_json::json;

use super::floor::FloorArgs;

const LONGEST_LINE: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Stdio {
    /// A JSON file of the actions that plans may take, written as tools
    #[arg(long, value_name = "FILE")]
    actions: PathBuf,
    #[command(flatten)]
    floor: FloorArgs,
}

impl Stdio {
    pub fn run(self) -> anyhow::Result<()> {
        let actions = files::read_tools(&self.actions)?;
        let ladder = self.floor.open()?;
        let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
        loop {
            let mut line = Vec::new();
            if input.by_ref().take(LONGEST_LINE as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                return Ok(());
            }
            let reply = if line.len() > LONGEST_LINE && !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
                Err(format!("a line may hold at most {LONGEST_LINE} bytes"))
            } else if line.trim_ascii().is_empty() {
                continue;
            } else {
                let reply = plan::parse_line(&line, &actions).and_then(|turn| {
                    ladder
                        .take(turn, &Route::default(), &Cancel::default(), &mut |_, _| {})
                        .map_err(|stuck| stuck.error)
                });
                reply.map_err(|error| error.to_string())
            };
            let reply = reply.map_or_else(|error| json!({"error": error}), |reply| json!({"text": reply.text}));
            writeln!(output, "{}", printable_json(&reply.to_string()))?;
        }
    }
}
