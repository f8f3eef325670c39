//! What a turn produces.

use serde::{Deserialize, Serialize};

use crate::{Call, Cancel, Error, Explanation, Turn};

/// Anything that can take a turn: the floor, or a model behind another server.
pub trait Responder: Send + Sync {
    /// Blocks until the reply is whole. Its text is also passed to `on_text`, piece by piece, as it is written.
    fn respond(&self, turn: &Turn, cancel: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Error>;

    /// The tokens of the conversation and of every tool. It is an estimate where the model's tokenizer is not at hand.
    fn count(&self, turn: &Turn) -> Result<usize, Error> {
        Ok(turn.estimate_tokens())
    }

    /// Why it can take no turn at all, if that is known. It answers at once, in words that hold nothing private.
    fn fault(&self) -> Option<String> {
        None
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<Call>,
    pub finish: Finish,
    pub usage: Usage,
    /// How the reply came about. Servers other than groundfloor give none.
    pub report: Option<Report>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    Stop,
    ToolCalls,
    /// The token cap or the window ended the reply. A call that was cut short is not returned.
    Length,
    /// The model declined, or its guardrail stopped it.
    ContentFilter,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub prompt_tokens: usize,
    /// The part of `prompt_tokens` that was not read again.
    pub cached_tokens: usize,
    pub completion_tokens: usize,
    /// The part of `prompt_tokens` that a server wrote to its cache, for which it may charge more.
    #[serde(default, skip_serializing_if = "CacheWrites::is_empty")]
    pub cache_writes: CacheWrites,
}

/// Tokens written to a server's cache, by how long it keeps them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CacheWrites {
    pub for_minutes: usize,
    pub for_an_hour: usize,
}

impl CacheWrites {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Usage {
    /// What a request probably used, where its server has not said.
    pub fn estimate(turn: &Turn, completion_tokens: usize) -> Self {
        Self { prompt_tokens: turn.estimate_tokens(), completion_tokens, ..Self::default() }
    }

    /// The most that a request can use: its whole prompt is cached at the dearest rate, and its reply runs to the cap.
    pub fn ceiling(turn: &Turn) -> Self {
        let usage = Self::estimate(turn, turn.max_tokens.unwrap_or(Turn::DEFAULT_MAX_TOKENS));
        Self { cache_writes: CacheWrites { for_minutes: 0, for_an_hour: usage.prompt_tokens }, ..usage }
    }
}

/// The `groundfloor` object of a reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub tier: String,
    /// The tiers that were passed over, lowest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub climbed: Vec<Climb>,
    /// What the turn cost, in the currency of the configured prices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    pub strategy: Strategy,
    pub decision: Decision,
    /// The estimated chance that the decision, and a call's tool and arguments, are right.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f32>,
    /// The tools that the model could choose from, likeliest first.
    pub considered: Vec<String>,
    /// Optional arguments that the model wrote and nobody asked for, as `tool.argument`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<String>,
    /// Required arguments that the reply asks the user for, as `tool.argument`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// Anything that was loosened, shortened or skipped on the way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The stop string that ended the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explanation: Option<Explanation>,
    pub work: Work,
    pub timings: Timings,
}

impl Report {
    /// Whether a tier with this threshold passes the turn on. No bigger model knows a value that the user never gave.
    pub fn is_unsure(&self, threshold: f32) -> bool {
        self.decision != Decision::Ask && self.confidence.is_some_and(|confidence| confidence < threshold)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Climb {
    pub tier: String,
    pub reason: Reason,
}

impl Climb {
    /// Each tier with its reason, as in `floor (unsure), big (unavailable)`.
    pub fn list(climbs: &[Self]) -> String {
        climbs
            .iter()
            .map(|climb| format!("{} ({})", climb.tier, crate::json::name_of(climb.reason)))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl Reason {
    pub const ALL: [Self; 9] = [
        Self::Unsure,
        Self::Overflow,
        Self::Unreadable,
        Self::Unavailable,
        Self::Overloaded,
        Self::Refused,
        Self::InvalidOutput,
        Self::KeptLocal,
        Self::SpendingCap,
    ];
}

/// Why a tier did not give the reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Unsure,
    Overflow,
    Unreadable,
    Unavailable,
    Overloaded,
    Refused,
    InvalidOutput,
    /// The turn may not leave this machine.
    KeptLocal,
    SpendingCap,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Call,
    #[default]
    Answer,
    Ask,
    Refuse,
    Confirm,
}

/// How a turn with tools is put to the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// Propose a call, measure it, and decide.
    #[default]
    Grounded,
    /// A baseline: one guided generation, with every schema in the prompt.
    Full,
    /// A baseline: one guided generation, with only names and one-line descriptions in the prompt.
    Compact,
    /// The model's own template and free decoding.
    Native,
}

impl Strategy {
    pub const ALL: [Self; 4] = [Self::Grounded, Self::Full, Self::Compact, Self::Native];

    pub fn name(self) -> &'static str {
        match self {
            Self::Grounded => "grounded",
            Self::Full => "full",
            Self::Compact => "compact",
            Self::Native => "native",
        }
    }
}

/// What the model did, over every step of a turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    pub generations: usize,
    /// Tokens pushed through the model, prompts and output together.
    pub tokens: usize,
    /// Forward passes. One pass can take many tokens.
    pub passes: usize,
}

impl std::ops::AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.generations += other.generations;
        self.tokens += other.tokens;
        self.passes += other.passes;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timings {
    pub queue_ms: f64,
    pub fit_ms: f64,
    pub choose_ms: f64,
    pub fill_ms: f64,
    pub decide_ms: f64,
    pub answer_ms: f64,
    /// The part of all steps that was spent in the models.
    pub model_ms: f64,
    pub total_ms: f64,
}
