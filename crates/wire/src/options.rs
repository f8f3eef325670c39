//! The request fields that the APIs share, though they keep them in different places.

use groundfloor_core::{Error, Format, ToolChoice};
use serde_json::Value;

use crate::field::Field;

/// Each is looked for at every byte of the answer.
const MOST_STOPS: usize = 64;
const LONGEST_STOP: usize = 1024;

/// OpenAI's `tool_choice`. Chat Completions wraps what Responses writes flat.
pub(crate) fn parse_tool_choice(choice: &Field) -> Result<ToolChoice, Error> {
    match (choice.value.as_str(), choice.value["type"].as_str()) {
        (Some("auto"), _) => Ok(ToolChoice::Auto),
        (Some("none"), _) => Ok(ToolChoice::None),
        (Some("required"), _) => Ok(ToolChoice::Required),
        _ if !choice.is_set() => Ok(ToolChoice::Auto),
        (_, Some("function")) => function_name(choice).map(ToolChoice::Named),
        (_, Some("allowed_tools")) => parse_allowed(choice.unwrapped("allowed_tools", "tools").object()?),
        _ => Err(choice.expected(r#""auto", "none", "required", or an object of type "function" or "allowed_tools""#)),
    }
}

fn parse_allowed(allowed: &Field) -> Result<ToolChoice, Error> {
    let mode = allowed.get("mode");
    let required = match mode.str_or("auto")? {
        "auto" => false,
        "required" => true,
        _ => return Err(mode.expected(r#""auto" or "required""#)),
    };
    Ok(ToolChoice::Allowed { names: allowed.get("tools").list(function_name)?, required })
}

fn function_name(reference: &Field) -> Result<String, Error> {
    reference.unwrapped("function", "name").get("name").name()
}

pub(crate) fn parse_format(format: &Field) -> Result<Format, Error> {
    if !format.is_set() {
        return Ok(Format::Text);
    }
    let kind = format.object()?.get("type");
    match kind.str()? {
        "text" => Ok(Format::Text),
        // llama-server's way to give a schema.
        "json_object" if format.get("schema").is_set() => parse_schema(format),
        "json_object" => Ok(Format::JsonObject),
        "json_schema" => parse_schema(format.unwrapped("json_schema", "schema").object()?),
        _ => Err(kind.expected(r#""text", "json_object" or "json_schema""#)),
    }
}

fn parse_schema(holder: &Field) -> Result<Format, Error> {
    let field = holder.get("schema");
    let mut schema = field.value.clone();
    match (&mut schema, holder.get("description").optional(Field::str)?) {
        // The schema is all that the model sees of the format.
        (Value::Object(keywords), Some(description)) => {
            keywords.entry("description").or_insert(description.into());
        }
        (Value::Object(_) | Value::Bool(_), _) => {}
        _ => return Err(field.expected("a JSON Schema")),
    }
    Ok(Format::JsonSchema { schema, strict: holder.get("strict").bool_or(false)? })
}

pub(crate) fn parse_stop(stop: &Field) -> Result<Vec<String>, Error> {
    let strings = match stop.value {
        Value::String(one) => vec![one.as_str()],
        Value::Array(_) | Value::Null => stop.list_or_empty(Field::str)?,
        _ => return Err(stop.expected("a string or an array of strings")),
    };
    if strings.len() > MOST_STOPS || strings.iter().any(|string| string.len() > LONGEST_STOP) {
        return Err(stop.invalid(format!("may hold {MOST_STOPS} strings of up to {LONGEST_STOP} bytes")));
    }
    Ok(strings.into_iter().filter(|string| !string.is_empty()).map(Into::into).collect())
}
