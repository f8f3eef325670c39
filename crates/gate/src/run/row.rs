use groundfloor_core::{Message, Reply};
use groundfloor_wire::chat::request_body;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::judge::describe;
use crate::{Case, Failure, Kind, Rules};

/// One scored case: a line of a run file. It holds all that a report needs, so reports need no case files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub suite: String,
    pub id: String,
    pub group: String,
    /// Nothing, for a case that passed. The field must be there, so that a row without a verdict is no pass.
    #[serde(deserialize_with = "Option::deserialize")]
    pub failure: Option<Failure>,
    /// What the user said last.
    pub request: String,
    pub expected: String,
    pub actual: String,
    pub fingerprint: Fingerprint,
    /// One for each request. Only a multi-turn task has several.
    pub exchanges: Vec<Exchange>,
}

/// Where a case stands in a report, which is known before it is run.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub suite: &'a str,
    pub group: &'a str,
    pub id: &'a str,
}

/// Hashes that tell whether a case has changed since it was run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub request: String,
    pub expected: String,
}

/// What one request gave, and what it cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The first request of its suite since the run started or resumed, so nothing of the suite was cached.
    pub cold: bool,
    pub seconds: Option<f64>,
    pub cpu_seconds: Option<f64>,
    pub peak_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Reply(Box<Reply>),
    Overflow(String),
    Error(String),
}

impl Row {
    pub fn judge(case: &Case, exchange: Exchange, rules: Rules) -> Self {
        let (failure, actual) = match &exchange.outcome {
            Outcome::Reply(reply) => (case.expected.judge(&case.turn, reply, rules).err(), describe(reply)),
            Outcome::Overflow(message) => (Some(Kind::Overflow.because(message)), "(no reply)".into()),
            Outcome::Error(message) => (Some(Kind::Error.because(message)), "(no reply)".into()),
        };
        Self {
            suite: case.suite.clone(),
            id: case.id.clone(),
            group: case.group.clone(),
            failure,
            request: Message::last_request(&case.turn.messages).into(),
            expected: case.expected.to_string(),
            actual,
            fingerprint: Fingerprint::of(case),
            exchanges: vec![exchange],
        }
    }

    pub fn passed(&self) -> bool {
        self.failure.is_none()
    }

    /// Whether it failed, and a call was made. That is worse than failing with words.
    pub fn is_wrong_call(&self) -> bool {
        let has_call =
            |exchange: &Exchange| matches!(&exchange.outcome, Outcome::Reply(reply) if !reply.calls.is_empty());
        !self.passed() && self.exchanges.iter().any(has_call)
    }

    /// What names a case across runs.
    pub fn key(&self) -> (&str, &str) {
        (&self.suite, &self.id)
    }

    pub fn place(&self) -> Place<'_> {
        Place { suite: &self.suite, group: &self.group, id: &self.id }
    }
}

impl Case {
    /// The [`Row::key`] of its rows.
    pub fn key(&self) -> (&str, &str) {
        (&self.suite, &self.id)
    }

    pub fn place(&self) -> Place<'_> {
        Place { suite: &self.suite, group: &self.group, id: &self.id }
    }
}

impl Fingerprint {
    pub(super) fn of(case: &Case) -> Self {
        let hash = |json: serde_json::Value| hex::encode(&Sha256::digest(json.to_string())[..8]);
        Self {
            request: hash(request_body(&case.turn, "")),
            expected: hash(serde_json::json!([case.group, case.expected])),
        }
    }
}
