//! A conversation in the terminal, with the tool loop that `chat` and `ask` share.

mod approve;
mod explain;
mod shorten;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::bail;
use groundfloor::{Call, Cancel, Climb, Error, Ladder, Message, Reply, Route, Stuck, ToolChoice, Turn, files};
use groundfloor_gate::printable;
use groundfloor_mcp::{Servers, Settings};

use approve::Approval;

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
    route: Route,
    servers: Option<Servers>,
    approval: Approval,
    /// Whether old parts of the conversation may be left out when it no longer fits.
    pub shortens: bool,
    /// Whether text is printed as it is written.
    pub prints: bool,
}

impl SessionArgs {
    /// `open` is called last, so that a mistake in a file costs no wait for a model.
    pub fn start(&self, mut turn: Turn, open: impl FnOnce() -> anyhow::Result<Ladder>) -> anyhow::Result<Session> {
        let settings = self.mcp.as_deref().map(|path| files::read(path, Settings::parse)).transpose()?;
        let servers = settings.map(|settings| Servers::start(&settings, &mut note)).transpose()?;
        let approval = Approval::new(&self.allow, servers.as_ref().map_or(&[], Servers::offered))?;
        if servers.as_ref().is_some_and(|servers| servers.offered().is_empty()) {
            bail!("no MCP server offers a tool");
        }
        let folder = std::env::current_dir()?;
        let place = servers.is_some().then(|| format!("The current folder is {}.", folder.display()));
        turn.messages.splice(..0, place.into_iter().chain(self.system.clone()).map(Message::System));
        turn.explain = self.explain;
        let ladder = open()?;
        if let Some(name) = self.tier.as_ref().filter(|name| ladder.tier(name).name != **name) {
            bail!("no tier is called {name}");
        }
        let route = Route { model: self.tier.clone().unwrap_or_default(), ..Route::default() };
        Ok(Session { ladder, turn, route, shortens: servers.is_some(), servers, approval, prints: true })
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
                let text = match refusal.is_none().then(|| self.run(call, cancel)) {
                    Some(Ok(text)) => text,
                    refused => {
                        (
                            refusal = refusal.or(refused.and_then(Result::err)),
                            "Error: the user did not allow this call.".into(),
                        )
                            .1
                    }
                };
                self.turn.messages.push(Message::ToolResult { call_id: call.id.clone(), text });
            }
            refusal.map_or(Ok(()), Err)?;
            self.turn.tool_choice = ToolChoice::Auto;
        }
        bail!("stopped after {MOST_STEPS} steps")
    }

    fn take_turn(&mut self, cancel: &Cancel) -> anyhow::Result<Reply> {
        let (mut out, mut written) = (io::stdout(), Ok(()));
        // Text from a model may repeat whatever a page or a file told it, escape sequences included.
        let is_terminal = out.is_terminal();
        let safe = |text: &str| {
            text.chars().filter(|&c| !is_terminal || !c.is_control() || "\n\t".contains(c)).collect::<String>()
        };
        self.route.streams = self.prints;
        // A request too large for any window must not cost the conversation before it.
        let mut turn = self.turn.clone();
        let reply = loop {
            let outcome = self.ladder.take(turn.clone(), &self.route, cancel, &mut |_, text| {
                if let Err(error) = out.write_all(safe(text).as_bytes()).and_then(|()| out.flush()) {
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
            reply
                .report
                .iter()
                .filter(|_| self.turn.explain)
                .for_each(|report| eprint!("{}", explain::describe(report)));
        }
        Ok(reply)
    }

    /// The call's result, for the model. An error means that it was not allowed to run.
    fn run(&mut self, call: &Call, cancel: &Cancel) -> anyhow::Result<String> {
        let Some(servers) = &mut self.servers else { bail!("no tool can be run") };
        eprintln!("→ {}", printable(&format!("{} {}", call.name, call.arguments)));
        cancel.check()?;
        servers
            .offered()
            .iter()
            .filter(|offer| offer.tool.name == call.name)
            .try_for_each(|offer| self.approval.check(offer))?;
        let result = servers
            .call(call, cancel)
            .unwrap_or_else(|fault| format!("Error: {}", fault.trim_start_matches("Error: ")));
        let excerpt: String =
            result.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(EXCERPT + 1).collect();
        eprintln!("  {}{}", printable(&excerpt), if excerpt.chars().count() > EXCERPT { "…" } else { "" });
        Ok(shorten::result(result, self.ladder.tier(&self.route.model).window))
    }
}

pub fn note(text: &str) {
    eprintln!("note: {}", printable(text));
}
