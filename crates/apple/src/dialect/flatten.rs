//! Reduces one schema node to a single type or a list of branches: no reference, no `allOf`, no null.

use serde_json::{Map, Value, json};

pub type Node = Map<String, Value>;

/// Deeper than this, a value is carried as free-form.
const MOST_OPEN: usize = 32;

pub struct Flat {
    pub node: Node,
    pub branches: Option<Vec<Value>>,
    pub is_nullable: bool,
}

impl Flat {
    pub fn free_form(original: &Value) -> Self {
        let node = original.get("description").map(|text| ("description".into(), text.clone())).into_iter().collect();
        Self { node, branches: None, is_nullable: false }
    }
}

/// Nothing, if the node leads back to a reference in `open`. Those that it follows are added there.
pub fn flatten(root: &Value, original: &Value, open: &mut Vec<String>) -> Option<Flat> {
    let mut node = merged(root, original, open)?;
    if let Some(only) = node.shift_remove("const") {
        node.insert("enum".into(), json!([only]));
    }
    let combined = ["anyOf", "oneOf"].into_iter().find_map(|key| node.shift_remove(key));
    let mut kinds = kinds(&node);
    let is_null = |branch: &Value| branch["type"] == "null" || branch["enum"] == json!([null]);
    let mut branches = match combined {
        Some(Value::Array(branches)) if !node.contains_key("properties") => branches,
        combined => {
            // Beside properties, the branches' own become optional. Validation keeps their rules.
            for branch in combined.iter().filter_map(Value::as_array).flatten() {
                let more =
                    merged(root, branch, &mut open.clone()).and_then(|mut branch| branch.shift_remove("properties"));
                if let (Some(Value::Object(own)), Some(Value::Object(more))) = (node.get_mut("properties"), more) {
                    more.into_iter().for_each(|(key, value)| _ = own.entry(key).or_insert(value));
                }
            }
            let is_nullable = kinds.extract_if(.., |kind| kind == "null").count() > 0;
            let of_kind = |kind: &String| {
                let mut branch = node.clone();
                branch.insert("type".into(), kind.as_str().into());
                branch
            };
            return Some(match &kinds[..] {
                [only] => Flat { node: of_kind(only), branches: None, is_nullable },
                _ => {
                    let branch = |kind| {
                        Value::Object(of_kind(kind).into_iter().filter(|(key, _)| key != "description").collect())
                    };
                    Flat { branches: Some(kinds.iter().map(branch).collect()), node, is_nullable }
                }
            });
        }
    };
    let is_nullable = branches.extract_if(.., |branch| is_null(branch)).count() > 0;
    for branch in branches.iter_mut().filter_map(Value::as_object_mut).filter(|branch| !branch.contains_key("$ref")) {
        node.get("type").map(|kind| branch.entry("type").or_insert(kind.clone()));
    }
    Some(Flat { node, branches: Some(branches), is_nullable })
}

fn merged(root: &Value, original: &Value, open: &mut Vec<String>) -> Option<Node> {
    let mut node = original.as_object().cloned().unwrap_or_default();
    let mut parts = node.shift_remove("allOf").and_then(|parts| parts.as_array().cloned()).unwrap_or_default();
    if let Some(Value::String(reference)) = node.shift_remove("$ref") {
        if open.contains(&reference) || open.len() > MOST_OPEN {
            return None;
        }
        parts.push(groundfloor_core::schema_at(root, &reference)?.clone());
        open.push(reference);
    }
    for (key, value) in
        parts.iter().map(|part| merged(root, part, open)).collect::<Option<Vec<_>>>()?.into_iter().flatten()
    {
        match (key.as_str(), node.get_mut(&key), value) {
            ("properties", Some(Value::Object(own)), Value::Object(more)) => {
                for (key, value) in more {
                    let both = own.get(&key).map(|first| json!({"allOf": [first, value]}));
                    own.insert(key, both.unwrap_or(value));
                }
            }
            ("required", Some(Value::Array(own)), Value::Array(more)) => own.extend(more),
            (_, None, value) => _ = node.insert(key, value),
            _ => {}
        }
    }
    Some(node)
}

/// The types that the node states, or else those that its other keywords imply.
fn kinds(node: &Node) -> Vec<String> {
    let kind_of = |value: &Value| match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let mut kinds: Vec<&str> = match (node.get("type"), node.get("enum")) {
        (Some(Value::String(kind)), _) => vec![kind],
        (Some(Value::Array(kinds)), _) => kinds.iter().filter_map(Value::as_str).collect(),
        (_, Some(Value::Array(values))) => values.iter().map(kind_of).collect(),
        _ => [("properties", "object"), ("items", "array")]
            .into_iter()
            .filter(|(key, _)| node.contains_key(*key))
            .map(|(_, kind)| kind)
            .collect(),
    };
    kinds.sort_unstable();
    kinds.dedup();
    kinds.into_iter().map(String::from).collect()
}
