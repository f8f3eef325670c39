//! `groundfloor ask`.

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use groundfloor::wire::{self, Encoder};
use groundfloor::{Cancel, Finish, Format, Message, Reply, Responder, ToolChoice, Turn};

use super::floor::FloorArgs;
use super::{files, piped};

#[derive(clap::Args)]
pub struct Ask {
    /// The request; piped input is added after it, or stands in for it
    prompt: Vec<String>,
    /// A JSON file of tools, in OpenAI, Anthropic or MCP form; calls are printed, never run
    #[arg(long, short, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// Demand a call to this tool
    #[arg(long, value_name = "TOOL", requires = "tools")]
    call: Option<String>,
    /// A JSON Schema file that the answer must fit
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Instructions for the model
    #[arg(long, short, value_name = "TEXT")]
    system: Option<String>,
    /// A cap on the reply [default: the window]
    #[arg(long, value_name = "TOKENS")]
    max_tokens: Option<NonZeroUsize>,
    /// Print the whole reply as one line of JSON, in the Chat Completions format
    #[arg(long)]
    json: bool,
    /// Wait for piped input, however late it begins
    #[arg(long)]
    stdin: bool,
    #[command(flatten)]
    floor: FloorArgs,
}

impl Ask {
    pub fn run(self) -> anyhow::Result<()> {
        let turn = self.turn()?;
        let opened = self.floor.open()?;
        let out = &mut io::stdout().lock();
        let reply = if self.json {
            let reply = opened.floor.respond(&turn, &Cancel::default(), &mut |_| {})?;
            writeln!(out, "{}", wire::chat::Completion::new(&opened.model, false).whole(&reply))?;
            reply
        } else {
            print_reply(&opened.floor, &turn, out)?
        };
        ensure!(reply.finish != Finish::Length, "the reply was cut short by --max-tokens or the window");
        Ok(())
    }

    /// Built before the model loads, so that a mistake costs no wait.
    fn turn(&self) -> anyhow::Result<Turn> {
        let tools = self.tools.as_deref().map(files::read_tools).transpose()?.unwrap_or_default();
        let format = self.schema.as_deref().map(read_schema).transpose()?.unwrap_or(Format::Text);
        let messages = self.system.clone().map(Message::System).into_iter().chain([Message::User(self.request()?)]);
        Ok(Turn {
            tool_choice: self.call.clone().map_or(ToolChoice::Auto, ToolChoice::Named),
            format,
            max_tokens: self.max_tokens.map(NonZeroUsize::get),
            ..Turn::new(messages.collect(), tools)
        })
    }

    fn request(&self) -> anyhow::Result<String> {
        let prompt = self.prompt.join(" ");
        let input = if io::stdin().is_terminal() && !self.stdin {
            String::new()
        } else if self.stdin || prompt.is_empty() {
            piped::read()?
        } else {
            piped::read_unless_idle()?
        };
        match format!("{prompt}\n\n{input}").trim_start_matches('\n').trim_end() {
            "" => bail!("there is nothing to ask; give a prompt, or pipe one in"),
            request => Ok(request.into()),
        }
    }
}

fn read_schema(path: &Path) -> anyhow::Result<Format> {
    files::read_json(path, |schema| {
        ensure!(schema.is_object(), "a JSON Schema must be an object");
        Ok(Format::JsonSchema { schema, strict: false })
    })
}

/// Prints text as it is written, then one line for each call.
fn print_reply(responder: &dyn Responder, turn: &Turn, out: &mut impl Write) -> anyhow::Result<Reply> {
    let cancel = Cancel::default();
    let mut write_error = None;
    let outcome = responder.respond(turn, &cancel, &mut |text| {
        if let Err(error) = out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
            write_error = Some(error);
            cancel.cancel();
        }
    });
    write_error.map_or(Ok(()), Err)?;
    let reply = outcome?;
    if reply.text.ends_with(|last| last != '\n') {
        writeln!(out)?;
    }
    for call in &reply.calls {
        writeln!(out, "{} {}", call.name, call.arguments)?;
    }
    for note in reply.report.iter().flat_map(|report| &report.notes) {
        eprintln!("note: {note}");
    }
    Ok(reply)
}
