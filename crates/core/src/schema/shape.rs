//! Rewrites a schema for a model. No reference but the root's is inlined, so the result cannot swell.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::walk::{self, COMBINERS, DEFINITIONS, Node, each_node};

/// A larger upper bound swells the grammar, and validation catches the rare value that breaks it.
const LARGEST_COUNTED: u64 = 512;

const UNINFORMATIVE: [&str; 4] = ["$schema", "$comment", "title", "x-guidance"];

pub fn for_generation(mut schema: Value) -> Value {
    drop_unused_definitions(&mut schema);
    // An object that is only one part of a description must stay open to the other parts' keys.
    let mut merges = false;
    each_node(&mut schema, &mut |node, _| {
        let parts = COMBINERS.iter().chain(&["$ref", "properties"]).filter(|key| node.contains_key(**key)).count();
        merges |= parts > 1 || node.get("allOf").and_then(Value::as_array).is_some_and(|all| all.len() > 1);
    });
    each_node(&mut schema, &mut |node, _| {
        node.retain(|key, value| match key.as_str() {
            "maxLength" | "maxItems" | "maxProperties" => value.as_u64().is_some_and(|most| most <= LARGEST_COUNTED),
            key => !UNINFORMATIVE.contains(&key),
        });
        if !merges && lists_its_keys(node) {
            node.insert("additionalProperties".into(), false.into());
        }
        if node.contains_key("properties") {
            node.entry("type").or_insert("object".into());
        }
    });
    schema
}

/// Whether the object's own properties are all that a model should write.
fn lists_its_keys(node: &Node) -> bool {
    let Some(properties) = node.get("properties").and_then(Value::as_object) else { return false };
    let mut required = node.get("required").and_then(Value::as_array).into_iter().flatten();
    !properties.is_empty()
        && node.get("additionalProperties").is_none_or(|more| more == true)
        && !node.contains_key("patternProperties")
        && !node.contains_key("minProperties")
        && required.all(|key| key.as_str().is_some_and(|key| properties.contains_key(key)))
}

/// Arguments are an object, and its required keys come first: a model fills whatever it is shown first.
pub fn for_arguments(mut shape: Value) -> Result<Value, String> {
    // A recursive type is written as a reference to its own definition.
    if let Some(target) = super::resolve(&shape, &shape).as_object().filter(|_| shape.get("$ref").is_some()).cloned()
        && let Some(root) =
            shape.as_object_mut().filter(|root| !root.contains_key("properties") && !target.contains_key("$ref"))
    {
        root.shift_remove("$ref");
        root.extend(target.into_iter().filter(|(key, _)| !DEFINITIONS.contains(&key.as_str())));
        drop_unused_definitions(&mut shape);
    }
    let mut root = match shape {
        Value::Object(root) => root,
        Value::Bool(true) => Node::new(),
        _ => return Err("it allows no arguments object".into()),
    };
    let allows_object =
        |kind: &Value| kind == "object" || kind.as_array().is_some_and(|kinds| kinds.contains(&json!("object")));
    if root.insert("type".into(), "object".into()).is_some_and(|kind| !allows_object(&kind)) {
        return Err("its type must be \"object\"".into());
    }
    let says_nothing = |(key, value): (&String, &Value)| {
        ["type", "description"].contains(&key.as_str())
            || *value == json!({}) && key == "properties"
            || *value == json!([])
    };
    if root.iter().all(says_nothing) {
        root.extend([("properties".into(), json!({})), ("additionalProperties".into(), false.into())]);
    }
    let required = json!({"required": root.get("required")});
    let required = super::required_keys(&required);
    if let Some(Value::Object(properties)) = root.get_mut("properties") {
        let (first, rest): (Node, Node) =
            std::mem::take(properties).into_iter().partition(|(key, _)| required.contains(key.as_str()));
        properties.extend(first.into_iter().chain(rest));
    }
    Ok(root.into())
}

/// A longer list, such as one of time zones, would fill the window. The grammar still holds all of it.
const LONGEST_SHOWN_ENUM: usize = 200;
const ENUM_EXAMPLES: usize = 16;

pub fn for_card(mut shape: Value) -> Value {
    each_node(&mut shape, &mut |node, _| {
        node.retain(|key, value| match key.as_str() {
            "additionalProperties" => !value.is_boolean(),
            "minimum" | "maximum" => value.as_f64().is_some_and(|bound| bound.abs() < 1e15),
            "required" => *value != json!([]),
            "default" => !value.is_null(),
            key => !key.starts_with("x-"),
        });
        if let Some(values) = node.get("enum").and_then(Value::as_array).filter(|all| all.len() > LONGEST_SHOWN_ENUM) {
            let examples = values.iter().step_by(values.len() / ENUM_EXAMPLES).take(ENUM_EXAMPLES).cloned().collect();
            node.shift_remove("enum");
            node.insert("examples".into(), examples);
        }
        // Models learned schemas in this order, whatever a server's serializer did to it.
        for key in ["properties", "description", "type"] {
            if let Some(value) = node.shift_remove(key) {
                node.shift_insert(0, key.into(), value);
            }
        }
    });
    shape
}

/// Some servers attach every definition they have to every tool.
fn drop_unused_definitions(schema: &mut Value) {
    let definition_of = |pointer: &str| -> String {
        let in_definitions = pointer.split('/').nth(1).is_some_and(|key| DEFINITIONS.contains(&key));
        pointer.split('/').take(if in_definitions { 3 } else { 0 }).collect::<Vec<_>>().join("/")
    };
    let (mut uses, mut traceable) = (Vec::new(), true);
    each_node(schema, &mut |node, pointer| match node.get("$ref").and_then(Value::as_str).map(walk::pointer) {
        Some(Some(target)) => uses.push((definition_of(pointer), definition_of(&target))),
        Some(None) => traceable = false,
        None => traceable &= !node.contains_key("$dynamicRef"),
    });
    uses.sort();
    let (mut used, mut waiting) = (HashSet::new(), vec![""]);
    while let Some(user) = waiting.pop() {
        let own =
            uses[uses.partition_point(|(from, _)| from.as_str() < user)..].iter().take_while(|(from, _)| from == user);
        waiting.extend(own.map(|(_, to)| to.as_str()).filter(|to| used.insert(*to)));
    }
    let Some(root) = schema.as_object_mut().filter(|_| traceable) else { return };
    root.retain(|key, value| match value {
        Value::Object(definitions) if DEFINITIONS.contains(&key.as_str()) => {
            definitions.retain(|name, _| used.contains(&*format!("/{key}/{}", walk::escape(name))));
            !definitions.is_empty()
        }
        _ => true,
    });
}
