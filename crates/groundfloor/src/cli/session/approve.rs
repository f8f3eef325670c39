//! Which calls may run: those marked read-only, those that the user allowed, and those that they agree to now.

use std::collections::HashSet;
use std::io::{self, IsTerminal};

use anyhow::bail;
use groundfloor::{Confirm, Effect, Tool};
use groundfloor_core::text::printable;
use groundfloor_mcp::Offered;

use crate::cli::terminal::tell;

pub struct Approval {
    allowed: HashSet<String>,
}

impl Approval {
    pub fn new(named: &[String], offered: &[Offered]) -> anyhow::Result<Self> {
        if let Some(name) = named.iter().find(|name| offered.iter().all(|offer| offer.tool.name != **name)) {
            bail!("--allow names {name}, which no server offers");
        }
        let runs_unasked = |offer: &&Offered| offer.is_allowed || offer.tool.effect == Some(Effect::Reads);
        let by_settings = offered.iter().filter(runs_unasked).map(|offer| &offer.tool.name);
        Ok(Self { allowed: named.iter().chain(by_settings).cloned().collect() })
    }

    /// The floor need not ask about a doubtful call that the terminal will ask about anyway.
    pub fn as_offered(&self, offer: &Offered) -> Tool {
        let confirm = if self.allowed.contains(&offer.tool.name) { Confirm::WhenNeeded } else { Confirm::Never };
        Tool { confirm, ..offer.tool.clone() }
    }

    pub fn check(&mut self, offer: &Offered) -> anyhow::Result<()> {
        let name = printable(&offer.tool.name);
        if self.allowed.contains(&offer.tool.name) {
            return Ok(());
        }
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            bail!(
                "{name} was not run: it is not marked read-only, and there is no terminal to ask at; pass --allow {name}"
            );
        }
        // SAFETY: it only discards what was typed ahead, which must not pass for an answer.
        unsafe { libc::tcflush(libc::STDIN_FILENO, libc::TCIFLUSH) };
        tell(&format!("  Run it? [y]es, [n]o, [a]lways for {name}: "));
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => {}
            "a" | "always" => _ = self.allowed.insert(offer.tool.name.clone()),
            _ => bail!("{name} was not run"),
        }
        Ok(())
    }
}
