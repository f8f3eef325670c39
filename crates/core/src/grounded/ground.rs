//! Sorts a draft's arguments by what the conversation says of them: traced, empty, or in doubt.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

use super::trace::{Source, leaves};
use crate::schema::{parts, required_keys, resolve};
use crate::words::{spoken, words};
use crate::{Calibration, Evidence, Message, Question};

/// A value of more words than this was written for the user, not taken from them.
const COMPOSED_WORDS: usize = 4;

/// Each switch that is looked into costs a question.
const MOST_SWITCHES: usize = 2;

/// The least that a log-probability counts as.
const LEAST_ODDS: f32 = -8.0;

#[derive(Clone, Debug)]
pub struct Argument {
    /// The keys that lead to it.
    pub path: Vec<String>,
    pub value: Value,
    pub required: bool,
    /// The first sentence of its description.
    pub summary: String,
    pub standing: Standing,
    pub evidence: Evidence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Plainly taken from the conversation, or fixed by the schema.
    Traced,
    /// Optional, and says nothing that leaving it out would not.
    Idle,
    Doubtful,
    /// An optional switch that the model left off, though the user may have asked for it in other words.
    Unwritten,
}

pub struct Grounds {
    pub conversation: Source,
    pub request: Source,
}

/// Arguments as the model wrote them, with where each freely drawn token ends and its log-probability.
pub struct Written<'a> {
    pub text: &'a str,
    pub odds: &'a [(usize, f32)],
}

impl Grounds {
    pub fn new(messages: &[Message]) -> Self {
        Self {
            conversation: Source::of_conversation(messages),
            request: Source::new(Message::last_request(messages).into()),
        }
    }

    /// Every argument in `values`. One that is an object with listed keys stands for its own fields.
    pub fn arguments(&self, shape: &Value, values: &Value, written: &Written) -> Vec<Argument> {
        let mut found = Vec::new();
        let mut walk = Walk { grounds: self, root: shape, written, cursor: 0, found: &mut found };
        walk.fields(shape, values, &[]);
        found
    }

    /// The switches that `values` leaves off, as if they were on. Those that the request speaks of most come first.
    pub fn switches(&self, shape: &Value, values: &Value) -> Vec<Argument> {
        let walk = Walk {
            grounds: self,
            root: shape,
            written: &Written { text: "", odds: &[] },
            cursor: 0,
            found: &mut Vec::new(),
        };
        let is_off = |(key, schema): &(&String, &Value)| {
            schema["type"] == "boolean" && schema["default"] != true && values.get(key).is_none()
        };
        let switch = |(key, schema): (&String, &Value)| {
            let mut argument = walk.weigh(vec![key.clone()], &true.into(), schema, false, [0.0; 2]);
            argument.evidence.signals.insert("unwritten", 1.0);
            Argument { standing: Standing::Unwritten, ..argument }
        };
        let mut switches: Vec<Argument> =
            shape["properties"].as_object().into_iter().flatten().filter(is_off).map(switch).collect();
        let said =
            |argument: &Argument| argument.evidence.signal("key_said") + argument.evidence.signal("description_said");
        switches.sort_by(|a, b| said(b).total_cmp(&said(a)));
        switches.truncate(MOST_SWITCHES);
        switches
    }
}

struct Walk<'a> {
    grounds: &'a Grounds,
    root: &'a Value,
    written: &'a Written<'a>,
    /// How far into the written text the walk has come.
    cursor: usize,
    found: &'a mut Vec<Argument>,
}

impl Walk<'_> {
    fn fields(&mut self, parent: &Value, values: &Value, path: &[String]) {
        let parts = parts(self.root, parent, values);
        let required: HashSet<&str> = parts.iter().flat_map(|part| required_keys(part)).collect();
        for (key, value) in values.as_object().into_iter().flatten() {
            let path = [path, std::slice::from_ref(key)].concat();
            let listed = parts.iter().find_map(|part| part["properties"].get(key)).unwrap_or(&Value::Null);
            let (schema, required) = (resolve(self.root, listed), required.contains(key.as_str()));
            let key_start = self.cursor;
            let quoted = format!("{}:", Value::from(key.as_str()));
            self.cursor += self.written.text[self.cursor..].find(&quoted).map_or(0, |at| at + quoted.len());
            // An optional object with required fields stands or falls whole.
            if (required || schema.get("required").is_none())
                && !leaves(value).is_empty()
                && schema["properties"].is_object()
            {
                self.fields(schema, value, &path);
                continue;
            }
            let value_start = self.cursor;
            let mut rest = serde_json::Deserializer::from_str(&self.written.text[value_start..]).into_iter::<Value>();
            self.cursor += rest.next().map_or(0, |_| rest.byte_offset());
            let odds = [key_start..value_start, value_start..self.cursor].map(|span| self.odds(span));
            let argument = self.weigh(path, value, schema, required, odds);
            self.found.push(argument);
        }
    }

    /// The log-probability of the tokens that end in `span`.
    fn odds(&self, span: Range<usize>) -> f32 {
        let within = self.written.odds.iter().filter(|(end, _)| span.start < *end && *end <= span.end);
        within.map(|(_, odds)| odds).sum::<f32>().max(LEAST_ODDS)
    }

    fn weigh(&self, path: Vec<String>, value: &Value, schema: &Value, required: bool, odds: [f32; 2]) -> Argument {
        let Grounds { conversation, request } = self.grounds;
        let key = path.last().map_or("", String::as_str);
        let description = schema["description"].as_str().unwrap_or_default();
        let (trace, in_request, key_said) = (conversation.trace(value), request.trace(value), request.overlap(key));
        let choices = schema["enum"].as_array().or(resolve(self.root, &schema["items"])["enum"].as_array());
        let parts = leaves(value);
        let is_blank = parts.iter().all(|part| *part == "");
        let is_default = *value == schema["default"];
        let reused = self.found.iter().any(|earlier| earlier.value == *value && !value.is_boolean());
        // Plain words such as "my city" may be quoted from the request and still be no value.
        let is_specific =
            |part: &&Value| part.as_str().is_none_or(|text| text.contains(|c: char| !c.is_lowercase() && c != ' '));
        let is_quoted = trace.exact && !reused && (choices.is_some() || parts.iter().all(is_specific));
        let is_fixed = schema.get("const").is_some() || choices.is_some_and(|choices| choices.len() == 1);
        let standing = match required {
            // A strict schema marks an optional argument by requiring it and allowing null.
            true if is_quoted || is_fixed || is_default || value.is_null() => Standing::Traced,
            false if is_quoted && in_request.exact => Standing::Traced,
            false if (is_blank || is_default) && key_said == 0.0 && in_request.overlap == 0.0 => Standing::Idle,
            _ => Standing::Doubtful,
        };
        let flags = [
            ("exact", trace.exact),
            ("blank", is_blank),
            ("default", is_default),
            ("reused", reused),
            ("choice", choices.is_some() || value.is_boolean()),
            ("true", *value == true),
            ("false", *value == false),
            ("number", value.is_number()),
            ("composed", value.as_str().is_some_and(|text| text.contains(' ') && words(text).len() > COMPOSED_WORDS)),
            ("example", !trace.exact && Source::new(description.into()).trace(value).exact),
        ];
        let amounts = [
            ("overlap", trace.overlap),
            ("in_request", in_request.overlap),
            ("key_said", key_said),
            ("description_said", request.overlap(description)),
            ("key_odds", odds[0]),
            ("value_odds", odds[1]),
        ];
        let evidence = Evidence::of(flags.map(|(name, flag)| (name, f32::from(flag))).into_iter().chain(amounts));
        Argument {
            summary: crate::catalog::summary(description),
            path,
            value: value.clone(),
            required,
            standing,
            evidence,
        }
    }
}

impl Argument {
    pub fn is_in_doubt(&self) -> bool {
        matches!(self.standing, Standing::Doubtful | Standing::Unwritten)
    }

    /// The chance that the conversation gave it or asked for it.
    pub(super) fn chance(&self, calibration: &Calibration) -> f32 {
        match self.standing {
            Standing::Traced => 1.0,
            Standing::Idle => 0.0,
            Standing::Doubtful | Standing::Unwritten => calibration.chance(self.question(), &self.evidence),
        }
    }

    pub fn question(&self) -> Question {
        match self.required {
            true => Question::Given,
            false if self.value == true => Question::Switch,
            false => Question::Wanted,
        }
    }

    /// How a question to the user names it.
    pub(super) fn label(&self) -> String {
        let (name, hint) = (spoken(self.path.last().map_or("", String::as_str)), &self.summary);
        if hint.is_empty() || hint.len() > 60 || hint.eq_ignore_ascii_case(&name) {
            name
        } else {
            format!("{name} ({hint})")
        }
    }
}

/// Takes the argument at `path` out of `values`.
pub fn remove(values: &mut Value, path: &[String]) {
    let Some((key, parents)) = path.split_last() else { return };
    if let Some(Value::Object(fields)) = parents.iter().try_fold(values, |node, key| node.get_mut(key)) {
        fields.shift_remove(key);
    }
}
