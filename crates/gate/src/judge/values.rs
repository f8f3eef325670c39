//! Comparing JSON values.

use serde_json::Value;

/// The items of an array. Anything else has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Deep equality, with `scalars` deciding for whatever is not two arrays or two objects.
pub fn equal_by(a: &Value, b: &Value, scalars: fn(&Value, &Value) -> bool) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal_by(a, b, scalars))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal_by(a, b, scalars)))
        }
        _ => scalars(a, b),
    }
}

/// Equality under which 2 is 2.0. Two integers are compared exactly, as long ids do not survive a float.
pub fn equal(a: &Value, b: &Value) -> bool {
    equal_by(a, b, |a, b| match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => a == b,
    })
}

/// A string as it is, and anything else as JSON.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn contains_ignoring_case(text: &str, part: &str) -> bool {
    text.to_lowercase().contains(&part.to_lowercase())
}
