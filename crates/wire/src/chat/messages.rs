//! Messages and calls, in both directions.

use groundfloor_core::{Attachment, Call, Error, Message, Turn};
use serde_json::{Value, json};

use crate::conversation::{Conversation, content_body, parse_call};
use crate::field::Field;

/// Reads a `messages` array that holds only text.
pub fn parse_messages(messages: &Value) -> Result<Vec<Message>, Error> {
    let turn = parse_conversation(&Field::new(messages, "messages"))?;
    turn.check_is_text().map(|()| turn.messages)
}

pub(super) fn parse_conversation(messages: &Field) -> Result<Turn, Error> {
    let mut conversation = Conversation::default();
    messages.list(|message| {
        let (role, content) = (message.object()?.get("role"), message.get("content"));
        let message = match role.str()? {
            "system" | "developer" => return conversation.instruct(&content),
            "user" => Message::User(conversation.content(&content)?),
            "assistant" => parse_assistant(message).map(|(text, calls)| Message::Assistant { text, calls })?,
            "tool" => Message::result(message.get("tool_call_id").str()?, conversation.content(&content)?),
            "function" => return Err(role.invalid("\"function\" is not supported; send a \"tool\" message")),
            _ => return Err(role.expected("system, developer, user, assistant or tool")),
        };
        conversation.messages.push(message);
        Ok(())
    })?;
    conversation.into_turn(messages)
}

pub(super) fn parse_assistant(message: &Field) -> Result<(String, Vec<Call>), Error> {
    for (key, advice) in [("function_call", "use `tool_calls`"), ("audio", "the model reads only text")] {
        let field = message.get(key);
        if field.is_set() {
            return Err(field.invalid(format!("is not supported; {advice}")));
        }
    }
    let mut text = Conversation::default().content(&message.get("content"))?;
    if text.is_empty() {
        text = message.get("refusal").str_or("")?.into();
    }
    let call = |entry: &Field| {
        let function = entry.object()?.get("function");
        parse_call(&entry.get("id"), &function.object()?.get("name"), &function.get("arguments"))
    };
    Ok((text, message.get("tool_calls").list_or_empty(call)?))
}

/// One entry of a `messages` array.
pub fn message_body(message: &Message) -> Value {
    match message {
        Message::System(text) => json!({"role": "system", "content": text}),
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::Assistant { text, calls } => assistant_body(text, calls),
        Message::ToolResult { call_id, .. } => {
            json!({"role": "tool", "tool_call_id": call_id, "content": message.marked_text()})
        }
    }
}

/// A turn's messages. Only a user's may hold attachments here, so those of results follow in one of their own.
pub(super) fn messages_body(turn: &Turn) -> Value {
    let (mut bodies, mut held) = (Vec::new(), Vec::new());
    for (at, message) in turn.messages.iter().enumerate() {
        let mut body = message_body(message);
        match message {
            Message::User(_) => body["content"] = content_body(turn, at, attachment_body),
            _ => {
                held.extend(turn.attachments.iter().filter(|attachment| attachment.message == at).map(attachment_body))
            }
        }
        bodies.push(body);
        if !held.is_empty() && !matches!(turn.messages.get(at + 1), Some(Message::ToolResult { .. })) {
            bodies.push(json!({"role": "user", "content": std::mem::take(&mut held)}));
        }
    }
    bodies.extend(turn.continuation().map(|order| json!({"role": "user", "content": order})));
    bodies.into()
}

fn attachment_body(attachment: &Attachment) -> Value {
    match attachment.is_image {
        true => json!({"type": "image_url", "image_url": {"url": attachment.url}}),
        false => json!({"type": "file", "file": {"filename": "document", "file_data": attachment.url}}),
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
