//! Visits the schemas inside a schema, and never mistakes a property's name or a default value for a keyword.

use serde_json::{Map, Value};

pub type Node = Map<String, Value>;

pub const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];
pub const COMBINERS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

const NAMED: [&str; 5] = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];
const DIRECT: [&str; 15] = [
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "then",
    "else",
];

/// Calls `visit` on each schema object, parents first, with its JSON pointer. References are not followed.
pub fn each_node(schema: &mut Value, visit: &mut impl FnMut(&mut Node, &str)) {
    descend(schema, "", visit);
}

fn descend(schema: &mut Value, pointer: &str, visit: &mut impl FnMut(&mut Node, &str)) {
    let Some(node) = schema.as_object_mut() else { return };
    visit(node, pointer);
    for (keyword, value) in node {
        match value {
            Value::Object(children) if NAMED.contains(&keyword.as_str()) => {
                for (name, child) in children {
                    descend(child, &format!("{pointer}/{keyword}/{}", escape(name)), visit);
                }
            }
            _ if !DIRECT.contains(&keyword.as_str()) => {}
            Value::Array(children) => {
                for (index, child) in children.iter_mut().enumerate() {
                    descend(child, &format!("{pointer}/{keyword}/{index}"), visit);
                }
            }
            child => descend(child, &format!("{pointer}/{keyword}"), visit),
        }
    }
}

/// What a reference such as `#/$defs/Item` points to.
pub fn target<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(&pointer(reference)?)
}

pub fn pointer(reference: &str) -> Option<String> {
    let fragment = percent_encoding::percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
    (fragment.is_empty() || fragment.starts_with('/')).then(|| fragment.into_owned())
}

/// A key as a JSON pointer spells it.
pub fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}
