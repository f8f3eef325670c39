//! A client's request, read into a turn.

use groundfloor_core::{Error, Format, ToolChoice, Turn};
use serde_json::Value;

use super::{fields, parse_messages, sampling};
use crate::field::Field;
use crate::tools::parse_tool;
use crate::{Request, json};

/// Reads the body of `POST /v1/chat/completions`.
pub fn parse_request(bytes: &[u8]) -> Result<Request, Error> {
    let value = json::parse(bytes)?;
    let body = Field::new(&value, "");
    let notes = fields::review(body.object()?)?;
    let token_cap = |key| body.get(key).optional(Field::count);
    let turn = Turn {
        messages: parse_messages(&value["messages"])?,
        tools: body.get("tools").list_or_empty(parse_tool)?,
        tool_choice: body.get("tool_choice").optional(parse_tool_choice)?.unwrap_or(ToolChoice::Auto),
        parallel_calls: body.get("parallel_tool_calls").bool_or(true)?,
        format: body.get("response_format").optional(parse_format)?.unwrap_or(Format::Text),
        sampling: sampling::parse(&body)?,
        max_tokens: token_cap("max_tokens")?.into_iter().chain(token_cap("max_completion_tokens")?).min(),
        stop: parse_stop(&body.get("stop"))?,
        ..Turn::new(Vec::new(), Vec::new())
    };
    let include_usage = |options: &Field| options.object()?.get("include_usage").bool_or(false);
    Ok(Request {
        turn,
        model: body.get("model").str_or("")?.into(),
        stream: body.get("stream").bool_or(false)?,
        include_usage: body.get("stream_options").optional(include_usage)?.unwrap_or(false),
        notes,
    })
}

fn parse_tool_choice(choice: &Field) -> Result<ToolChoice, Error> {
    match (choice.value.as_str(), choice.value["type"].as_str()) {
        (Some("auto"), _) => Ok(ToolChoice::Auto),
        (Some("none"), _) => Ok(ToolChoice::None),
        (Some("required"), _) => Ok(ToolChoice::Required),
        (_, Some("function")) => function_name(choice).map(ToolChoice::Named),
        (_, Some("allowed_tools")) => parse_allowed(choice.get("allowed_tools").object()?),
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
    reference.get("function").get("name").name()
}

fn parse_format(format: &Field) -> Result<Format, Error> {
    let kind = format.object()?.get("type");
    let inline = format.get("schema");
    match kind.str()? {
        "text" => Ok(Format::Text),
        // llama-server's way to give a schema.
        "json_object" if inline.is_set() => parse_schema(format),
        "json_object" => Ok(Format::JsonObject),
        "json_schema" => parse_schema(format.get("json_schema").object()?),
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

fn parse_stop(stop: &Field) -> Result<Vec<String>, Error> {
    let strings = match stop.value {
        Value::String(one) => vec![one.as_str()],
        Value::Array(_) | Value::Null => stop.list_or_empty(Field::str)?,
        _ => return Err(stop.expected("a string or an array of strings")),
    };
    Ok(strings.into_iter().filter(|string| !string.is_empty()).map(Into::into).collect())
}
