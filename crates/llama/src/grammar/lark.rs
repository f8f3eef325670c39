//! Writes a schema in llguidance's grammar language, so that a call's optional keys may come in any order.
//!
//! In llguidance's own grammar for an object, writing one optional key rules out all those listed before it. A model
//! that wanted one of those must then fill some later key instead.

use std::collections::HashMap;
use std::fmt::Write;

use groundfloor_core::{count_schemas, required_keys, schema_at};
use serde_json::{Value, json};

use super::Frame;

/// llguidance tracks which keys were written in 64 bits.
const MOST_FREE_KEYS: usize = 64;

/// Anything deeper keeps its listed order.
const DEEPEST: usize = 6;

/// A part that has a reference is compiled with its own copy of the definitions. The copies may hold this much.
const MOST_COPIED_SCHEMAS: usize = 40_000;
const MOST_COPIED_BYTES: usize = 4 << 20;
const MOST_RULES: usize = 2_000;

/// Keywords that allow any value.
const ANNOTATIONS: [&str; 6] = ["description", "default", "examples", "deprecated", "$defs", "definitions"];

pub fn grammar(schema: &Value, frame: Option<&Frame>) -> String {
    let whole = || embedded(schema, schema);
    let Some(Frame { before, after }) = frame else { return format!("start: {}", whole()) };
    let (name, rules) = in_any_order(schema).unwrap_or_else(|| ("whole".into(), format!("whole: {}", whole())));
    format!("start: {} {name} {}\n{rules}", literal(before), literal(after))
}

/// The name of the schema's rule, and all the rules.
fn in_any_order(schema: &Value) -> Option<(String, String)> {
    let text = schema.to_string();
    let count = |reference: &str| text.matches(&format!("\"$ref\":{reference}")).count();
    if count("") > count("\"#/$defs/") + count("\"#/definitions/") {
        return None;
    }
    let most_copies = (MOST_COPIED_SCHEMAS / count_schemas(schema).max(1)).min(MOST_COPIED_BYTES / text.len());
    let mut rules =
        Rules { root: schema, text: String::new(), names: 0, copies: 0, most_copies, by_target: HashMap::new() };
    let name = rules.object(schema, 0)?;
    (rules.copies <= most_copies).then_some((name, rules.text))
}

struct Rules<'a> {
    root: &'a Value,
    text: String,
    names: usize,
    /// The parts that need the definitions.
    copies: usize,
    most_copies: usize,
    by_target: HashMap<&'a str, String>,
}

impl<'a> Rules<'a> {
    /// Grammar for any value under `node`.
    fn value(&mut self, node: &'a Value, depth: usize) -> String {
        let own = (depth < DEEPEST && self.names < MOST_RULES).then(|| self.structure(node, depth + 1));
        own.flatten().unwrap_or_else(|| {
            let has_reference = node.to_string().contains("\"$ref\":");
            self.copies += usize::from(has_reference);
            // Past the limit the rules will be thrown away, so nothing more is copied.
            embedded(node, if has_reference && self.copies <= self.most_copies { self.root } else { &Value::Null })
        })
    }

    /// None unless `node` is made only of objects, lists, unions and references that can be spelled out here.
    fn structure(&mut self, node: &'a Value, depth: usize) -> Option<String> {
        if has_only(node, &["$ref"]) {
            let target = node["$ref"].as_str()?;
            if let Some(known) = self.by_target.get(target) {
                return Some(known.clone());
            }
            let grammar = self.structure(schema_at(self.root, target).filter(|_| depth < DEEPEST)?, depth + 1)?;
            self.by_target.insert(target, grammar.clone());
            return Some(grammar);
        }
        if has_only(node, &["anyOf"]) {
            let branches = node["anyOf"].as_array()?;
            let is_scalar =
                |branch: &Value| ["properties", "items", "$ref"].iter().all(|key| branch.get(key).is_none());
            if branches.iter().all(is_scalar) || branches.contains(&Value::Bool(false)) {
                return None;
            }
            let each: Vec<String> = branches.iter().map(|branch| self.value(branch, depth)).collect();
            return Some(self.rule(&each.join(" | ")));
        }
        if node["type"] == "array" { self.list(node, depth) } else { self.object(node, depth) }
    }

    fn list(&mut self, node: &'a Value, depth: usize) -> Option<String> {
        let (fewest, most) = (node["minItems"].as_u64().unwrap_or(0), node["maxItems"].as_u64());
        if !has_only(node, &["type", "items", "minItems", "maxItems"]) || fewest > 1 || most == Some(0) {
            return None;
        }
        let item = self.structure(node.get("items")?, depth)?;
        let more = match most {
            None => format!("(\", \" {item})*"),
            Some(1) => String::new(),
            Some(most) => format!("(\", \" {item}){{0,{}}}", most - 1),
        };
        Some(self.rule(&format!("\"[\" ({item} {more}){} \"]\"", if fewest == 0 { "?" } else { "" })))
    }

    /// Required keys in order, so that they are forced, then the optional ones as the model thinks of them.
    fn object(&mut self, node: &'a Value, depth: usize) -> Option<String> {
        let (properties, demanded) = (node.get("properties")?.as_object()?, required_keys(node));
        let is_closed = match node.get("additionalProperties") {
            Some(more) => more == false,
            None => !properties.is_empty(),
        };
        let is_plain = node["type"] == "object"
            && has_only(node, &["type", "properties", "required", "additionalProperties"])
            && demanded.iter().all(|key| properties.contains_key(*key))
            && properties.values().all(|property| property != false);
        if !is_closed || !is_plain || properties.len() > MOST_FREE_KEYS {
            return None;
        }
        let (mut required, mut optional) = (Vec::new(), Vec::new());
        for (key, property) in properties {
            let value = self.value(property, depth);
            let pair = self.rule(&format!("{} {value}", literal(&format!("{}: ", Value::from(key.as_str())))));
            if demanded.contains(key.as_str()) { required.push(pair) } else { optional.push(pair) }
        }
        let mut body = required.join(" \", \" ");
        if !optional.is_empty() {
            let more = self.name();
            let pairs = || optional.iter().enumerate();
            let each = pairs().map(|(i, pair)| format!(" | \", \" {pair} {more}::set_bit({i}) %if bit_clear({i})"));
            writeln!(self.text, "{more}::_: \"\"{}", each.collect::<String>()).ok()?;
            let firsts: Vec<_> = pairs().map(|(i, pair)| format!("{pair} {more}::{:#x}", 1u64 << i)).collect();
            body = match required.is_empty() {
                true => format!("({})?", firsts.join(" | ")),
                false => format!("{body} {more}::0x0"),
            };
        }
        Some(self.rule(&format!("\"{{\" {body} \"}}\"")))
    }

    fn rule(&mut self, body: &str) -> String {
        let name = self.name();
        self.text += &format!("{name}: {body}\n");
        name
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("rule{}", self.names)
    }
}

fn has_only(node: &Value, keywords: &[&str]) -> bool {
    let is_known = |key: &String| keywords.contains(&key.as_str()) || ANNOTATIONS.contains(&key.as_str());
    node.get(keywords[0]).is_some() && node.as_object().is_some_and(|node| node.keys().all(is_known))
}

fn literal(text: &str) -> String {
    if text.is_empty() { String::new() } else { Value::from(text).to_string() }
}

/// `node` as a grammar of its own, with the definitions of `root` and our options in place of a client's.
fn embedded(node: &Value, root: &Value) -> String {
    let mut schema = node.as_object().cloned().unwrap_or_default();
    for key in ["$defs", "definitions"] {
        if let Some(definitions) = root.get(key) {
            schema.insert(key.into(), definitions.clone());
        }
    }
    let options = json!({
        "whitespace_flexible": false,
        "item_separator": ", ",
        "key_separator": ": ",
        "lenient": true,
        "coerce_one_of": true,
    });
    schema.insert("x-guidance".into(), options);
    format!("%json {}", Value::Object(schema))
}
