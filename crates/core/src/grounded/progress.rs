//! What has been tried since the user last spoke, and how each call came out.

use serde_json::Value;

use crate::words::words;
use crate::{Call, Message};

/// A result in prose is a failure if one of these is among its first few words.
const FAILURE_WORDS: [&str; 7] = ["error", "failed", "failure", "exception", "traceback", "cannot", "denied"];
const OPENING_WORDS: usize = 4;

pub struct Progress<'a> {
    /// The calls of each step, with their results.
    steps: Vec<Vec<(&'a Call, &'a str)>>,
}

impl<'a> Progress<'a> {
    pub fn of(messages: &'a [Message]) -> Self {
        let since = messages.rsplit(|message| matches!(message, Message::User(_))).next().unwrap_or_default();
        let step = |at: usize| {
            let result = |call: &Call| {
                let answers =
                    |message: &&Message| matches!(message, Message::ToolResult { call_id, .. } if *call_id == call.id);
                since[at..].iter().find(answers).map_or("", Message::text)
            };
            since[at].calls().iter().map(|call| (call, result(call))).collect::<Vec<_>>()
        };
        Self { steps: (0..since.len()).map(step).filter(|step| !step.is_empty()).collect() }
    }

    pub fn calls(&self) -> impl DoubleEndedIterator<Item = (&'a Call, &'a str)> {
        self.steps.iter().flatten().copied()
    }

    pub fn has_just_failed(&self) -> bool {
        self.steps.last().is_some_and(|step| step.iter().any(|(_, result)| is_failure(result)))
    }

    /// The calls that failed, and whose tools have not been called since.
    pub fn unmended(&self) -> impl Iterator<Item = &'a Call> {
        let is_last_try = |call: &Call| {
            self.calls().rfind(|(other, _)| other.name == call.name).is_some_and(|(last, _)| std::ptr::eq(last, call))
        };
        self.calls().filter(move |(call, result)| is_failure(result) && is_last_try(call)).map(|(call, _)| call)
    }

    /// The latest failed call whose cause a later step may have removed.
    pub fn owed(&self) -> Option<&'a Call> {
        self.unmended().last().filter(|_| !self.has_just_failed())
    }

    /// A call may come again once something else has happened, but not once it has twice given the same result.
    pub fn would_circle(&self, is_same: impl Fn(&Call) -> bool) -> bool {
        let results: Vec<&str> = self.calls().filter(|(call, _)| is_same(call)).map(|(_, result)| result).collect();
        let is_stuck = match results[..] {
            [_, _, _, _, ..] => true,
            [.., before, last] => before == last || !is_failure(last),
            _ => false,
        };
        is_stuck || self.steps.last().is_some_and(|step| step.iter().any(|(call, _)| is_same(call)))
    }
}

pub fn is_failure(result: &str) -> bool {
    let opens_badly = |text: &str| {
        let opening = words(&text[..text.floor_char_boundary(80)]);
        opening.iter().take(OPENING_WORDS).any(|word| FAILURE_WORDS.contains(&word.as_str()))
    };
    match serde_json::from_str(result) {
        Ok(Value::Object(fields)) => fields.iter().any(|(key, value)| match (key.to_lowercase().as_str(), value) {
            ("error" | "errors" | "iserror" | "is_error", value) => {
                !(value.is_null()
                    || *value == false
                    || *value == ""
                    || *value == 0
                    || value.as_array().is_some_and(Vec::is_empty))
            }
            ("ok" | "success", value) => *value == false,
            ("status", Value::String(status)) => opens_badly(status),
            _ => false,
        }),
        Ok(Value::Array(_)) => false,
        _ => opens_badly(result) && !result.trim_start().to_lowercase().starts_with("no "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_are_told_from_results_that_mention_errors() {
        for failure in [
            r#"{"error": "locked"}"#,
            r#"{"ok": false}"#,
            r#"{"status": "Failed"}"#,
            "ValueError: x",
            "cp: cannot stat 'a'",
        ] {
            assert!(is_failure(failure), "{failure}");
        }
        for fine in [
            r#"{"error": null}"#,
            r#"{"errors": []}"#,
            r#"["error.log"]"#,
            "No error found",
            "The log has 3 lines with an error",
            "",
        ] {
            assert!(!is_failure(fine), "{fine}");
        }
    }
}
