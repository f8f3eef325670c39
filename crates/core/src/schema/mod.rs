//! A client's JSON Schema in its three roles: checked against, generated under, and shown to the model.

mod limit;
mod mend;
mod shape;
mod walk;

use std::collections::HashSet;

use jsonschema::Validator;
pub use limit::count_schemas;
use serde_json::Value;
pub use walk::target as schema_at;

pub struct Schema {
    validator: Validator,
    /// The schema that output is generated under. What it allows is still validated.
    pub shape: Value,
    /// One sentence for each part of the original that is broken, and so is not enforced.
    pub loosened: Vec<String>,
}

impl Schema {
    pub fn for_answer(original: &Value) -> Result<Self, String> {
        limit::check(original)?;
        let (mended, validator, loosened) = mend::compile(original)?;
        Ok(Self { validator, shape: shape::for_generation(mended), loosened })
    }

    pub fn for_arguments(original: &Value) -> Result<Self, String> {
        let schema = Self::for_answer(if original.is_null() { &Value::Bool(true) } else { original })?;
        Ok(Self { shape: shape::for_arguments(schema.shape)?, ..schema })
    }

    /// The shape, less what costs tokens and tells a model nothing.
    pub fn for_card(&self) -> Value {
        shape::for_card(self.shape.clone())
    }

    /// The value in `text`, or what is wrong with it.
    pub fn check(&self, text: &str) -> Result<Value, String> {
        let value = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
        let faults: Vec<String> = (self.validator.iter_errors(&value).take(3))
            .map(|fault| match fault.instance_path().as_str() {
                "" => fault.to_string(),
                path => format!("at {path}, {fault}"),
            })
            .collect();
        if faults.is_empty() { Ok(value) } else { Err(faults.join("; ")) }
    }
}

/// The keys that an object schema requires.
pub fn required_keys(schema: &Value) -> HashSet<&str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// The schemas that together describe `object`: `node`, its `allOf`, and of each union the first branch that suits it.
pub fn parts<'a>(root: &'a Value, node: &'a Value, object: &Value) -> Vec<&'a Value> {
    let suits = |branch: &&Value| {
        let is_kept =
            |(key, value): (&String, &Value)| branch["properties"][key].get("const").is_none_or(|only| only == value);
        required_keys(branch).iter().all(|key| object.get(key).is_some())
            && object.as_object().into_iter().flatten().all(is_kept)
    };
    let (mut parts, mut next) = (vec![resolve(root, node)], 0);
    // The bound ends a cycle of references.
    while let Some(part) = parts.get(next).copied().filter(|_| next < 32) {
        let listed = |key: &str| part[key].as_array().into_iter().flatten().map(|part| resolve(root, part));
        parts.extend(listed("allOf").chain(listed("anyOf").find(suits)).chain(listed("oneOf").find(suits)));
        next += 1;
    }
    parts
}

/// The schema that `node` stands for, following references within `root`.
pub fn resolve<'a>(root: &'a Value, node: &'a Value) -> &'a Value {
    let target = |node: &&'a Value| walk::target(root, node["$ref"].as_str()?);
    // The bound ends a cycle of references.
    std::iter::successors(Some(node), target).take(16).last().unwrap_or(node)
}

#[cfg(test)]
mod tests;
