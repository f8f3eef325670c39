//! Takes a call apart into its arguments, and says what the schema and the conversation say of each.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::{Map, Value, json};

use super::evidence::ValueSignals;
use super::history::{History, Speaker};
use super::source::{Source, identifying_pieces, leaves};
use crate::calendar::dates;
use crate::schema::{parts, required_keys, resolve};
use crate::words::{spoken, words};
use crate::{Generated, Question};

/// A value of more words than this was written for the user, not taken from them.
const COMPOSED_WORDS: usize = 4;

/// A shorter number turns up in any long text by chance.
const DISTINCT_DIGITS: usize = 5;

/// The least that a log-probability counts as.
pub const LEAST_LOGPROB: f32 = -8.0;

#[derive(Clone, Debug)]
pub struct Argument {
    /// The keys and positions that lead to it.
    pub path: Vec<String>,
    pub value: Value,
    /// Whether the call needs a value here. A strict schema marks an optional key by requiring it and allowing null.
    pub is_required: bool,
    /// The first sentence of its description.
    pub summary: String,
    pub speaker: Option<Speaker>,
    pub standing: Standing,
    /// Whether it holds a date that was not copied from this request or its results.
    pub has_worked_out_date: bool,
    pub signals: ValueSignals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The schema fixes it, or it says nothing that leaving it out would not.
    Fixed,
    /// It was plainly taken from the conversation.
    Quoted,
    /// It was composed, converted or invented, and only the model can say which.
    Doubtful,
    /// It is an id, a path or an address that nobody gave.
    Guessed,
}

impl Argument {
    pub fn key(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    /// The head that says whether the conversation gave it or asked for it.
    pub fn question(&self) -> Question {
        match (self.is_required, self.value == true) {
            (true, _) => Question::Given,
            (false, true) => Question::Switch,
            (false, false) => Question::Wanted,
        }
    }

    /// Whether it names a thing that a tool could look for, rather than a choice that only the user can make.
    pub fn is_reference(&self) -> bool {
        let noun = words(self.key()).pop().unwrap_or_default();
        self.standing == Standing::Guessed || ["id", "path"].contains(&noun.trim_end_matches('s'))
    }

    /// How a question to the user names it.
    pub fn label(&self) -> String {
        let (name, hint) = (spoken(self.key()), &self.summary);
        if hint.is_empty() || hint.len() > 60 || hint.eq_ignore_ascii_case(&name) {
            name
        } else {
            format!("{name} ({hint})")
        }
    }
}

/// An object, with its position if it is in a list.
type Placed<'a> = (Option<usize>, &'a Value);

/// One key of an object in a call.
#[derive(Clone, Copy)]
struct Field<'a> {
    key: &'a str,
    value: &'a Value,
    /// As its object lists it, which may be a reference.
    listed: &'a Value,
    schema: &'a Value,
    is_listed_as_required: bool,
    is_nullable: bool,
}

fn fields<'a>(root: &'a Value, node: &'a Value, object: &'a Value) -> Vec<Field<'a>> {
    let parts = parts(root, node, object);
    let required: HashSet<&str> = parts.iter().flat_map(|part| required_keys(part)).collect();
    let field = |(key, value): (&'a String, &'a Value)| {
        let listed = parts.iter().find_map(|part| part["properties"].get(key)).unwrap_or(&Value::Bool(true));
        let schema = resolve(root, listed);
        let kinds = schema["anyOf"].as_array().into_iter().flatten().chain([schema]).map(|branch| &branch["type"]);
        let is_nullable = kinds.flat_map(leaves).any(|kind| kind == "null");
        Field { key, value, listed, schema, is_listed_as_required: required.contains(key.as_str()), is_nullable }
    };
    object.as_object().into_iter().flatten().map(field).collect()
}

impl<'a> Field<'a> {
    fn is_required(&self) -> bool {
        self.is_listed_as_required && !self.is_nullable
    }

    /// The objects in it whose own keys are the arguments, and their schema.
    /// An optional value with required keys is one argument, since it can only be left out whole.
    fn objects(&self, root: &'a Value) -> Option<(Vec<Placed<'a>>, &'a Value)> {
        let (objects, schema) = match self.value {
            Value::Array(items) => (
                items.iter().enumerate().map(|(at, item)| (Some(at), item)).collect(),
                resolve(root, &self.schema["items"]),
            ),
            object => (vec![(None, object)], self.schema),
        };
        let are_filled = objects.iter().all(|(_, object)| object.is_object() && !leaves(object).is_empty());
        let is_separable = self.is_required() || (self.value.is_object() && schema.get("required").is_none());
        (!objects.is_empty() && are_filled && is_separable && schema["properties"].is_object())
            .then_some((objects, schema))
    }
}

fn joined(path: &[String], key: &str, position: Option<usize>) -> Vec<String> {
    path.iter().cloned().chain([key.to_owned()]).chain(position.map(|at| at.to_string())).collect()
}

/// Every argument in `values`, which is what the model wrote under `shape`.
pub fn list(history: &History, shape: &Value, values: &Value, written: &Generated) -> Vec<Argument> {
    let mut walk = Walk { history, root: shape, written, cursor: 0, found: Vec::new() };
    walk.object(shape, values, &[]);
    walk.found
}

/// A schema for the same keys as `values` has, less those at the `barred` paths.
pub fn schema_without(shape: &Value, values: &Value, barred: &[&[String]]) -> Value {
    fn narrow(root: &Value, node: &Value, object: &Value, path: &[String], barred: &[&[String]]) -> Value {
        let mut properties = Map::new();
        for field in fields(root, node, object) {
            let is_barred = barred.contains(&&joined(path, field.key, None)[..]);
            let schema = match field.objects(root) {
                _ if is_barred && field.is_listed_as_required => json!({"type": "null"}),
                _ if is_barred => continue,
                None => field.listed.clone(),
                Some((objects, schema)) => {
                    let each = objects
                        .iter()
                        .map(|&(at, object)| narrow(root, schema, object, &joined(path, field.key, at), barred));
                    let mut each: Vec<Value> = each.collect();
                    match field.value {
                        Value::Array(_) => {
                            json!({"type": "array", "prefixItems": each, "minItems": each.len(), "maxItems": each.len()})
                        }
                        _ => each.remove(0),
                    }
                }
            };
            properties.insert(field.key.into(), schema);
        }
        let keys: Vec<&String> = properties.keys().collect();
        json!({"type": "object", "properties": properties, "required": keys, "additionalProperties": false})
    }
    let mut schema = narrow(shape, shape, values, &[], barred);
    for key in ["$defs", "definitions"] {
        if let Some(definitions) = shape.get(key) {
            schema[key] = definitions.clone();
        }
    }
    schema
}

struct Walk<'a> {
    history: &'a History,
    root: &'a Value,
    written: &'a Generated,
    /// How far into the written text the walk has come.
    cursor: usize,
    found: Vec<Argument>,
}

impl Walk<'_> {
    fn object(&mut self, node: &Value, object: &Value, path: &[String]) {
        let text = &self.written.text;
        for field in fields(self.root, node, object) {
            let key_start = self.cursor;
            let quoted = format!("{}:", Value::from(field.key));
            self.cursor += text[self.cursor..].find(&quoted).map_or(0, |at| at + quoted.len());
            if let Some((objects, schema)) = field.objects(self.root) {
                for (at, object) in objects {
                    self.object(schema, object, &joined(path, field.key, at));
                }
                continue;
            }
            let value_start = self.cursor;
            let mut rest = serde_json::Deserializer::from_str(&text[value_start..]).into_iter::<Value>();
            self.cursor += rest.next().map_or(0, |_| rest.byte_offset());
            let mut argument = self.argument(&field, joined(path, field.key, None));
            argument.signals.key_logprob = self.logprob(key_start..value_start);
            argument.signals.value_logprob = self.logprob(value_start..self.cursor);
            self.found.push(argument);
        }
    }

    /// The log-probability of the tokens that end in `span`.
    fn logprob(&self, span: Range<usize>) -> f32 {
        let within = self.written.odds.iter().filter(|(end, _)| span.start < *end && *end <= span.end);
        within.map(|(_, logprob)| logprob).sum::<f32>().max(LEAST_LOGPROB)
    }

    fn argument(&self, field: &Field, path: Vec<String>) -> Argument {
        let (history, Field { key, value, schema, .. }) = (self.history, *field);
        let description = schema["description"].as_str().unwrap_or_default();
        let choices = schema["enum"].as_array().or(resolve(self.root, &schema["items"])["enum"].as_array());
        let (parts, speaker) = (leaves(value), history.speaker_of(value));
        let share =
            |of: &dyn Fn(&Value) -> f32| parts.iter().map(|part| of(part)).sum::<f32>() / parts.len().max(1) as f32;
        let described = Source::written(description);
        let signals = ValueSignals {
            is_exact: speaker.is_some(),
            overlap: share(&|part| match history.speaker_of(part) {
                Some(_) => 1.0,
                None => part.as_str().map_or(0.0, |text| history.overlap(text)),
            }),
            in_request: share(&|part| match history.request.holds(part) {
                true => 1.0,
                false => part.as_str().map_or(0.0, |text| history.request.overlap(text)),
            }),
            key_said: history.request.overlap(key),
            description_said: history.request.overlap(description),
            is_blank: parts.iter().all(|part| *part == ""),
            is_reused: !value.is_boolean()
                && self.found.iter().any(|other| other.value == *value && other.key() != key),
            is_stale: speaker >= Some(Speaker::EarlierUser),
            is_choice: choices.is_some() || value.is_boolean(),
            is_true: *value == true,
            is_false: *value == false,
            is_number: value.is_number(),
            is_composed: value.as_str().is_some_and(|text| text.contains(' ') && words(text).len() > COMPOSED_WORDS),
            is_example: speaker.is_none() && described.holds(value),
            ..ValueSignals::default()
        };

        let has_one_value = schema.get("const").is_some() || choices.is_some_and(|choices| choices.len() == 1);
        let is_default = match schema.get("default") {
            Some(default) => default == value && *value != "",
            None => (*value == false && !field.is_required()) || (value.is_null() && field.is_listed_as_required),
        };
        let mut pieces = parts.iter().filter_map(|part| part.as_str()).flat_map(identifying_pieces);
        let standing = if is_default || (has_one_value && field.is_required()) {
            Standing::Fixed
        } else if choices.is_none() && pieces.any(|piece| !history.was_given(piece)) {
            Standing::Guessed
        } else if speaker.is_some_and(|speaker| is_plainly_from(speaker, field, choices.is_some()))
            && !signals.is_reused
        {
            Standing::Quoted
        } else {
            Standing::Doubtful
        };
        let mut texts = parts.iter().filter_map(|part| part.as_str());
        let has_worked_out_date =
            texts.any(|text| dates(text).any(|(_, span)| !history.is_in_this_request(&text[span])));
        let (summary, is_required) = (crate::catalog::summary(description), field.is_required());
        Argument { path, value: value.clone(), is_required, summary, speaker, standing, has_worked_out_date, signals }
    }
}

/// Whether finding a value in what this speaker said shows that it was meant.
fn is_plainly_from(speaker: Speaker, field: &Field, is_choice: bool) -> bool {
    let is_of_this_request = speaker <= Speaker::Result;
    let is_distinct = |part: &&Value| match part {
        // Plain words such as "my city" may be quoted from the request and still be no value.
        Value::String(text) => {
            (is_choice && speaker == Speaker::User)
                || text.contains(|c: char| c.is_uppercase() || c.is_numeric() || c.is_ascii_punctuation())
        }
        number => is_of_this_request || number.to_string().len() >= DISTINCT_DIGITS,
    };
    // That a value was known does not show that an optional argument was wanted.
    (field.is_required() || speaker == Speaker::User) && leaves(field.value).iter().all(is_distinct)
}
