//! `groundfloor ask`.

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use groundfloor::wire::{self, Encoder};
use groundfloor::{Cancel, Finish, Format, Message, ToolChoice, Turn, files};
use groundfloor_core::text::{printable, printable_json};

use super::floor::FloorArgs;
use super::piped;
use super::session::SessionArgs;

#[derive(clap::Args)]
pub struct Ask {
    /// The request; piped input is added after it, or stands in for it
    prompt: Vec<String>,
    /// A JSON file of tools, in OpenAI, Anthropic or MCP form; calls are printed, never run
    #[arg(long, short, value_name = "FILE", conflicts_with = "mcp")]
    tools: Option<PathBuf>,
    /// Demand a call to this tool
    #[arg(long, value_name = "TOOL", requires = "tools")]
    call: Option<String>,
    /// A JSON Schema file that the answer must fit
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// A cap on the reply [default: the window]
    #[arg(long, value_name = "TOKENS")]
    max_tokens: Option<NonZeroUsize>,
    /// Print the whole reply as one line of JSON, in the Chat Completions format
    #[arg(long)]
    json: bool,
    /// Read standard input even if it is a terminal
    #[arg(long)]
    stdin: bool,
    /// Do not read standard input, as when a program leaves a pipe open on it
    #[arg(long, conflicts_with = "stdin")]
    no_stdin: bool,
    #[command(flatten)]
    session: SessionArgs,
    #[command(flatten)]
    floor: FloorArgs,
}

impl Ask {
    pub fn run(self) -> anyhow::Result<()> {
        let mut session = self.session.start(self.turn()?, &self.floor)?;
        session.prints = !self.json;
        let reply = session.settle(&Cancel::default(), &mut |_| {})?;
        let out = &mut io::stdout();
        if self.json {
            let tier = session.ladder.tier(reply.report.as_ref().map_or("", |report| &report.tier));
            let whole = wire::chat::Completion::new(&tier.model, false).whole(&reply);
            writeln!(out, "{}", printable_json(&whole.to_string()))?;
        } else {
            for call in &reply.calls {
                writeln!(out, "{} {}", printable(&call.name), printable_json(&call.arguments))?;
            }
        }
        ensure!(reply.finish != Finish::Length, "the reply was cut short by --max-tokens or the window");
        ensure!(reply.finish != Finish::ContentFilter, "the model declined the request");
        Ok(())
    }

    /// Built before the model loads, so that a mistake costs no wait.
    fn turn(&self) -> anyhow::Result<Turn> {
        let tools = self.tools.as_deref().map(files::read_tools).transpose()?.unwrap_or_default();
        let format = self.schema.as_deref().map(read_schema).transpose()?.unwrap_or(Format::Text);
        Ok(Turn {
            tool_choice: self.call.clone().map_or(ToolChoice::Auto, ToolChoice::Named),
            format,
            max_tokens: self.max_tokens.map(NonZeroUsize::get),
            ..Turn::new(vec![Message::User(self.request()?)], tools)
        })
    }

    fn request(&self) -> anyhow::Result<String> {
        let prompt = self.prompt.join(" ");
        let reads_stdin = self.stdin || !(self.no_stdin || io::stdin().is_terminal());
        let input = if reads_stdin { piped::read()? } else { String::new() };
        match format!("{prompt}\n\n{input}").trim_start_matches('\n').trim_end() {
            "" => bail!("there is nothing to ask; give a prompt, or pipe one in"),
            request => Ok(request.into()),
        }
    }
}

fn read_schema(path: &Path) -> Result<Format, files::FileError> {
    files::read(path, |text| {
        let schema = wire::json::parse(text.as_bytes())?;
        ensure!(schema.is_object(), "a JSON Schema must be an object");
        Ok(Format::JsonSchema { schema, strict: false })
    })
}
