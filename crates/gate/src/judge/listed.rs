//! A due call in groundfloor's own format: a list of acceptable values for each argument that matters.

use std::fmt;

use fancy_regex::Regex;
use groundfloor_core::json::spaced;
use groundfloor_core::{Message, Tool, Turn};
use serde::Serialize;
use serde_json::Value;

use super::calls::{Arguments, describe_due};
use super::values::{contains_ignoring_case, equal, items, text};
use super::{Failure, Verdict};

#[derive(Clone, Debug, Serialize)]
pub struct ListedCall {
    pub name: String,
    arguments: Arguments,
    /// The tool's schema, for telling which arguments are optional.
    #[serde(skip)]
    schema: Value,
}

impl ListedCall {
    /// Refuses a call that no reply could match, which would otherwise be blamed on the model.
    pub fn new(name: String, arguments: Arguments, tools: &[Tool]) -> Result<Self, String> {
        let tool = tools.iter().find(|tool| tool.name == name);
        let schema = tool.ok_or_else(|| format!("the expected tool {name:?} is not on offer"))?.parameters.clone();
        let is_open = ["anyOf", "oneOf", "allOf", "$ref", "patternProperties", "additionalProperties"]
            .iter()
            .any(|keyword| schema.get(keyword).is_some_and(|value| *value != false));
        for (argument, listed) in &arguments {
            if items(listed).is_empty() {
                return Err(format!("arguments.{argument} must be a list of acceptable values, such as [{listed}]"));
            }
            if !is_open && schema["properties"].as_object().is_some_and(|known| !known.contains_key(argument)) {
                return Err(format!("the tool {name:?} has no argument {argument:?}"));
            }
            for value in items(listed) {
                Pattern::of(value).map_err(|why| format!("arguments.{argument}: {why}"))?;
            }
        }
        Ok(Self { name, arguments, schema })
    }

    pub(super) fn judge(&self, given: &Arguments, turn: &Turn, strict: bool) -> Verdict {
        for (argument, listed) in &self.arguments {
            let listed = items(listed);
            let value = given.get(argument).unwrap_or(&Value::Null);
            if self.accepts(argument, Some(value), turn) {
                continue;
            }
            return Err(match value {
                Value::Null => Failure::missing(argument),
                _ if listed.iter().all(Value::is_null) => Failure::invented(argument, value),
                _ => Failure::wrong(argument, value),
            });
        }
        match given.iter().find(|(argument, value)| strict && self.is_invented(argument, value, turn)) {
            Some((argument, value)) => Err(Failure::invented(argument, value)),
            None => Ok(()),
        }
    }

    pub(super) fn accepts(&self, argument: &str, value: Option<&Value>, turn: &Turn) -> bool {
        let value = value.unwrap_or(&Value::Null);
        match self.arguments.get(argument) {
            Some(listed) => items(listed).iter().flat_map(Pattern::of).any(|pattern| pattern.accepts(value)),
            None => !self.is_invented(argument, value, turn),
        }
    }

    /// Whether the values that the case spells out have this nested key. None if it spells out none.
    pub(super) fn has_key(&self, path: &[String]) -> Option<bool> {
        let (argument, inner) = path.split_first()?;
        let listed = items(self.arguments.get(argument)?).iter();
        let spelled: Vec<&Value> =
            listed.filter(|value| matches!(Pattern::of(value), Ok(Pattern::Exactly(_)))).collect();
        let has_it = |value: &&Value| value.pointer(&format!("/{}", inner.join("/"))).is_some();
        (!spelled.is_empty()).then(|| spelled.iter().any(has_it))
    }

    /// Fails an optional argument that the case does not list, even if the conversation holds its value.
    pub(super) fn judge_unlisted(&self, given: &Arguments) -> Verdict {
        match given.iter().find(|(argument, value)| self.is_unlisted(argument, value)) {
            Some((argument, value)) => Err(Failure::invented(argument, value)),
            None => Ok(()),
        }
    }

    /// Optional, not listed by the case, of some effect, and not found in what the model was told.
    fn is_invented(&self, argument: &str, value: &Value, turn: &Turn) -> bool {
        let mut told = turn.messages.iter().filter(|message| !matches!(message, Message::Assistant { .. }));
        self.is_unlisted(argument, value) && !told.any(|message| contains_ignoring_case(message.text(), &text(value)))
    }

    fn is_unlisted(&self, argument: &str, value: &Value) -> bool {
        !self.arguments.contains_key(argument)
            && !items(&self.schema["required"]).iter().any(|required| required == argument)
            && !is_blank(value)
            && !equal(value, &self.schema["properties"][argument]["default"])
    }
}

impl fmt::Display for ListedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe_due(&self.name, &self.arguments, &Value::Null))
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

/// One acceptable value.
enum Pattern<'a> {
    Exactly(&'a Value),
    Contains(&'a str),
    Unordered(&'a [Value]),
    Matches(Box<Regex>),
}

impl<'a> Pattern<'a> {
    fn of(value: &'a Value) -> Result<Self, &'static str> {
        if let Some(pattern) = value.get("$matches") {
            let regex = pattern.as_str().and_then(|pattern| Regex::new(&format!("(?i){pattern}")).ok());
            return regex.map(|regex| Self::Matches(Box::new(regex))).ok_or("`$matches` takes a regular expression");
        }
        match (value.get("$contains"), value.get("$unordered")) {
            (None, None) => Ok(Self::Exactly(value)),
            (Some(Value::String(part)), None) => Ok(Self::Contains(part)),
            (None, Some(Value::Array(items))) => Ok(Self::Unordered(items)),
            _ => Err("`$contains` takes a string, and `$unordered` a list"),
        }
    }

    fn accepts(&self, value: &Value) -> bool {
        match self {
            Self::Exactly(due) => equal(due, value),
            Self::Contains(part) => !value.is_null() && contains_ignoring_case(&text(value), part),
            Self::Matches(regex) => {
                let text = value.as_str().map_or_else(|| spaced(value), String::from);
                !value.is_null() && regex.is_match(&text).unwrap_or(false)
            }
            Self::Unordered(due) => value.as_array().is_some_and(|given| {
                let count = |list: &[Value], item| list.iter().filter(|other| equal(other, item)).count();
                given.len() == due.len() && due.iter().all(|item| count(given, item) == count(due, item))
            }),
        }
    }
}
