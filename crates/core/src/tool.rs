//! A tool that a client offers, and what calling it does to the world.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// The client's JSON Schema, untouched and in its own key order.
    pub parameters: Value,
    /// The client wants an error, rather than a looser check, for a schema that cannot be enforced.
    pub strict: bool,
    /// If the client does not say, the model judges it from the description.
    pub effect: Option<Effect>,
    pub confirm: Confirm,
}

/// The worse a mistake would be, the surer the floor must be to call without asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Reads,
    Writes,
    Destroys,
}

/// When the floor puts a call to the user before making it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confirm {
    /// When it is not sure enough for the tool's effect, or the system prompt demands it.
    #[default]
    WhenNeeded,
    Always,
    /// The client asks the user itself.
    Never,
}

impl Tool {
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters, ..Self::default() }
    }
}

impl Effect {
    pub(crate) fn verb(self) -> &'static str {
        match self {
            Self::Reads => "only reads",
            Self::Writes => "writes",
            Self::Destroys => "is hard to undo",
        }
    }
}
