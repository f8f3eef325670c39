//! A due call under the rules of BFCL's checker for Python. Its oddities are kept, so that scores compare with the
//! leaderboard's; `bench/test_agreement.py` holds the two together.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::calls::{Arguments, describe_due};
use super::values::{self, items};
use super::{Failure, Kind, Verdict};

#[derive(Clone, Debug, Serialize)]
pub struct GoldCall {
    pub name: String,
    /// The function's schema, with BFCL's own names for types.
    pub parameters: Value,
    /// The acceptable values of each argument. An empty string among them means that it may be left out.
    pub answers: Arguments,
}

impl GoldCall {
    pub(super) fn judge(&self, given: &Arguments) -> Verdict {
        let required = items(&self.parameters["required"]).iter().filter_map(Value::as_str);
        let due = self.answers.iter().filter(|(_, answers)| !is_optional(answers)).map(|(name, _)| name.as_str());
        if let Some(absent) = required.chain(due).find(|name| !given.contains_key(*name)) {
            return Err(Failure::missing(absent));
        }
        given.iter().try_for_each(|(name, value)| self.judge_argument(name, value))
    }

    pub(super) fn accepts(&self, name: &str, value: Option<&Value>) -> bool {
        value.map_or_else(
            || self.answers.get(name).is_none_or(is_optional),
            |value| self.judge_argument(name, value).is_ok(),
        )
    }

    fn judge_argument(&self, name: &str, value: &Value) -> Verdict {
        let (Some(schema), Some(answers)) = (self.parameters["properties"].get(name), self.answers.get(name)) else {
            return Err(Failure::invented(name, value));
        };
        let declared = Type::declared(schema);
        let element = (declared == Type::List).then(|| Type::declared(&schema["items"]));
        let widened = value.as_f64().filter(|_| declared == Type::Float).map(Value::from);
        let given = widened.as_ref().unwrap_or(value);
        if !has_type(given, declared, element, items(answers)) {
            return Err(Kind::WrongArgument.because(format!("{name} is {value}, which has the wrong type")));
        }
        if is_answer(given, declared, element, items(answers)) {
            Ok(())
        } else if is_optional(answers) {
            Err(Failure::invented(name, value))
        } else {
            Err(Failure::wrong(name, value))
        }
    }
}

impl fmt::Display for GoldCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe_due(&self.name, &self.answers, &"".into()))
    }
}

/// Python's types, in which 1, 1.0 and `True` all differ.
#[derive(Clone, Copy, PartialEq)]
enum Type {
    None,
    Bool,
    Int,
    Float,
    Str,
    List,
    Dict,
}

impl Type {
    fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::None,
            Value::Bool(_) => Self::Bool,
            Value::Number(number) if number.is_f64() => Self::Float,
            Value::Number(_) => Self::Int,
            Value::String(_) => Self::Str,
            Value::Array(_) => Self::List,
            Value::Object(_) => Self::Dict,
        }
    }

    fn declared(schema: &Value) -> Self {
        match schema["type"].as_str() {
            Some("boolean") => Self::Bool,
            Some("integer") => Self::Int,
            Some("float") => Self::Float,
            Some("array" | "tuple") => Self::List,
            Some("dict") => Self::Dict,
            _ => Self::Str,
        }
    }

    /// The type of the first real answer. It differs from the declared one where the answer names a variable.
    fn answered(answers: &[Value]) -> Option<Self> {
        answers.iter().find(|answer| *answer != "").map(Self::of)
    }
}

fn is_optional(answers: &Value) -> bool {
    items(answers).iter().any(|answer| answer == "")
}

/// A value may have the declared type or the answer's. A list's items are checked one level deep.
fn has_type(value: &Value, declared: Type, element: Option<Type>, answers: &[Value]) -> bool {
    if Type::of(value) != declared {
        return Some(Type::of(value)) == Type::answered(answers);
    }
    element.is_none_or(|element| {
        answers.iter().any(|answer| match answer {
            Value::Array(answer) => items(value).iter().all(|item| has_type(item, element, None, answer)),
            _ => true,
        })
    })
}

fn is_answer(value: &Value, declared: Type, element: Option<Type>, answers: &[Value]) -> bool {
    let is_variable = Type::answered(answers).is_some_and(|answered| answered != declared);
    let same_items = |answer: &Value, same: fn(&Value, &Value) -> bool| {
        // Python walks the empty string as it does an empty list, so `[]` passes for "left out".
        (answer.is_array() || answer == "")
            && items(value).len() == items(answer).len()
            && items(value).iter().zip(items(answer)).all(|(item, answer)| same(item, answer))
    };
    answers.iter().any(|answer| match (declared, element) {
        _ if is_variable => equal(value, answer),
        (Type::Dict, _) => same_dict(value, answer),
        (Type::List, Some(Type::Dict)) => same_items(answer, same_dict),
        (Type::List, _) => same_items(answer, alike),
        _ => alike(value, answer),
    })
}

/// An answer for a dict lists the acceptable values of each key.
fn same_dict(value: &Value, answer: &Value) -> bool {
    let (Value::Object(given), Value::Object(due)) = (value, answer) else { return false };
    given.iter().all(|(key, value)| items(&answer[key]).iter().any(|answer| alike(value, answer)))
        && due.iter().all(|(key, answers)| given.contains_key(key) || is_optional(answers))
}

/// Strings are compared without case, spaces and some punctuation, but not strings further inside a value.
fn alike(value: &Value, answer: &Value) -> bool {
    let plain =
        |text: &str| text.replace([' ', ',', '.', '/', '-', '_', '*', '^'], "").to_lowercase().replace('\'', "\"");
    match (value, answer) {
        (Value::String(value), Value::String(answer)) => plain(value) == plain(answer),
        _ => equal(value, answer),
    }
}

/// Python's `==`, under which `True` is 1.
fn equal(a: &Value, b: &Value) -> bool {
    values::equal_by(a, b, |a, b| match (a, b) {
        (Value::Bool(flag), Value::Number(number)) | (Value::Number(number), Value::Bool(flag)) => {
            number.as_f64() == Some(f64::from(*flag))
        }
        _ => values::equal(a, b),
    })
}
