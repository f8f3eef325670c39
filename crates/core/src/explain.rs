//! Why a grounded turn came out as it did, for a person to read.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    /// The tools that could be chosen, best match first, each with its retrieval score.
    pub shortlist: Vec<(String, f32)>,
    /// Empty when it was plain that no call was due.
    pub drafts: Vec<ExplainedDraft>,
    /// The chance that a call was due.
    pub due: f32,
    /// The policy's reasons, in the order that it met them.
    pub reasons: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExplainedDraft {
    pub name: String,
    /// The arguments as the model wrote them.
    pub arguments: Value,
    pub values: Vec<ExplainedValue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExplainedValue {
    pub argument: String,
    pub value: Value,
    /// Where it came from, in words.
    pub source: String,
    /// The chance that the conversation gave it or asked for it.
    pub chance: f32,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Kept,
    /// Optional and not asked for, so the call was written again without it.
    Dropped,
    /// Needed, and taken for a guess.
    Missing,
}
