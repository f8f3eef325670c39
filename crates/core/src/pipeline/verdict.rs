//! What the policy decided, and why.

use serde_json::Value;

use super::facts::Id;
use super::propose::Failure;
use crate::words::spoken;
use crate::{Call, Decision, Evidence, Fate, Intent, phrases};

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub decision: Decision,
    /// None for a confirmation that a rule demands, which no bigger model should be asked to overrule.
    pub confidence: Option<f32>,
    /// The calls to make, or to put to the user.
    pub calls: Vec<Call>,
    /// Optional arguments that a call was written again without, and values that were not given, as `tool.argument`.
    pub dropped: Vec<String>,
    pub missing: Vec<String>,
    /// What the confidence in the calls rests on.
    pub evidence: Option<Evidence>,
    /// For a planner turn.
    pub intent: Option<Intent>,
    pub(super) words: Words,
    pub(super) notes: Vec<String>,
    pub(super) trail: Trail,
}

/// What a reply says besides its calls.
#[derive(Clone, Debug, Default)]
pub enum Words {
    /// The model's own answer.
    #[default]
    Answer,
    /// The same, with a warning to claim no deed.
    AnswerClaimingNothing,
    /// The same, saying what was not done.
    AnswerAdmittingFailure,
    Refusal,
    /// A question for the values with these labels.
    Question(Vec<String>),
    Confirmation {
        is_from_a_result: bool,
    },
    /// A call was due or demanded, and none can be given.
    Failure(Failure),
}

/// The steps that led to a verdict.
#[derive(Clone, Debug, Default)]
pub struct Trail {
    pub reasons: Vec<String>,
    /// The chance that a call was due.
    pub due: f32,
    pub values: Vec<Weighed>,
}

#[derive(Clone, Copy, Debug)]
pub struct Weighed {
    pub candidate: Id,
    pub argument: usize,
    pub chance: f32,
    pub fate: Fate,
}

impl Verdict {
    /// A question, refusal or confirmation in plain English. An answer is the model's to write, so it has none.
    pub fn plain_text(&self) -> String {
        self.text_with(|_| true)
    }

    /// The same, with only those of a confirmation's values that `is_shown` accepts.
    pub(super) fn text_with(&self, is_shown: impl Fn(&str) -> bool) -> String {
        let action = |call: &Call| {
            let details = details(call).into_iter().filter(|(_, value)| is_shown(value));
            format!("{}{}", spoken(&call.name), bracketed(details))
        };
        match &self.words {
            Words::Refusal => phrases::REFUSAL.into(),
            Words::Question(labels) => phrases::question(labels),
            Words::Confirmation { is_from_a_result } => {
                let question = phrases::confirmation(&self.calls.iter().map(action).collect::<Vec<_>>());
                if *is_from_a_result { format!("{} {question}", phrases::FROM_A_RESULT) } else { question }
            }
            _ => String::new(),
        }
    }
}

/// Each value of a call as text, under the nearest key above it.
pub fn details(call: &Call) -> Vec<(String, String)> {
    fn collect(key: &str, value: &Value, found: &mut Vec<(String, String)>) {
        match value {
            Value::Object(fields) => fields.iter().for_each(|(key, field)| collect(key, field, found)),
            Value::Array(items) if !items.is_empty() => items.iter().for_each(|item| collect(key, item, found)),
            Value::String(text) if !text.is_empty() => found.push((spoken(key), text.clone())),
            other => found.push((spoken(key), other.to_string())),
        }
    }
    let mut found = Vec::new();
    if let Ok(values) = serde_json::from_str(&call.arguments) {
        collect("", &values, &mut found);
    }
    found
}

/// ` (key: value, …)`, or nothing for no details.
pub fn bracketed(details: impl Iterator<Item = (String, String)>) -> String {
    let listed: Vec<String> = details.map(|(key, value)| format!("{key}: {value}")).collect();
    if listed.is_empty() { String::new() } else { format!(" ({})", listed.join(", ")) }
}
