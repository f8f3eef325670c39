//! `groundfloor chat`.

use std::io::{self, IsTerminal};

use groundfloor::{Cancel, Climb, Error, Finish, Message, Reply, Turn};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::floor::FloorArgs;
use super::session::SessionArgs;
use super::terminal::{is_closed_pipe, note, say, tell};

const HELP: &str = "/clear starts afresh, Ctrl-C stops a turn, and Ctrl-D or /exit leaves.";

#[derive(clap::Args)]
pub struct Chat {
    #[command(flatten)]
    session: SessionArgs,
    #[command(flatten)]
    floor: FloorArgs,
}

impl Chat {
    pub fn run(self) -> anyhow::Result<()> {
        let mut session = self.session.start(Turn::new(Vec::new(), Vec::new()), &self.floor)?;
        session.shortens = true;
        let instructions = session.turn.messages.clone();
        let tiers: Vec<&str> = session.ladder.tiers().iter().map(|tier| tier.model.as_str()).collect();
        aside(&format!("{}, with {} tools. {HELP}", tiers.join(" → "), session.tool_count()));
        let mut editor = DefaultEditor::new()?;
        loop {
            let line = match editor.readline("> ") {
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(()),
                Err(ReadlineError::Io(error)) => return Err(error.into()),
                line => line?,
            };
            editor.add_history_entry(&line)?;
            match line.trim() {
                "" => {}
                "/exit" | "/quit" => return Ok(()),
                "/help" => aside(HELP),
                "/clear" => session.turn.messages.clone_from(&instructions),
                request => {
                    let cancel = Cancel::default();
                    session.signals.interrupt_only(cancel.clone());
                    session.turn.messages.push(Message::User(request.into()));
                    if let Err(error) = session.settle(&cancel, &mut show_tier) {
                        // A request that got nowhere would otherwise fail again with every later one.
                        session.turn.messages.pop_if(|last| matches!(last, Message::User(_)));
                        match error.downcast_ref() {
                            Some(Error::Cancelled) => aside("\nstopped"),
                            _ if is_closed_pipe(&error) => return Err(error),
                            _ => say(&format!("{error:#}")),
                        }
                    }
                }
            }
        }
    }
}

fn show_tier(reply: &Reply) {
    if reply.finish == Finish::Length {
        note("the window ended the reply");
    }
    if let Some(report) = &reply.report {
        let after =
            if report.climbed.is_empty() { String::new() } else { format!(", after {}", Climb::list(&report.climbed)) };
        aside(&format!("[{}, {:.1} s{after}]", report.tier, report.timings.total_ms / 1000.0));
    }
}

/// A line that is not part of the conversation.
fn aside(text: &str) {
    let is_styled = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    tell(&if is_styled { format!("\x1b[2m{text}\x1b[0m\n") } else { format!("{text}\n") });
}
