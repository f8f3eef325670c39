//! Writing for a person or a script. Text may repeat whatever a page, a file or a server said, escape codes included.

use std::io::{self, IsTerminal, Write};

use groundfloor_core::text::{printable, printable_lines};

/// Writes to standard error as it is. Nobody being there to read it is no reason to stop.
pub fn tell(text: &str) {
    _ = io::stderr().write_all(text.as_bytes());
}

/// One line on standard error.
pub fn say(line: &str) {
    tell(&(printable(line) + "\n"));
}

pub fn note(text: &str) {
    say(&format!("note: {text}"));
}

/// Writes a result that is only part of a command's work. A reader that has left stops neither the rest nor the exit code.
pub fn report(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
        _ => Ok(()),
    }
}

/// A model's text for standard output: made harmless for a terminal, and unchanged for a pipe.
pub fn for_stdout(text: &str) -> String {
    if io::stdout().is_terminal() { printable_lines(text) } else { text.into() }
}

/// Whoever read our output has had enough, as `head` does. A broken download is wrapped, so it does not match.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
