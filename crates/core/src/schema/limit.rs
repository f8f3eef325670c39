//! Refuses a schema that is too large, or whose references multiply, before a validator or a grammar is built for it.
//!
//! A reference may lead to any object in the document, such as OpenAPI's `components`, so every object counts as a schema.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::walk::{self, COMBINERS};

/// Compilers recurse through references and along an object's keys, so these two bound their depth in any order of work.
const MOST_SCHEMAS: usize = 20_000;
const MOST_REFERENCED: usize = 2_000;

/// A grammar has a rule for each value of an enum, and for each item that an array must have.
const MOST_LISTED: u64 = 50_000;

/// The most schemas that one value may be checked against, and the longest chain of them.
const MOST_EXPANSION: usize = 10_000;
const DEEPEST_CHAIN: usize = 128;

/// An upper bound on the schemas in a document.
pub fn count_schemas(schema: &Value) -> usize {
    values(schema).filter(|value| value.is_object() || value.is_boolean()).count()
}

pub fn check(schema: &Value) -> Result<(), String> {
    let schemas = count_schemas(schema);
    if schemas > MOST_SCHEMAS {
        return Err(format!("it has {schemas} parts, and at most {MOST_SCHEMAS} are taken"));
    }
    let nodes: Vec<&Value> = values(schema).filter(|value| value.is_object()).collect();
    let referenced = nodes.iter().filter_map(|node| reference(node)).collect::<HashSet<_>>().len();
    if referenced > MOST_REFERENCED {
        return Err(format!("it refers to {referenced} definitions, and at most {MOST_REFERENCED} are taken"));
    }
    let listed = nodes.iter().map(|node| listed(node)).fold(0, u64::saturating_add);
    if listed > MOST_LISTED {
        return Err(format!("it lists or demands {listed} values, and at most {MOST_LISTED} are taken"));
    }
    let mut expansion = Expansion::new(schema, &nodes);
    if nodes.iter().any(|node| expansion.of(node, 0) > MOST_EXPANSION) {
        return Err(format!("it expands past {MOST_EXPANSION} schemas for one value, or refers to itself without end"));
    }
    Ok(())
}

/// Every value in a document, the root first.
fn values(root: &Value) -> impl Iterator<Item = &Value> {
    let mut waiting = vec![root];
    std::iter::from_fn(move || {
        let value = waiting.pop()?;
        match value {
            Value::Object(fields) => waiting.extend(fields.values()),
            Value::Array(items) => waiting.extend(items),
            _ => {}
        }
        Some(value)
    })
}

fn reference(node: &Value) -> Option<&str> {
    node["$ref"].as_str().or(node["$dynamicRef"].as_str())
}

fn listed(node: &Value) -> u64 {
    let written = ["enum", "const", "required"].iter().filter_map(|key| node.get(key)).flat_map(values).count();
    let demanded = ["minItems", "minProperties"].iter().filter_map(|key| node[key].as_f64()).sum::<f64>();
    (written as u64).saturating_add(demanded as u64)
}

struct Expansion<'a> {
    root: &'a Value,
    by_id: HashMap<&'a str, &'a Value>,
    by_anchor: HashMap<&'a str, &'a Value>,
    sizes: HashMap<*const Value, usize>,
}

impl<'a> Expansion<'a> {
    fn new(root: &'a Value, nodes: &[&'a Value]) -> Self {
        let named_by = |key| nodes.iter().filter_map(move |&node| Some((node.get(key)?.as_str()?, node)));
        let by_anchor = named_by("$anchor").chain(named_by("$dynamicAnchor")).collect();
        Self { root, by_id: named_by("$id").collect(), by_anchor, sizes: HashMap::new() }
    }

    /// How many schemas apply to the very value that `node` does. Nesting into the value is bounded by the value itself.
    fn of(&mut self, node: &'a Value, depth: usize) -> usize {
        const ENDLESS: usize = MOST_EXPANSION + 1;
        if let Some(&size) = self.sizes.get(&std::ptr::from_ref(node)) {
            return size;
        }
        if depth == DEEPEST_CHAIN {
            return ENDLESS;
        }
        self.sizes.insert(node, ENDLESS);
        let combined = COMBINERS.iter().filter_map(|key| node[key].as_array()).flatten();
        let single = ["not", "if", "then", "else"].into_iter().filter_map(|key| node.get(key));
        let dependent = node["dependentSchemas"].as_object().into_iter().flat_map(|schemas| schemas.values());
        let parts = combined.chain(single).chain(dependent).chain(self.target(node));
        let size = (1 + parts.map(|part| self.of(part, depth + 1)).sum::<usize>()).min(ENDLESS);
        self.sizes.insert(node, size);
        size
    }

    fn target(&self, node: &'a Value) -> Option<&'a Value> {
        let reference = reference(node)?;
        if let Some(named) = self.by_id.get(reference) {
            return Some(named);
        }
        let (id, fragment) = reference.split_at(reference.find('#')?);
        let document = match id {
            "" if node.get("$id").is_some() => node,
            "" => self.root,
            id => self.by_id.get(id)?,
        };
        walk::target(document, fragment).or_else(|| self.by_anchor.get(&fragment[1..]).copied())
    }
}
