//! A conversation in the terminal, with the tool loop that `chat` and `ask` share.

mod approve;
mod explain;
mod shorten;
mod signals;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::bail;
use groundfloor::{
    AUTO, Call, Cancel, Climb, Error, Ladder, Message, Reply, Route, Sharing, Status, Stuck, ToolChoice, Turn, files,
};
use groundfloor_mcp::{Servers, Settings};

use super::floor::FloorArgs;
use super::progress::model_progress;
use super::terminal::{for_stdout, note, say, tell};
use approve::Approval;
use signals::Signals;

/// A request that takes more steps than this is going nowhere.
const MOST_STEPS: usize = 16;

/// The characters of a result that the terminal shows.
const EXCERPT: usize = 100;

#[derive(clap::Args)]
pub struct SessionArgs {
    /// Instructions for the model
    #[arg(long, short, value_name = "TEXT")]
    system: Option<String>,
    /// Run the tools of the MCP servers in this `mcpServers` file
    #[arg(long, value_name = "FILE")]
    pub mcp: Option<PathBuf>,
    /// Run this tool without asking, though it is not marked read-only; may be repeated
    #[arg(long, value_name = "TOOL", value_delimiter = ',', requires = "mcp")]
    allow: Vec<String>,
    /// Use only this tier
    #[arg(long, value_name = "NAME")]
    tier: Option<String>,
    /// Show why: the shortlist, the draft, where each value came from, and the decision
    #[arg(long)]
    explain: bool,
}

pub struct Session {
    pub ladder: Ladder,
    pub turn: Turn,
    pub signals: Signals,
    route: Route,
    servers: Option<Servers>,
    approval: Approval,
    /// Whether old parts of the conversation may be left out when it no longer fits.
    pub shortens: bool,
    /// Whether text is printed as it is written.
    pub prints: bool,
}

impl SessionArgs {
    /// The model is opened last, so that a mistake in a file costs no wait for it.
    pub fn start(&self, mut turn: Turn, floor: &FloorArgs) -> anyhow::Result<Session> {
        let config = floor.config()?;
        let signals = Signals::catch()?;
        let settings =
            self.mcp.as_deref().map(|path| files::read(path, |text| Settings::parse(text, path))).transpose()?;
        let servers = settings.map(|settings| Servers::start(&settings, config.offline, &mut note)).transpose()?;
        let approval = Approval::new(&self.allow, servers.as_ref().map_or(&[], Servers::offered))?;
        if servers.as_ref().is_some_and(|servers| servers.offered().is_empty()) {
            bail!("no MCP server offers a tool");
        }
        let folder = std::env::current_dir()?;
        let place = servers.is_some().then(|| format!("The current folder is {}.", folder.display()));
        turn.messages.splice(..0, place.into_iter().chain(self.system.clone()).map(Message::System));
        turn.explain = self.explain;
        let ladder = config.open_stack(Sharing::Borrow, &mut model_progress())?.ladder;
        if let Some(name) = self.tier.as_ref().filter(|name| ladder.tier(name).name != **name) {
            bail!("no tier is called {name}");
        }
        let route = Route { model: self.tier.clone().unwrap_or(AUTO.into()), ..Route::default() };
        Ok(Session { ladder, turn, signals, route, shortens: servers.is_some(), servers, approval, prints: true })
    }
}

impl Session {
    pub fn tool_count(&self) -> usize {
        self.servers.as_ref().map_or(0, |servers| servers.offered().len())
    }

    /// Takes turns, and runs their calls if there are servers, until a reply needs the user. Gives that reply.
    pub fn settle(&mut self, cancel: &Cancel, on_reply: &mut dyn FnMut(&Reply)) -> anyhow::Result<Reply> {
        for _ in 0..MOST_STEPS {
            if let Some(servers) = &self.servers {
                self.turn.tools = servers.offered().iter().map(|offer| self.approval.as_offered(offer)).collect();
            }
            let reply = self.take_turn(cancel)?;
            on_reply(&reply);
            self.turn.messages.push(Message::Assistant { text: reply.text.clone(), calls: reply.calls.clone() });
            if reply.calls.is_empty() || self.servers.is_none() {
                return Ok(reply);
            }
            // Every call needs a result, even one that a refusal before it kept from running.
            let mut refusal = None;
            for call in &reply.calls {
                let mut result = ("the user did not allow this call".to_owned(), Status::Failed);
                if refusal.is_none() {
                    match self.run(call, cancel) {
                        Ok(given) => result = given,
                        Err(error) => refusal = Some(error),
                    }
                }
                let (text, status) = result;
                self.turn.messages.push(Message::ToolResult { call_id: call.id.clone(), text, status });
            }
            refusal.map_or(Ok(()), Err)?;
            self.turn.tool_choice = ToolChoice::Auto;
        }
        bail!("stopped after {MOST_STEPS} steps")
    }

    fn take_turn(&mut self, cancel: &Cancel) -> anyhow::Result<Reply> {
        let (mut out, mut written) = (io::stdout(), Ok(()));
        self.route.streams = self.prints;
        // A request too large for any window must not cost the conversation before it.
        let mut turn = self.turn.clone();
        let reply = loop {
            let outcome = self.ladder.take(turn.clone(), &self.route, cancel, &mut |_, text| {
                if let Err(error) = out.write_all(for_stdout(text).as_bytes()).and_then(|()| out.flush()) {
                    written = Err(error);
                    cancel.cancel();
                }
            });
            std::mem::replace(&mut written, Ok(()))?;
            match outcome {
                Ok(reply) => break reply,
                Err(Stuck { error: Error::Overflow { needed, window }, .. })
                    if self.shortens && shorten::conversation(&mut turn.messages, needed, window) => {}
                Err(Stuck { error, climbed }) if climbed.len() > 1 || matches!(error, Error::Barred(_)) => {
                    bail!("{error} [tiers: {}]", Climb::list(&climbed))
                }
                Err(stuck) => return Err(stuck.error.into()),
            }
        };
        self.turn = turn;
        if self.prints {
            if reply.text.ends_with(|last| last != '\n') {
                writeln!(out)?;
            }
            reply.report.iter().flat_map(|report| &report.notes).for_each(|text| note(text));
            reply.report.iter().filter(|_| self.turn.explain).for_each(|report| tell(&explain::describe(report)));
        }
        Ok(reply)
    }

    /// The call's result, for the model. An error means that it was not allowed to run.
    fn run(&mut self, call: &Call, cancel: &Cancel) -> anyhow::Result<(String, Status)> {
        let Some(servers) = &mut self.servers else { bail!("no tool can be run") };
        say(&format!("→ {} {}", call.name, call.arguments));
        cancel.check()?;
        servers
            .offered()
            .iter()
            .filter(|offer| offer.tool.name == call.name)
            .try_for_each(|offer| self.approval.check(offer))?;
        let (result, status, mark) = match servers.call(call, cancel) {
            Ok(text) => (text, Status::Succeeded, ""),
            Err(fault) => (fault.trim_start_matches("Error: ").to_owned(), Status::Failed, "Error: "),
        };
        let excerpt: String =
            result.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(EXCERPT + 1).collect();
        say(&format!("  {mark}{excerpt}{}", if excerpt.chars().count() > EXCERPT { "…" } else { "" }));
        Ok((shorten::result(result, self.ladder.tier(&self.route.model).window), status))
    }
}
