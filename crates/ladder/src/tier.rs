use std::sync::Arc;

use groundfloor_core::{CacheWrites, Responder, Turn, Usage};

/// A floor keeps the turns that it is this sure of, unless its calibration or the configuration says otherwise.
const DEFAULT_THRESHOLD: f32 = 0.75;

/// What Anthropic charges for a token that it caches for five minutes or for an hour, as multiples of the input price.
const BRIEF_CACHE_WRITE: f64 = 1.25;
const LONG_CACHE_WRITE: f64 = 2.0;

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
    /// The cap on a reply whose request gives none. Under a daily cap there always is one.
    pub max_tokens: Option<usize>,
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
            max_tokens: None,
        }
    }

    pub(crate) fn default_max_tokens(&self) -> Option<usize> {
        self.max_tokens.or(self.daily_cap.map(|_| Turn::DEFAULT_MAX_TOKENS))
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
        let CacheWrites { for_minutes, for_an_hour } = usage.cache_writes;
        let plain = usage.prompt_tokens.saturating_sub(usage.cached_tokens + for_minutes + for_an_hour);
        let input = plain as f64 + for_minutes as f64 * BRIEF_CACHE_WRITE + for_an_hour as f64 * LONG_CACHE_WRITE;
        let cached = usage.cached_tokens as f64;
        (input * self.input + cached * self.cached_input + usage.completion_tokens as f64 * self.output) / 1e6
    }
}
