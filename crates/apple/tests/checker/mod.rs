//! The rules of Apple's decoder, written apart from the translation that must meet them.

use std::collections::HashSet;

use serde_json::Value;

pub fn check(schema: &Value) -> Result<(), String> {
    if schema["type"] != "object" || schema.to_string().contains(r#""type":"null""#) {
        return Err("the root must be an object, and no type may be null".into());
    }
    check_node(schema, &mut HashSet::new())
}

fn check_node(node: &Value, titles: &mut HashSet<String>) -> Result<(), String> {
    let (needed, optional): (&[&str], &[&str]) = match node["type"].as_str() {
        Some("object") => (&["type", "title", "properties", "required", "additionalProperties", "x-order"], &[]),
        Some("array") => (&["type", "items"], &["minItems", "maxItems"]),
        Some("string") => (&["type"], &["enum"]),
        Some("integer" | "number" | "boolean") => (&["type"], &[]),
        _ => (&["title", "anyOf"], &[]),
    };
    let keys: Vec<&str> = node.as_object().ok_or("a node must be an object")?.keys().map(String::as_str).collect();
    let strings = |key: &str| node[key].as_array().into_iter().flatten().map(Value::as_str).collect::<Option<Vec<_>>>();
    let properties: Vec<(&String, &Value)> = node["properties"].as_object().into_iter().flatten().collect();
    let names: Vec<&str> = properties.iter().map(|(name, _)| name.as_str()).collect();
    let is_sound = needed.iter().all(|key| keys.contains(key))
        && keys.iter().all(|key| needed.contains(key) || optional.contains(key) || *key == "description")
        && node.get("title").is_none_or(|title| title.as_str().is_some_and(|title| titles.insert(title.into())))
        && node.get("additionalProperties").is_none_or(|more| more == false)
        && node.get("enum").is_none_or(|_| strings("enum").is_some_and(|choices| !choices.is_empty()))
        && node.get("anyOf").is_none_or(|branches| branches.as_array().is_some_and(|branches| branches.len() > 1))
        && strings("x-order") == Some(names.clone())
        && strings("required").is_some_and(|required| required.iter().all(|name| names.contains(name)));
    if !is_sound {
        return Err(format!("not in the dialect: {node}"));
    }
    let children = properties
        .iter()
        .map(|(_, child)| *child)
        .chain(node.get("items"))
        .chain(node["anyOf"].as_array().into_iter().flatten());
    children.into_iter().try_for_each(|child| check_node(child, titles))
}
