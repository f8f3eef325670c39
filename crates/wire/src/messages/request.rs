//! A client's request, read into a turn.

use std::sync::Arc;

use groundfloor_core::{Api, Error, Message, Original, Status, ToolChoice, Turn};

use crate::conversation::{Conversation, join_parts, parse_call};
use crate::failure::THREADS;
use crate::field::Field;
use crate::options::{parse_format, parse_stop};
use crate::review::review;
use crate::tools::parse_functions;
use crate::{Failure, Request, json, sampling};

const HONOURED: [&str; 7] =
    ["messages", "system", "max_tokens", "stop_sequences", "output_config", "output_format", "cache_control"];

/// Reads the body of `POST /v1/messages`, or of its `count_tokens`.
pub fn parse_request(bytes: &[u8]) -> Result<Request, Failure> {
    let value = json::parse(bytes)?;
    let body = Field::new(&value, "");
    // On this code, the SDK's tool runner sends whole histories instead.
    if body.object()?.get("thread").is_set() {
        return Err(Failure::new(400, THREADS, "threads are not stored here; send the whole conversation"));
    }
    let mut notes = review(&body, &HONOURED)?;
    let mut conversation = Conversation::default();
    body.get("system").optional(|system| conversation.instruct(system))?;
    body.get("messages").list(|message| parse_message(message, &mut conversation))?;
    let opening =
        match conversation.messages.pop_if(|last| matches!(last, Message::Assistant { calls, .. } if calls.is_empty()))
        {
            Some(last) => last.text().into(),
            None => String::new(),
        };
    let (choice, format) = (body.get("tool_choice"), body.get("output_config").get("format"));
    let turn = Turn {
        tools: parse_functions(&body.get("tools"), &mut notes)?,
        tool_choice: choice.optional(parse_tool_choice)?.unwrap_or(ToolChoice::Auto),
        parallel_calls: !choice.get("disable_parallel_tool_use").bool_or(false)?,
        format: parse_format(&if format.is_set() { format } else { body.get("output_format") })?,
        sampling: sampling::parse(&body)?,
        max_tokens: body.get("max_tokens").optional(Field::count)?,
        stop: parse_stop(&body.get("stop_sequences"))?,
        opening,
        ..conversation.into_turn(&body.get("messages"))?
    };
    let mut request = Request::read(turn, &body, notes)?;
    request.turn.original = Some(Arc::new(Original { api: Api::Anthropic, body: value }));
    Ok(request)
}

fn parse_message(message: &Field, conversation: &mut Conversation) -> Result<(), Error> {
    let (role, content) = (message.object()?.get("role"), message.get("content"));
    let is_assistant = match role.str()? {
        "system" => return conversation.instruct(&content),
        "user" => false,
        "assistant" => true,
        _ => return Err(role.expected("user, assistant or system")),
    };
    let blocks = if content.value.is_array() { content.list(|block| Ok(block.clone()))? } else { Vec::new() };
    let of_type = |kind: &'static str| blocks.iter().filter(move |block| block.value["type"] == kind);
    for result in of_type("tool_result") {
        // Many clients never set the flag, so only a true one says anything.
        let status = if result.get("is_error").bool_or(false)? { Status::Failed } else { Status::Unknown };
        let (call_id, text) = (result.get("tool_use_id").str()?.into(), conversation.content(&result.get("content"))?);
        conversation.messages.push(Message::ToolResult { call_id, text, status });
    }
    let said: Vec<&Field> = blocks
        .iter()
        .filter(|block| !["tool_result", "tool_use"].iter().any(|kind| block.value["type"] == *kind))
        .collect();
    let text = match blocks.is_empty() {
        true => conversation.content(&content)?,
        false => join_parts(&said.iter().map(|block| conversation.part(block)).collect::<Result<Vec<_>, _>>()?),
    };
    if is_assistant {
        let calls = of_type("tool_use").map(|call| parse_call(&call.get("id"), &call.get("name"), &call.get("input")));
        conversation.messages.push(Message::Assistant { text, calls: calls.collect::<Result<_, _>>()? });
    } else if blocks.is_empty() || !said.is_empty() {
        conversation.messages.push(Message::User(text));
    }
    Ok(())
}

fn parse_tool_choice(choice: &Field) -> Result<ToolChoice, Error> {
    let kind = choice.object()?.get("type");
    match kind.str()? {
        "auto" => Ok(ToolChoice::Auto),
        "none" => Ok(ToolChoice::None),
        "any" => Ok(ToolChoice::Required),
        "tool" => choice.get("name").name().map(ToolChoice::Named),
        _ => Err(kind.expected(r#""auto", "any", "tool" or "none""#)),
    }
}
