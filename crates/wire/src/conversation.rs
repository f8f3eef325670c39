//! A conversation as each API's reader builds it up: messages, and what they hold besides text.

use groundfloor_core::{Attachment, Call, Error, Finish, Message, Turn};
use serde_json::Value;

use crate::field::Field;

/// Claude Code opens its system prompt with such a line, which changes at every request and would void the cache.
const BILLING_HEADER: &str = "x-anthropic-billing-header:";

#[derive(Default)]
pub(crate) struct Conversation {
    pub messages: Vec<Message>,
    attachments: Vec<Attachment>,
}

impl Conversation {
    /// The text of the next message's content, which is a string or parts in any API's form. Other parts are attached.
    pub fn content(&mut self, content: &Field) -> Result<String, Error> {
        match content.value {
            Value::Null | Value::String(_) => content.str_or("").map(Into::into),
            Value::Array(_) => Ok(join_parts(&content.list(|part| self.part(part))?)),
            _ => Err(content.expected("a string or an array of parts")),
        }
    }

    /// A part's text. Nothing, if it is an attachment or a model's private thinking.
    pub fn part<'a>(&mut self, part: &Field<'a>) -> Result<&'a str, Error> {
        let kind = part.object()?.get("type");
        let (is_image, holder) = match kind.str_or("text")? {
            "text" | "input_text" | "output_text" => return part.get("text").str(),
            "refusal" => return part.get("refusal").str(),
            "thinking" | "redacted_thinking" => return Ok(""),
            "document" if part.value["source"]["type"] == "text" => return part.get("source").get("data").str(),
            "image" | "image_url" | "input_image" => (true, part.value),
            "file" => (false, &part.value["file"]),
            "document" | "input_file" | "input_audio" => (false, part.value),
            // What a vendor's own tools did or found.
            "search_result" | "tool_reference" | "container_upload" => (false, &Value::Null),
            other if other.ends_with("_tool_use") || other.ends_with("_tool_result") => (false, &Value::Null),
            _ => return Err(kind.expected("that of a text, an image or a file")),
        };
        let source = &holder["source"];
        let places = [
            &holder["image_url"]["url"],
            &holder["image_url"],
            &holder["file_data"],
            &holder["file_url"],
            &source["url"],
        ];
        let inline = source["media_type"].as_str().zip(source["data"].as_str());
        let url = inline.map(|(kind, data)| format!("data:{kind};base64,{data}"));
        let url = url.or_else(|| places.into_iter().find_map(Value::as_str).map(String::from)).unwrap_or_default();
        self.attachments.push(Attachment { message: self.messages.len(), param: kind.path().into(), is_image, url });
        Ok("")
    }

    pub fn instruct(&mut self, content: &Field) -> Result<(), Error> {
        let text = self.content(content)?;
        let after_header =
            text.strip_prefix(BILLING_HEADER).map(|rest| rest.split_once('\n').map_or("", |(_, rest)| rest));
        self.messages.push(Message::System(after_header.unwrap_or(&text).into()));
        Ok(())
    }

    /// Adds a call to the assistant's message, which some APIs send as an item of its own.
    pub fn call(&mut self, call: Call) {
        match self.messages.last_mut() {
            Some(Message::Assistant { calls, .. }) => calls.push(call),
            _ => self.messages.push(Message::Assistant { text: String::new(), calls: vec![call] }),
        }
    }

    /// `field` is where the messages came from.
    pub fn into_turn(self, field: &Field) -> Result<Turn, Error> {
        if self.messages.is_empty() {
            return Err(field.invalid("must hold at least one message"));
        }
        Ok(Turn { attachments: self.attachments, ..Turn::new(self.messages, Vec::new()) })
    }
}

/// Puts a line break between parts only where their words would otherwise run together.
pub(crate) fn join_parts(parts: &[&str]) -> String {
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

/// A call whose arguments are JSON text, or as some servers send them, an object or nothing at all.
pub(crate) fn parse_call(id: &Field, name: &Field, arguments: &Field) -> Result<Call, Error> {
    let arguments = match arguments.value {
        Value::String(text) if !text.is_empty() => text.clone(),
        Value::String(_) | Value::Null => "{}".into(),
        other => other.to_string(),
    };
    let call = Call::new(name.name()?, arguments);
    Ok(match id.str_or("")? {
        "" => call,
        id => Call { id: id.into(), ..call },
    })
}

/// Keeps the calls that another server finished. The last of a cut reply may be empty because it had only begun.
pub(crate) fn keep_finished(calls: &mut Vec<Call>, finish: Finish) {
    if finish != Finish::ToolCalls {
        calls.pop_if(|last| last.arguments == "{}");
        calls.retain(|call| finish == Finish::Length && crate::json::parse(call.arguments.as_bytes()).is_ok());
    }
}

/// A message's content with its attachments, each written by `part`. Plain text if it has none.
pub(crate) fn content_body(turn: &Turn, message: usize, part: fn(&Attachment) -> Value) -> Value {
    let text = turn.messages[message].text();
    let attached = turn.attachments.iter().filter(|attachment| attachment.message == message).map(part);
    match attached.collect::<Vec<_>>() {
        parts if parts.is_empty() => text.into(),
        parts => parts
            .into_iter()
            .chain((!text.is_empty()).then(|| serde_json::json!({"type": "text", "text": text})))
            .collect(),
    }
}
