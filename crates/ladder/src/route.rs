//! Which tiers a request may reach. A name that nobody chose for the purpose never sends a turn off the machine.

use crate::{Ladder, Tier};

/// The model name that means the whole ladder.
pub const AUTO: &str = "auto";

/// What one request allows. The default is the whole ladder.
#[derive(Clone, Debug)]
pub struct Route {
    /// [`AUTO`] or an alias, for the whole ladder. A tier's name or the floor's model, for that tier alone.
    /// Any other name keeps the turn on this machine.
    pub model: String,
    /// Keeps the turn on this machine.
    pub local_only: bool,
    /// Whether text goes to the client as it is written. Otherwise a tier can still be left after it has begun.
    pub streams: bool,
}

impl Default for Route {
    fn default() -> Self {
        Self { model: AUTO.into(), local_only: false, streams: false }
    }
}

impl Ladder {
    /// The tiers that a request which names this model is put to, unless they are barred.
    pub fn tiers_for(&self, model: &str) -> &[Tier] {
        self.pinned_by(model).map_or(&self.tiers, std::slice::from_ref)
    }

    /// Whether the name is one that this ladder gives a meaning to.
    pub fn knows(&self, model: &str) -> bool {
        model == AUTO || self.pinned_by(model).is_some() || self.aliases.iter().any(|alias| alias == model)
    }

    /// Whether the user's rules let a request on this route reach this tier.
    pub fn allows(&self, route: &Route, tier: &Tier) -> bool {
        tier.is_local || (!self.offline && !route.local_only && self.knows(&route.model))
    }

    /// What to tell a client whose model name alone keeps its turn from a tier.
    pub fn note_on_name(&self, route: &Route) -> Option<String> {
        let by_auto = Route { model: AUTO.into(), ..route.clone() };
        let is_kept_back = self.tiers.iter().any(|tier| self.allows(&by_auto, tier) && !self.allows(route, tier));
        is_kept_back.then(|| {
            "the request names no model that is known here, so it stays on this machine; \
             to use every tier, send \"auto\" or list the name in `aliases`"
                .into()
        })
    }

    fn pinned_by(&self, model: &str) -> Option<&Tier> {
        // The floor's model comes first, since a higher tier may have been given the same name.
        let floor = self.tiers.first().filter(|floor| floor.model == model && model != AUTO);
        floor.or_else(|| self.tiers.iter().find(|tier| tier.name == model))
    }
}
