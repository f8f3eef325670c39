//! How evidence is weighed. Each question that a turn must settle has a head: a logistic regression over a few named
//! signals and, once fitted to a model, over that model's hidden state.

mod fit;
mod untaught;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use fit::{Example, Fitted, fit};

/// What a head answers with a probability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// Before any draft: does the user's message ask for something that a tool does?
    CallDue,
    /// Before any draft: is there more to do after this tool result?
    MoreDue,
    /// Does the drafted tool serve the user's message?
    Fits,
    /// After a tool result, should the drafted call be made?
    GoOn,
    /// Does another call belong in the same reply?
    Another,
    /// Did the conversation give this required value?
    Given,
    /// Did the user ask for this optional argument?
    Wanted,
    /// Did the user ask for this optional switch to be on?
    Switch,
    /// With no call due: did the user ask for a deed, rather than for words?
    Refuse,
    /// Are the calls of the reply right, in tool and in arguments?
    Right,
    PlanAction,
    PlanAnswer,
    PlanDictate,
    PlanEdit,
    PlanOutOfScope,
    PlanClarify,
    PlanConfirm,
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub signals: BTreeMap<&'static str, f32>,
    /// Hidden states and embeddings, each named for where it was taken.
    pub states: BTreeMap<&'static str, Vec<f32>>,
}

impl Evidence {
    pub fn of(signals: impl IntoIterator<Item = (&'static str, f32)>) -> Self {
        Self { signals: signals.into_iter().collect(), states: BTreeMap::new() }
    }

    pub fn with_state(mut self, name: &'static str, state: Vec<f32>) -> Self {
        if !state.is_empty() {
            self.states.insert(name, state);
        }
        self
    }

    pub fn signal(&self, name: &str) -> f32 {
        self.signals.get(name).copied().unwrap_or(0.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Head {
    bias: f32,
    signals: BTreeMap<String, f32>,
    states: BTreeMap<String, Probe>,
}

/// Weights for one state. They add nothing on average, so a head still works where that state cannot be had.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Probe {
    bias: f32,
    weights: Vec<f32>,
}

impl Head {
    pub fn log_odds(&self, evidence: &Evidence) -> f32 {
        let signals = self.signals.iter().map(|(name, weight)| weight * evidence.signal(name));
        let states = self.states.iter().filter_map(|(name, probe)| {
            let state = evidence.states.get(name.as_str()).filter(|state| state.len() == probe.weights.len())?;
            Some(probe.bias + dot(&probe.weights, state))
        });
        self.bias + signals.chain(states).sum::<f32>()
    }
}

/// The heads fitted to one model. A question with none is weighed by a rule that suits any model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Calibration(BTreeMap<Question, Head>);

impl Calibration {
    pub fn head(&self, question: Question) -> Head {
        self.0.get(&question).cloned().unwrap_or_else(|| untaught::head(question))
    }

    pub fn set(&mut self, question: Question, head: Head) {
        self.0.insert(question, head);
    }

    /// The chance that the answer is yes.
    pub fn chance(&self, question: Question, evidence: &Evidence) -> f32 {
        sigmoid(
            self.0
                .get(&question)
                .map_or_else(|| untaught::head(question).log_odds(evidence), |head| head.log_odds(evidence)),
        )
    }
}

fn sigmoid(log_odds: f32) -> f32 {
    1.0 / (1.0 + (-log_odds).exp())
}

pub(crate) fn log_odds(chance: f32) -> f32 {
    let chance = chance.clamp(1e-3, 1.0 - 1e-3);
    (chance / (1.0 - chance)).ln()
}

/// Summed in lanes, which lets the compiler use vector instructions.
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<32>(), b.as_chunks::<32>());
    let mut lanes = [0.0; 32];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        lanes = std::array::from_fn(|lane| lanes[lane] + a[lane] * b[lane]);
    }
    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}
