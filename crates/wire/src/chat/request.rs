//! A client's request, read into a turn.

use std::sync::Arc;

use groundfloor_core::{Api, Error, Original, Turn};

use super::messages::parse_conversation;
use crate::field::Field;
use crate::options::{parse_format, parse_stop, parse_tool_choice};
use crate::review::review;
use crate::tools::parse_tool;
use crate::{Request, json, sampling};

const HONOURED: [&str; 6] =
    ["messages", "response_format", "max_tokens", "max_completion_tokens", "stop", "parallel_tool_calls"];

/// Reads the body of `POST /v1/chat/completions`.
pub fn parse_request(bytes: &[u8]) -> Result<Request, Error> {
    let value = json::parse(bytes)?;
    let body = Field::new(&value, "");
    let notes = review(body.object()?, &HONOURED)?;
    let token_cap = |key| body.get(key).optional(Field::count);
    let conversation = parse_conversation(&body.get("messages"))?;
    let turn = Turn {
        tools: body.get("tools").list_or_empty(parse_tool)?,
        tool_choice: parse_tool_choice(&body.get("tool_choice"))?,
        parallel_calls: body.get("parallel_tool_calls").bool_or(true)?,
        format: parse_format(&body.get("response_format"))?,
        sampling: sampling::parse(&body)?,
        max_tokens: token_cap("max_tokens")?.into_iter().chain(token_cap("max_completion_tokens")?).min(),
        stop: parse_stop(&body.get("stop"))?,
        ..conversation
    };
    let include_usage = |options: &Field| options.object()?.get("include_usage").bool_or(false);
    let include_usage = body.get("stream_options").optional(include_usage)?.unwrap_or(false);
    let mut request = Request { include_usage, ..Request::read(turn, &body, notes)? };
    request.turn.original = Some(Arc::new(Original { api: Api::OpenAi, body: value }));
    Ok(request)
}
