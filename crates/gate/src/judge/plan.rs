//! A planner's reply: JSON with an intent, a payload and the words to speak.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::values::{contains_ignoring_case, text};
use super::{Failure, Kind, Verdict};

#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    pub intent: String,
    /// The action that is due, if the case names one.
    pub name: Option<String>,
    /// Each argument must contain one of its parts.
    pub arguments: BTreeMap<String, Vec<String>>,
    pub mentions: Option<String>,
}

impl Plan {
    pub(super) fn judge(&self, reply: &str, strict: bool) -> Verdict {
        let plan: Value = serde_json::from_str(reply).unwrap_or_default();
        let intent = plan["intent"].as_str().ok_or_else(|| Kind::Malformed.because("no JSON with an intent"))?;
        if intent != self.intent {
            return Err(Kind::WrongDecision.because(format!("the intent is {intent}")));
        }
        let said = match intent {
            "action" => return self.judge_action(&plan["payload"]),
            "clarify" => plan.get("spokenText").ok_or_else(|| Kind::Malformed.because("no spokenText"))?,
            _ => &plan,
        };
        match &self.mentions {
            Some(part) if strict && !contains_ignoring_case(&text(said), part) => {
                Err(Kind::WrongWords.because(format!("the reply does not mention {part:?}")))
            }
            _ => Ok(()),
        }
    }

    fn judge_action(&self, payload: &Value) -> Verdict {
        if self.name.as_ref().is_some_and(|name| payload["name"] != *name) {
            return Err(Kind::WrongTool.because(format!("the action is {}", payload["name"])));
        }
        for (argument, parts) in &self.arguments {
            let value = payload["args"].get(argument).ok_or_else(|| Failure::missing(argument))?;
            if !parts.iter().any(|part| contains_ignoring_case(&text(value), part)) {
                return Err(Failure::wrong(argument, value));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.intent)?;
        if let Some(name) = &self.name {
            write!(f, " {name}")?;
        }
        for (argument, parts) in &self.arguments {
            write!(f, ", {argument} containing one of {parts:?}")?;
        }
        self.mentions.iter().try_for_each(|part| write!(f, " (if strict, mentioning {part:?})"))
    }
}
