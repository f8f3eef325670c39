//! Tool names, call ids and schemas as every upstream API will take them.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use groundfloor_core::{Reply, Turn};
use serde_json::{Value, json};

const LONGEST_NAME: usize = 64;
const ID_LENGTH: usize = 9;
const ID_LETTERS: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// Nine letters and digits that depend on nothing but `seed`.
fn scrambled(seed: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    let digits = std::iter::successors(Some(hasher.finish()), |rest| Some(rest / 62));
    digits.take(ID_LENGTH).map(|rest| char::from(ID_LETTERS[(rest % 62) as usize])).collect()
}

fn alias(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    if name.len() <= LONGEST_NAME && name.chars().all(is_plain) {
        return name.into();
    }
    let plain = name.chars().map(|c| if is_plain(c) { c } else { '_' }).take(LONGEST_NAME - ID_LENGTH - 1);
    format!("{}_{}", plain.collect::<String>(), scrambled(name))
}

pub(crate) fn rename(name: Option<&mut Value>) {
    if let Some(Value::String(name)) = name {
        *name = alias(name);
    }
}

/// Gives a reply's calls the names that the client knows, and holds them to the number that it allows.
pub fn restore_calls(turn: &Turn, reply: &mut Reply) {
    reply.calls.truncate(if turn.parallel_calls { usize::MAX } else { 1 });
    for call in &mut reply.calls {
        if let Some(tool) = turn.tools.iter().find(|tool| tool.name != call.name && alias(&tool.name) == call.name) {
            call.name.clone_from(&tool.name);
        }
    }
}

/// Rewrites the ids of one conversation, in order. An id is the same in every later request, so caches stay warm.
#[derive(Default)]
pub(crate) struct Ids(HashMap<String, Uses>);

/// Some clients give every call one id, so each use of it counts as another, and results are paired in order.
#[derive(Default)]
struct Uses {
    calls: usize,
    results: usize,
}

impl Ids {
    pub fn of_call(&mut self, id: Option<&mut Value>) {
        self.rewrite(id, |uses| {
            uses.calls += 1;
            uses.calls
        });
    }

    pub fn of_result(&mut self, id: Option<&mut Value>) {
        self.rewrite(id, |uses| {
            uses.results = uses.calls.min(uses.results + 1);
            uses.results
        });
    }

    fn rewrite(&mut self, id: Option<&mut Value>, count: fn(&mut Uses) -> usize) {
        let Some(Value::String(id)) = id else { return };
        let uses = count(self.0.entry(id.clone()).or_default());
        if uses > 1 || id.len() != ID_LENGTH || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            *id = scrambled((&*id, uses));
        }
    }
}

/// Makes a schema an object with no combiner at its top. What that loosens is still checked in the reply.
pub(crate) fn plain_root(schema: Option<&mut Value>) {
    let Some(Value::Object(root)) = schema else { return };
    root.insert("type".into(), "object".into());
    for combiner in ["allOf", "anyOf", "oneOf"] {
        let Some(parts) = root.shift_remove(combiner) else { continue };
        let listed = parts.as_array().into_iter().flatten().filter_map(|part| part["properties"].as_object()).flatten();
        if let Value::Object(properties) = root.entry("properties").or_insert(json!({})) {
            listed.for_each(|(key, property)| _ = properties.entry(key).or_insert_with(|| property.clone()));
        }
        let description = root.get("description").and_then(Value::as_str).unwrap_or_default();
        let description = format!("{description} The arguments must also meet {}", json!({combiner: parts}));
        root.insert("description".into(), description.trim_start().into());
    }
}

/// The entries of the array under `key`, if there is one.
pub(crate) fn entries<'a>(holder: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    holder.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
}

/// Refuses an attachment that only its own API can carry.
pub(crate) fn check_attachments(turn: &Turn) -> Result<(), groundfloor_core::Error> {
    let stranded = turn.attachments.iter().find(|attachment| attachment.url.is_empty());
    stranded.map_or(Ok(()), |attachment| Err(groundfloor_core::Error::Unreadable { param: attachment.param.clone() }))
}
