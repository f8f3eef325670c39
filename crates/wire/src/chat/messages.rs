//! Messages and calls, in both directions.

use groundfloor_core::{Call, Error, Message};
use serde_json::{Value, json};

use crate::field::Field;

/// Reads a `messages` array.
pub fn parse_messages(messages: &Value) -> Result<Vec<Message>, Error> {
    let field = Field::new(messages, "messages");
    let messages = field.list(parse_message)?;
    if messages.is_empty() { Err(field.invalid("must hold at least one message")) } else { Ok(messages) }
}

fn parse_message(message: &Field) -> Result<Message, Error> {
    let role = message.object()?.get("role");
    let text = || parse_content(&message.get("content"));
    match role.str()? {
        "system" | "developer" => Ok(Message::System(text()?)),
        "user" => Ok(Message::User(text()?)),
        "assistant" => parse_assistant(message).map(|(text, calls)| Message::Assistant { text, calls }),
        "tool" => Ok(Message::ToolResult { call_id: message.get("tool_call_id").str()?.into(), text: text()? }),
        "function" => Err(role.invalid("\"function\" is not supported; send a \"tool\" message")),
        _ => Err(role.expected("system, developer, user, assistant or tool")),
    }
}

pub(super) fn parse_assistant(message: &Field) -> Result<(String, Vec<Call>), Error> {
    for (key, advice) in [("function_call", "use `tool_calls`"), ("audio", "the model reads only text")] {
        let field = message.get(key);
        if field.is_set() {
            return Err(field.invalid(format!("is not supported; {advice}")));
        }
    }
    let mut text = parse_content(&message.get("content"))?;
    if text.is_empty() {
        text = message.get("refusal").str_or("")?.into();
    }
    Ok((text, message.get("tool_calls").list_or_empty(parse_call)?))
}

fn parse_content(content: &Field) -> Result<String, Error> {
    match content.value {
        Value::Null | Value::String(_) => content.str_or("").map(Into::into),
        Value::Array(_) => Ok(join_parts(&content.list(parse_part)?)),
        _ => Err(content.expected("a string or an array of text parts")),
    }
}

fn parse_part<'a>(part: &Field<'a>) -> Result<&'a str, Error> {
    let kind = part.object()?.get("type");
    match kind.str_or("text")? {
        key @ ("text" | "refusal") => part.get(key).str(),
        _ => Err(kind.invalid("must be \"text\"; images, audio and files are not supported")),
    }
}

/// Puts a line break between parts only where their words would otherwise run together.
fn join_parts(parts: &[&str]) -> String {
    let is_word = |c: char| !c.is_whitespace();
    let mut text = String::new();
    for part in parts {
        if text.ends_with(is_word) && part.starts_with(is_word) {
            text.push('\n');
        }
        text.push_str(part);
    }
    text
}

fn parse_call(entry: &Field) -> Result<Call, Error> {
    let function = entry.object()?.get("function");
    // Some servers send an object, or nothing at all for a tool without parameters.
    let arguments = match function.object()?.get("arguments").value {
        Value::String(text) if !text.is_empty() => text.clone(),
        Value::String(_) | Value::Null => "{}".into(),
        other => other.to_string(),
    };
    let call = Call::new(function.get("name").name()?, arguments);
    Ok(match entry.get("id").str_or("")? {
        "" => call,
        id => Call { id: id.into(), ..call },
    })
}

/// One entry of a `messages` array.
pub fn message_body(message: &Message) -> Value {
    match message {
        Message::System(text) => json!({"role": "system", "content": text}),
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::Assistant { text, calls } => assistant_body(text, calls),
        Message::ToolResult { call_id, text } => json!({"role": "tool", "tool_call_id": call_id, "content": text}),
    }
}

pub(super) fn assistant_body(text: &str, calls: &[Call]) -> Value {
    if calls.is_empty() {
        return json!({"role": "assistant", "content": text});
    }
    let content = Some(text).filter(|text| !text.is_empty());
    json!({"role": "assistant", "content": content, "tool_calls": Value::from_iter(calls.iter().map(call_body))})
}

pub(super) fn call_body(call: &Call) -> Value {
    json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}})
}
