//! `groundfloor chat`.

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, PoisonError};

use groundfloor::{Cancel, Climb, Error, Finish, Message, Reply, Turn};
use groundfloor_gate::printable;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use tokio::signal::unix::{SignalKind, signal};

use super::floor::FloorArgs;
use super::session::{SessionArgs, note};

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
        let mut session = self.session.start(Turn::new(Vec::new(), Vec::new()), || self.floor.open())?;
        session.shortens = true;
        let (instructions, running) = (session.turn.messages.clone(), cancel_on_interrupt()?);
        let tiers: Vec<&str> = session.ladder.tiers().iter().map(|tier| tier.model.as_str()).collect();
        aside(&format!("{}, with {} tools. {HELP}", tiers.join(" → "), session.tool_count()));
        let mut editor = DefaultEditor::new()?;
        loop {
            let line = match editor.readline("> ") {
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(()),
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
                    *running.lock().unwrap_or_else(PoisonError::into_inner) = cancel.clone();
                    session.turn.messages.push(Message::User(request.into()));
                    if let Err(error) = session.settle(&cancel, &mut show_tier) {
                        // A request that got nowhere would otherwise fail again with every later one.
                        session.turn.messages.pop_if(|last| matches!(last, Message::User(_)));
                        match error.downcast_ref() {
                            Some(Error::Cancelled) => aside("\nstopped"),
                            _ => eprintln!("{}", printable(&format!("{error:#}"))),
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
    eprintln!("{}", if is_styled { format!("\x1b[2m{text}\x1b[0m") } else { text.into() });
}

/// From now on, Ctrl-C cancels whichever turn is put here.
fn cancel_on_interrupt() -> io::Result<Arc<Mutex<Cancel>>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut interrupts = runtime.block_on(async { signal(SignalKind::interrupt()) })?;
    let running = Arc::new(Mutex::new(Cancel::default()));
    let current = running.clone();
    std::thread::spawn(move || {
        while runtime.block_on(interrupts.recv()).is_some() {
            current.lock().unwrap_or_else(PoisonError::into_inner).cancel();
        }
    });
    Ok(running)
}
