//! Tiers in order, and the rules by which a turn climbs them.
//!
//! A turn stays on the lowest tier that is sure of it. It leaves a tier only while none of that tier's text has reached
//! the client, and it never reaches a tier that the user's rules bar.

mod bill;
mod climb;
mod ledger;
mod route;
mod tier;
mod tool_rules;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use groundfloor_core::{Cancel, Climb, Error, Reply, Responder, Turn};

pub use ledger::Ledger;
pub use route::{AUTO, Route};
pub use tier::{Prices, Tier};
pub use tool_rules::ToolRules;

pub struct Ladder {
    tiers: Vec<Tier>,
    /// Keeps every turn on this machine.
    pub offline: bool,
    /// Model names that mean the whole ladder, as [`AUTO`] does.
    pub aliases: Vec<String>,
    pub tool_rules: ToolRules,
    /// Where spending is counted. A tier with a cap takes no turn without one.
    pub ledger: Option<Ledger>,
    costs: Mutex<HashMap<String, f64>>,
}

/// Why no tier gave a reply.
#[derive(Clone, Debug)]
pub struct Stuck {
    /// That of the last tier that tried.
    pub error: Error,
    /// Each tier that was tried or barred.
    pub climbed: Vec<Climb>,
}

impl Ladder {
    /// The lowest tier comes first, and there must be one.
    pub fn new(tiers: Vec<Tier>) -> Self {
        assert!(!tiers.is_empty(), "a ladder needs a tier");
        let (aliases, tool_rules, costs) = Default::default();
        Self { tiers, offline: false, aliases, tool_rules, ledger: None, costs }
    }

    /// A ladder of one tier, on this machine.
    pub fn of(name: &str, model: &str, responder: Arc<dyn Responder>) -> Self {
        Self::new(vec![Tier::local(name, model, responder)])
    }

    pub fn tiers(&self) -> &[Tier] {
        &self.tiers
    }

    /// The tier with this name, or else the floor.
    pub fn tier(&self, name: &str) -> &Tier {
        self.tiers.iter().find(|tier| tier.name == name).unwrap_or(&self.tiers[0])
    }

    /// What each tier has cost since this was last asked, the tries that gave no reply included.
    pub fn take_costs(&self) -> HashMap<String, f64> {
        std::mem::take(&mut self.costs.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn book(&self, tier: &Tier, cost: f64) {
        *self.costs.lock().unwrap_or_else(PoisonError::into_inner).entry(tier.name.clone()).or_default() += cost;
    }

    /// What the highest tier with prices would have charged for this reply, beyond what it did cost.
    pub fn saving(&self, reply: &Reply) -> f64 {
        let charge = self.tiers.iter().rev().find_map(|tier| tier.prices).map_or(0.0, |prices| prices.of(reply.usage));
        (charge - reply.report.as_ref().and_then(|report| report.cost).unwrap_or(0.0)).max(0.0)
    }
}

impl Responder for Ladder {
    fn respond(&self, turn: &Turn, cancel: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
        let route = Route { streams: true, ..Route::default() };
        self.take(turn.clone(), &route, cancel, &mut |_, text| on_text(text)).map_err(|stuck| stuck.error)
    }

    fn count(&self, turn: &Turn) -> Result<usize, Error> {
        self.tiers[0].responder.count(turn)
    }

    fn fault(&self) -> Option<String> {
        self.tiers.iter().find_map(|tier| Some(format!("tier {}: {}", tier.name, tier.responder.fault()?)))
    }
}
