//! Compiles a validator. A broken keyword is dropped and reported, so that one slip does not cost a client its tool.

use std::collections::HashSet;

use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;

use super::walk::{self, Node, each_node};

/// A schema with more faults than this is refused.
const MOST_FAULTS: usize = 64;

pub fn compile(original: &Value) -> Result<(Value, Validator, Vec<String>), String> {
    let mut schema = original.clone();
    let mut loosened = Vec::new();
    each_node(&mut schema, &mut |node, pointer| {
        if mend_enum(node) {
            loosened.push(format!("the enum at {pointer}/enum holds no value of its own type"));
        }
    });
    if let Ok(validator) = build(&schema) {
        return Ok((schema, validator, loosened));
    }
    let mut ids = HashSet::new();
    each_node(&mut schema, &mut |node, _| {
        node.shift_remove("$schema");
        ids.extend(node.get("$id").and_then(Value::as_str).map(String::from));
    });
    // A reference to a part's `$id` is sound, unless the schema still fails without the others.
    for spared in [ids, HashSet::new()] {
        let is_lost = |to: &str| {
            walk::target(original, to).is_none() && !to.split('#').next().is_some_and(|id| spared.contains(id))
        };
        each_node(&mut schema, &mut |node, pointer| {
            if node.get("$ref").and_then(Value::as_str).is_some_and(is_lost) {
                node.shift_remove("$ref");
                loosened.push(format!("the reference at {pointer}/$ref leads nowhere"));
            }
        });
        if let Ok(validator) = build(&schema) {
            return Ok((schema, validator, loosened));
        }
    }
    loop {
        let fault = match build(&schema) {
            Ok(validator) => return Ok((schema, validator, loosened)),
            Err(fault) => fault,
        };
        let dropped =
            drop_keyword(&mut schema, fault.instance_path().as_str()).filter(|_| loosened.len() < MOST_FAULTS);
        let keyword = dropped.ok_or_else(|| format!("it is not a JSON Schema: {fault}"))?;
        loosened.push(format!("the keyword at {keyword} is not valid JSON Schema"));
    }
}

/// An enum that contradicts its type allows nothing. On an array it was meant for the items; elsewhere it is dropped.
fn mend_enum(node: &mut Node) -> bool {
    let is_of_type: fn(&Value) -> bool = match node.get("type").and_then(Value::as_str) {
        Some("array") => Value::is_array,
        Some("object") => Value::is_object,
        Some("string") => Value::is_string,
        Some("boolean") => Value::is_boolean,
        Some("integer" | "number") => Value::is_number,
        _ => return false,
    };
    let contradicts = node.get("enum").and_then(Value::as_array).is_some_and(|values| !values.iter().any(is_of_type));
    let Some(values) = contradicts.then(|| node.shift_remove("enum")).flatten() else { return false };
    if let Some(Value::Object(items)) = node.get_mut("items") {
        items.entry("enum").or_insert(values);
    }
    true
}

fn build(schema: &Value) -> Result<Validator, ValidationError<'static>> {
    let patterns = PatternOptions::fancy_regex().backtrack_limit(100_000);
    jsonschema::options().offline().should_validate_formats(true).with_pattern_options(patterns).build(schema)
}

/// Removes the innermost keyword that holds the place `fault` points to, and returns its pointer.
fn drop_keyword(schema: &mut Value, fault: &str) -> Option<String> {
    let mut innermost = None;
    each_node(schema, &mut |_, pointer| {
        if let Some(rest) = fault.strip_prefix(pointer).and_then(|rest| rest.strip_prefix('/')) {
            innermost = rest.split('/').next().map(|keyword| (pointer.to_owned(), keyword.to_owned()));
        }
    });
    let (pointer, keyword) = innermost?;
    schema.pointer_mut(&pointer)?.as_object_mut()?.shift_remove(&keyword)?;
    Some(format!("{pointer}/{keyword}"))
}
