//! JSON Schema in the subset that Apple's decoder takes, and the way back from what is written under it.
//!
//! What the subset cannot enforce is put into descriptions. The caller checks the result against the original schema.

mod flatten;

use serde_json::{Map, Value, json};

use flatten::{Flat, Node};

/// References are inlined, so the result is bounded. A window holds far less.
const MOST_NODES: usize = 5000;

const DESCRIBED: [&str; 10] = [
    "format",
    "pattern",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "default",
];

/// The key under which anything but an object is written.
const WRAPPER: &str = "value";

pub struct Dialect {
    pub schema: Value,
    shape: Shape,
    is_wrapped: bool,
}

/// How a written value differs from the one that was asked for.
enum Shape {
    Plain,
    /// Free-form or recursive JSON, carried in a string.
    Encoded,
    Array(Box<Shape>),
    /// Each key, and whether its absence stands for null.
    Object(Vec<(String, Shape, bool)>),
    /// Each branch, with its schema in the dialect.
    Union(Vec<(Value, Shape)>),
}

struct Translation<'a> {
    root: &'a Value,
    /// The references being inlined.
    open: Vec<String>,
    nodes: usize,
}

impl Dialect {
    pub fn of(original: &Value) -> Result<Self, String> {
        let mut translation = Translation { root: original, open: vec!["#".into()], nodes: 0 };
        let (schema, shape, _) = translation.node(original, "Root");
        if translation.nodes > MOST_NODES {
            return Err(format!(
                "with its references inlined, the schema has over {MOST_NODES} parts, which is too many for Apple's model"
            ));
        }
        Ok(match shape {
            Shape::Object(_) => Self { schema, shape, is_wrapped: false },
            _ => Self {
                schema: object("Answer", Map::from_iter([(WRAPPER.into(), schema)]), vec![WRAPPER]),
                shape,
                is_wrapped: true,
            },
        })
    }

    /// The value that the original schema asked for.
    pub fn restore(&self, written: Value) -> Value {
        self.shape.restore(if self.is_wrapped { written[WRAPPER].clone() } else { written })
    }
}

impl Translation<'_> {
    /// The node in the dialect, its shape, and whether the original also allows null.
    fn node(&mut self, original: &Value, path: &str) -> (Value, Shape, bool) {
        self.nodes += 1;
        let depth = self.open.len();
        let flat = (self.nodes <= MOST_NODES).then(|| flatten::flatten(self.root, original, &mut self.open)).flatten();
        let Flat { node, branches, is_nullable } = flat.unwrap_or_else(|| Flat::free_form(original));
        // The count keeps apart the paths that differ only in punctuation.
        let title = format!("{}_{}", path.replace(|c: char| !c.is_ascii_alphanumeric(), "_"), self.nodes);
        let translated = match branches {
            Some(branches) => self.union(&branches, path, &title),
            None => self.typed(&node, path, &title),
        };
        self.open.truncate(depth);
        let (mut schema, shape) = translated.unwrap_or_else(|| (json!({"type": "string"}), Shape::Encoded));
        let description =
            [schema["description"].as_str().unwrap_or_default(), &description(&node, &schema, &shape)].join(" ");
        if !description.trim().is_empty() {
            schema["description"] = description.trim().into();
        }
        (schema, shape, is_nullable)
    }

    fn union(&mut self, branches: &[Value], path: &str, title: &str) -> Option<(Value, Shape)> {
        let (mut schemas, mut shapes): (Vec<Value>, Vec<Shape>) =
            branches.iter().map(|branch| self.node(branch, path)).map(|(schema, shape, _)| (schema, shape)).unzip();
        // A string could then be either itself or another value, encoded.
        if shapes.iter().any(|shape| matches!(shape, Shape::Encoded)) {
            return None;
        }
        match shapes.len() {
            0 | 1 => schemas.pop().zip(shapes.pop()),
            _ => Some((
                json!({"title": title, "anyOf": schemas}),
                Shape::Union(schemas.into_iter().zip(shapes).collect()),
            )),
        }
    }

    /// Nothing, if the value is free-form.
    fn typed(&mut self, node: &Node, path: &str, title: &str) -> Option<(Value, Shape)> {
        let field = |key| node.get(key).unwrap_or(&Value::Null);
        match field("type").as_str()? {
            "object" => self.fields(node, path, title),
            "array" => {
                let items = Some(field("items")).filter(|items| items.is_object() && field("prefixItems").is_null());
                let (items, shape, _) = self.node(items.unwrap_or(&Value::Bool(true)), &format!("{path}_item"));
                let mut schema = json!({"type": "array", "items": items});
                ["minItems", "maxItems"]
                    .into_iter()
                    .filter(|key| field(key).is_u64())
                    .for_each(|key| schema[key] = field(key).clone());
                Some((schema, Shape::Array(Box::new(shape))))
            }
            "string" => {
                let choices: Vec<&str> =
                    field("enum").as_array().into_iter().flatten().filter_map(Value::as_str).collect();
                Some((
                    if choices.is_empty() {
                        json!({"type": "string"})
                    } else {
                        json!({"type": "string", "enum": choices})
                    },
                    Shape::Plain,
                ))
            }
            kind @ ("integer" | "number" | "boolean") => Some((json!({"type": kind}), Shape::Plain)),
            _ => None,
        }
    }

    fn fields(&mut self, node: &Node, path: &str, title: &str) -> Option<(Value, Shape)> {
        let listed: Vec<_> = node
            .get("properties")
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
            .filter(|(_, schema)| **schema != false)
            .collect();
        let demanded: Vec<&str> =
            node.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect();
        let is_open = node.get("additionalProperties").is_none_or(|more| *more != false);
        if listed.is_empty() && is_open && demanded.is_empty() {
            return None;
        }
        let unlisted = demanded
            .iter()
            .filter(|key| !listed.iter().any(|(other, _)| other == *key))
            .map(|key| (*key, &Value::Bool(true)));
        let (mut properties, mut required, mut fields) = (Map::new(), Vec::new(), Vec::new());
        for (key, property) in listed.iter().map(|(key, property)| (key.as_str(), *property)).chain(unlisted) {
            if properties.contains_key(key) {
                continue;
            }
            // A null branch makes the model run on, so the key becomes optional instead.
            let (schema, shape, is_nullable) = self.node(property, &format!("{path}_{key}"));
            required.extend((demanded.contains(&key) && !is_nullable).then_some(key));
            fields.push((key.into(), shape, demanded.contains(&key) && is_nullable));
            properties.insert(key.into(), schema);
        }
        Some((object(title, properties, required), Shape::Object(fields)))
    }
}

fn object(title: &str, properties: Node, required: Vec<&str>) -> Value {
    let order: Vec<&String> = properties.keys().collect();
    json!({"type": "object", "title": title, "x-order": order, "properties": properties, "required": required, "additionalProperties": false})
}

fn description(node: &Node, translated: &Value, shape: &Shape) -> String {
    let lost = DESCRIBED.into_iter().chain(translated.get("enum").is_none().then_some("enum"));
    let rules =
        lost.filter_map(|key| node.get(key).filter(|value| !value.is_null()).map(|value| format!("({key}: {value})")));
    let own = node.get("description").and_then(Value::as_str).map(String::from);
    let encoded = matches!(shape, Shape::Encoded).then(|| {
        format!("(a JSON {}, written as a string)", node.get("type").and_then(Value::as_str).unwrap_or("value"))
    });
    own.into_iter().chain(rules).chain(encoded).collect::<Vec<_>>().join(" ")
}

impl Shape {
    fn restore(&self, written: Value) -> Value {
        match (self, written) {
            (Self::Encoded, Value::String(text)) => serde_json::from_str(&text).unwrap_or(text.into()),
            (Self::Array(item), Value::Array(items)) => items.into_iter().map(|value| item.restore(value)).collect(),
            (Self::Object(fields), Value::Object(mut written)) => {
                let field = |(key, shape, stands_for_null): &(String, Self, bool)| {
                    let value = written.shift_remove(key).map(|value| shape.restore(value));
                    Some((key.clone(), value.or(stands_for_null.then_some(Value::Null))?))
                };
                fields.iter().filter_map(field).collect()
            }
            (Self::Union(branches), written) => match branches.iter().find(|(schema, _)| admits(schema, &written)) {
                Some((_, branch)) => branch.restore(written),
                None => written,
            },
            (_, written) => written,
        }
    }
}

/// Whether the value could have been written under this schema of the dialect.
fn admits(schema: &Value, written: &Value) -> bool {
    let listed = |key: &str| schema[key].as_array().into_iter().flatten();
    match (schema["type"].as_str(), written) {
        (None, _) => listed("anyOf").any(|branch| admits(branch, written)),
        (Some("object"), Value::Object(fields)) => {
            listed("required").filter_map(Value::as_str).all(|key| fields.contains_key(key))
                && fields.iter().all(|(key, value)| admits(&schema["properties"][key], value))
        }
        (Some("array"), Value::Array(items)) => items.iter().all(|item| admits(&schema["items"], item)),
        (Some("string"), Value::String(_)) => schema.get("enum").is_none() || listed("enum").any(|one| one == written),
        (Some("integer" | "number"), Value::Number(_)) | (Some("boolean"), Value::Bool(_)) => true,
        _ => false,
    }
}
