//! How a model spells a call.

use groundfloor_core::Call;
use groundfloor_core::json::spaced;
use serde_json::Value;

/// A call reads `{open}name{middle}arguments{close}`, and calls are joined by a line break.
#[derive(Clone, Debug, PartialEq)]
pub struct CallSyntax {
    pub open: String,
    pub middle: String,
    pub close: String,
}

impl CallSyntax {
    /// The commonest spelling, for templates that show none of their own.
    pub fn hermes() -> Self {
        Self {
            open: "<tool_call>\n{\"name\": \"".into(),
            middle: "\", \"arguments\": ".into(),
            close: "}\n</tool_call>".into(),
        }
    }

    /// Reads the spelling off a call whose name and arguments are known.
    pub fn of_sample(sample: &str, name: &str, arguments: &str) -> Option<Self> {
        let (open, rest) = sample.split_once(name)?;
        let (middle, close) = rest.split_once(arguments)?;
        (!open.trim().is_empty()).then(|| Self { open: open.into(), middle: middle.into(), close: close.into() })
    }

    pub fn write(&self, name: &str, arguments: &str) -> String {
        [&self.open, name, &self.middle, arguments, &self.close].concat()
    }

    /// The text that shows a call has begun.
    pub fn marker(&self) -> &str {
        self.open.trim_start().lines().next().unwrap_or(&self.open)
    }

    /// The well-formed calls in freely written text, however they are spaced.
    pub fn read(&self, text: &str) -> Vec<Call> {
        let read_one = |(start, _): (usize, &str)| {
            let rest = past(&text[start..], &self.open)?;
            let name_length = rest.find(|c: char| !c.is_alphanumeric() && !"_-.".contains(c))?;
            let (name, rest) = rest.split_at(name_length);
            let arguments =
                serde_json::Deserializer::from_str(past(rest, &self.middle)?).into_iter::<Value>().next()?;
            Some(Call::new(name, spaced(&arguments.ok()?)))
        };
        text.match_indices(self.marker()).filter_map(read_one).collect()
    }
}

/// What follows `markup` at the start of `text`, ignoring whitespace in both.
fn past<'a>(text: &'a str, markup: &str) -> Option<&'a str> {
    markup.chars().filter(|c| !c.is_whitespace()).try_fold(text, |rest, c| rest.trim_start().strip_prefix(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_calls_however_they_are_spaced_and_skips_broken_ones() {
        let text = "Sure.<tool_call>{\"name\":\"a.b\",\"arguments\":{\"x\":[1,2]}}</tool_call>\n\
                    <tool_call>\n{\"name\": \"c\", \"arguments\": {}}\n</tool_call><tool_call>{\"name\": \"d\", \"arguments\": {\"x";
        let calls: Vec<_> =
            CallSyntax::hermes().read(text).into_iter().map(|call| (call.name, call.arguments)).collect();
        assert_eq!(calls, [("a.b".into(), "{\"x\": [1, 2]}".into()), ("c".into(), "{}".into())]);
    }
}
