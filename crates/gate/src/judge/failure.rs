use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Why a case failed: the first fault found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: Kind,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    NoCall,
    UnwantedCall,
    WrongTool,
    WrongCount,
    WrongArgument,
    InventedArgument,
    MissingArgument,
    WrongDecision,
    WrongWords,
    /// A multi-turn task left its simulators in another state than the right calls do.
    WrongState,
    Malformed,
    CutShort,
    Overflow,
    Error,
}

impl Kind {
    pub fn label(self) -> &'static str {
        match self {
            Self::NoCall => "no call",
            Self::UnwantedCall => "unwanted call",
            Self::WrongTool => "wrong tool",
            Self::WrongCount => "wrong count",
            Self::WrongArgument => "wrong argument",
            Self::InventedArgument => "invented argument",
            Self::MissingArgument => "missing argument",
            Self::WrongDecision => "wrong decision",
            Self::WrongWords => "wrong words",
            Self::WrongState => "wrong state",
            Self::Malformed => "malformed",
            Self::CutShort => "cut short",
            Self::Overflow => "overflow",
            Self::Error => "error",
        }
    }

    pub(crate) fn because(self, detail: impl Into<String>) -> Failure {
        Failure { kind: self, detail: detail.into() }
    }
}

impl Failure {
    pub(super) fn missing(argument: &str) -> Self {
        Kind::MissingArgument.because(format!("{argument} is left out"))
    }

    pub(super) fn invented(argument: &str, value: &Value) -> Self {
        Kind::InventedArgument.because(format!("nobody asked for {argument}={value}"))
    }

    pub(super) fn wrong(argument: &str, value: &Value) -> Self {
        Kind::WrongArgument.because(format!("{argument} is {value}"))
    }
}
