use std::sync::Arc;

use groundfloor_core::{Responder, Usage};

/// A floor keeps the turns that it is this sure of, unless its calibration or the configuration says otherwise.
const DEFAULT_THRESHOLD: f32 = 0.75;

#[derive(Clone)]
pub struct Tier {
    pub name: String,
    /// The model that its replies name.
    pub model: String,
    pub responder: Arc<dyn Responder>,
    /// The most tokens that it holds, if that is known.
    pub window: Option<usize>,
    /// Whether what it is sent stays on this machine.
    pub is_local: bool,
    /// Whether it is another server, whose refusal of a request says nothing about the next tier.
    pub is_remote: bool,
    /// A reply with less confidence climbs.
    pub threshold: f32,
    pub prices: Option<Prices>,
    /// No turn begins here once this much has been spent in the day.
    pub daily_cap: Option<f64>,
}

impl Tier {
    pub fn local(name: &str, model: &str, responder: Arc<dyn Responder>) -> Self {
        let (name, model) = (name.into(), model.into());
        Self {
            name,
            model,
            responder,
            window: None,
            is_local: true,
            is_remote: false,
            threshold: DEFAULT_THRESHOLD,
            prices: None,
            daily_cap: None,
        }
    }
}

/// For a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    pub input: f64,
    pub cached_input: f64,
    pub output: f64,
}

impl Prices {
    pub fn of(self, usage: Usage) -> f64 {
        let fresh = usage.prompt_tokens.saturating_sub(usage.cached_tokens);
        (fresh as f64 * self.input
            + usage.cached_tokens as f64 * self.cached_input
            + usage.completion_tokens as f64 * self.output)
            / 1e6
    }
}
