//! A turn written for Claude.

use groundfloor_core::{Api, Attachment, Error, Format, Message, Status, ToolChoice, Turn};
use serde_json::{Value, json};

use super::reply::call_block;
use crate::aliases::{Ids, check_attachments, entries, plain_root, rename};
use crate::conversation::content_body;

/// The `anthropic-version` that the bodies here are written for.
pub const VERSION: &str = "2026-10-21";

pub const BETA_HEADER: &str = "anthropic-beta";

/// The body of a streamed request: the client's own if it speaks this API, and otherwise a translation.
pub fn upstream_body(turn: &Turn, model: &str) -> Result<Value, Error> {
    let mut body = match &turn.original {
        Some(original) if original.api == Api::Anthropic => original.body.clone(),
        _ => check_attachments(turn).map(|()| translate(turn))?,
    };
    (body["model"], body["stream"]) = (model.into(), true.into());
    // The API demands a cap, and thinking counts against it.
    body["max_tokens"] = turn.max_tokens.unwrap_or(Turn::DEFAULT_MAX_TOKENS).into();
    // The vendor's own tools were skipped, so a call to one could not be passed on.
    if let Some(Value::Array(tools)) = body.get_mut("tools") {
        tools.retain(|tool| matches!(tool["type"].as_str(), None | Some("custom" | "function")));
    }
    // The newer models refuse sampling, `thinking: disabled`, a forced call and a prefilled reply.
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|key, value| {
            !(["temperature", "top_p", "top_k"].contains(&key.as_str())
                || key == "thinking" && value["type"] == "disabled"
                || ["tools", "tool_choice"].contains(&key.as_str()) && turn.tools.is_empty()
                || value.is_null())
        });
    }
    let mut choice = json!({"type": if turn.tool_choice == ToolChoice::None { "none" } else { "auto" }});
    if !turn.parallel_calls && turn.tool_choice != ToolChoice::None {
        choice["disable_parallel_tool_use"] = true.into();
    }
    if body["tools"][0].is_object() {
        body["tool_choice"] = choice;
    }
    for tool in entries(&mut body, "tools") {
        rename(tool.get_mut("name"));
        plain_root(tool.get_mut("input_schema"));
    }
    let mut messages: Vec<Value> = entries(&mut body, "messages").map(Value::take).collect();
    messages.pop_if(|last| last["role"] == "assistant" && !turn.opening.is_empty());
    messages.extend(orders(turn).map(|order| json!({"role": "user", "content": order})));
    body["messages"] = alternating(messages).into();
    Ok(body)
}

/// In words, what the API is not asked for by a field.
fn orders(turn: &Turn) -> impl Iterator<Item = String> {
    let names = |names: &[String]| {
        let mut names = Value::from(names);
        names.as_array_mut().into_iter().flatten().for_each(|name| rename(Some(name)));
        names
    };
    let choice = match &turn.tool_choice {
        ToolChoice::Auto | ToolChoice::None => None,
        ToolChoice::Required => Some("You must reply with a call to one of the tools.".into()),
        ToolChoice::Named(name) => {
            Some(format!("You must reply with a call to the tool {}.", names(std::slice::from_ref(name))[0]))
        }
        ToolChoice::Allowed { names: allowed, required: true } => {
            Some(format!("You must reply with a call to one of {}.", names(allowed)))
        }
        ToolChoice::Allowed { names: allowed, .. } => Some(format!("Call no tool other than {}.", names(allowed))),
    };
    let is_own = turn.original.as_ref().is_some_and(|original| original.api == Api::Anthropic);
    let format = match &turn.format {
        Format::JsonObject => Some("Answer with one JSON object and nothing else: no code fence.".into()),
        Format::JsonSchema { schema, .. } if !is_own && !is_enforceable(schema) => {
            Some(format!("Answer with nothing but JSON that fits this schema, and no code fence:\n{schema}"))
        }
        _ => None,
    };
    [choice, format, turn.continuation()].into_iter().flatten()
}

/// Whether structured output takes the schema as it is: closed objects, and only the plainest keywords.
fn is_enforceable(schema: &Value) -> bool {
    let Some(node) = schema.as_object() else { return false };
    let is_closed = schema["type"] != "object" || schema["additionalProperties"] == false;
    is_closed
        && node.iter().all(|(key, value)| match key.as_str() {
            "type" | "description" | "title" | "enum" | "const" | "required" | "additionalProperties" | "$ref" => true,
            "properties" | "$defs" => value.as_object().is_some_and(|named| named.values().all(is_enforceable)),
            "anyOf" => value.as_array().is_some_and(|parts| parts.iter().all(is_enforceable)),
            "items" => is_enforceable(value),
            _ => false,
        })
}

fn translate(turn: &Turn) -> Value {
    let opening = turn
        .messages
        .iter()
        .take_while(|message| matches!(message, Message::System(_)))
        .count()
        .min(turn.messages.len().saturating_sub(1));
    let system: Vec<&str> =
        turn.messages[..opening].iter().map(Message::text).filter(|text| !text.trim().is_empty()).collect();
    let message = |at: usize| match &turn.messages[at] {
        Message::System(_) | Message::User(_) => {
            json!({"role": "user", "content": content_body(turn, at, attachment_block)})
        }
        Message::Assistant { text, calls } => {
            let blocks = [json!({"type": "text", "text": text})].into_iter().chain(calls.iter().map(call_block));
            json!({"role": "assistant", "content": Value::from_iter(blocks)})
        }
        Message::ToolResult { call_id, status, .. } => {
            let content = content_body(turn, at, attachment_block);
            let mut result = json!({"type": "tool_result", "tool_use_id": call_id, "content": content});
            if *status == Status::Failed {
                result["is_error"] = true.into();
            }
            json!({"role": "user", "content": [result]})
        }
    };
    let tools = turn
        .tools
        .iter()
        .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}));
    let format = match &turn.format {
        Format::JsonSchema { schema, .. } if is_enforceable(schema) => {
            json!({"format": {"type": "json_schema", "schema": schema}})
        }
        _ => Value::Null,
    };
    json!({
        "system": (!system.is_empty()).then(|| system.join("\n\n")),
        "messages": Value::from_iter((opening..turn.messages.len()).map(message)),
        "tools": (!turn.tools.is_empty()).then(|| Value::from_iter(tools)),
        "stop_sequences": (!turn.stop.is_empty()).then_some(&turn.stop),
        "output_config": format,
    })
}

fn attachment_block(attachment: &Attachment) -> Value {
    let inline = attachment.url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    let source = match inline {
        Some((kind, data)) => json!({"type": "base64", "media_type": kind, "data": data}),
        None => json!({"type": "url", "url": attachment.url}),
    };
    json!({"type": if attachment.is_image { "image" } else { "document" }, "source": source})
}

/// Users and the assistant by turns, results ahead of any text, and nothing that is empty or was private thinking.
fn alternating(messages: Vec<Value>) -> Vec<Value> {
    let (mut merged, mut ids) = (Vec::<(bool, Vec<Value>)>::new(), Ids::default());
    for mut message in messages {
        // Only some models take a system message in mid-conversation.
        let is_assistant = message["role"] == "assistant";
        let blocks = match message["content"].take() {
            Value::Array(blocks) => blocks,
            text => vec![json!({"type": "text", "text": text})],
        };
        for mut block in blocks {
            match block["type"].as_str() {
                Some("text") if block["text"].as_str().is_none_or(|text| text.trim().is_empty()) => continue,
                Some("thinking" | "redacted_thinking") => continue,
                Some("tool_use") => {
                    ids.of_call(block.get_mut("id"));
                    rename(block.get_mut("name"));
                }
                _ => ids.of_result(block.get_mut("tool_use_id")),
            }
            match merged.last_mut() {
                Some((role, blocks)) if *role == is_assistant => blocks.push(block),
                _ => merged.push((is_assistant, vec![block])),
            }
        }
    }
    if merged.last().is_none_or(|(is_assistant, _)| *is_assistant) {
        merged.push((false, vec![json!({"type": "text", "text": "Go on."})]));
    }
    let message = |(is_assistant, mut blocks): (bool, Vec<Value>)| {
        blocks.sort_by_key(|block| block["type"] != "tool_result");
        json!({"role": if is_assistant { "assistant" } else { "user" }, "content": blocks})
    };
    merged.into_iter().map(message).collect()
}
