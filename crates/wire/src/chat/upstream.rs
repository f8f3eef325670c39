//! The client's side: a turn written for another server, and that server's reply.

use groundfloor_core::{Api, CacheWrites, Error, Finish, Format, Reply, Tool, ToolChoice, Turn, Usage, plan_schema};
use serde_json::{Value, json};

use super::messages::{messages_body, parse_assistant};
use crate::aliases::{Ids, check_attachments, entries, plain_root, rename};
use crate::conversation::keep_finished;
use crate::field::Field;
use crate::upstream_error::{broken_off, parse_error, unreadable};
use crate::{json, sampling};

/// The body of an unstreamed request. Defaults are left out, since servers differ in what they accept.
pub fn request_body(turn: &Turn, model: &str) -> Value {
    let has_tools = !turn.tools.is_empty();
    let fields = [
        ("model", json!(model)),
        ("messages", messages_body(turn)),
        ("tools", if has_tools { turn.tools.iter().map(tool_body).collect() } else { Value::Null }),
        ("tool_choice", tool_choice_body(&turn.tool_choice)),
        // Always stated: OpenAI's default is true and llama-server's is false.
        ("parallel_tool_calls", json!(has_tools.then_some(turn.parallel_calls))),
        ("response_format", format_body(&turn.format)),
        ("max_tokens", json!(turn.max_tokens)),
        ("stop", json!((!turn.stop.is_empty()).then_some(&turn.stop))),
    ];
    fields.into_iter().chain(sampling::fields(&turn.sampling)).filter(|(_, value)| !value.is_null()).collect()
}

/// The body of a streamed request to a tier: the client's own if it speaks this API, and otherwise a translation.
///
/// `cap_field` is the name under which this server takes the token cap.
pub fn upstream_body(turn: &Turn, model: &str, cap_field: &str) -> Result<Value, Error> {
    let mut body = match &turn.original {
        Some(original) if original.api == Api::OpenAi => original.body.clone(),
        _ => check_attachments(turn).map(|()| request_body(turn, model))?,
    };
    if let Some(fields) = body.as_object_mut() {
        // Reasoning models refuse a temperature, so one that the client never sent is left out.
        let is_unsent = turn.asked.omits_temperature;
        fields.retain(|key, _| {
            !(["max_tokens", "max_completion_tokens"].contains(&key.as_str()) || key == "temperature" && is_unsent)
        });
        fields.extend(turn.max_tokens.map(|most| (cap_field.into(), most.into())));
        fields.extend((!turn.tools.is_empty()).then(|| ("parallel_tool_calls".into(), turn.parallel_calls.into())));
    }
    (body["model"], body["stream"], body["stream_options"]) =
        (model.into(), true.into(), json!({"include_usage": true}));
    if !turn.tools.is_empty() {
        // Clients may send tools in other APIs' forms, which this server would not read.
        body["tools"] = turn.tools.iter().map(tool_body).collect();
    }
    for tool in entries(&mut body, "tools") {
        rename(tool.pointer_mut("/function/name"));
        plain_root(tool.pointer_mut("/function/parameters"));
    }
    rename(body.pointer_mut("/tool_choice/function/name"));
    let allowed =
        body.pointer_mut("/tool_choice/allowed_tools").into_iter().flat_map(|allowed| entries(allowed, "tools"));
    allowed.for_each(|tool| rename(tool.pointer_mut("/function/name")));
    let mut ids = Ids::default();
    for message in entries(&mut body, "messages") {
        ids.of_result(message.get_mut("tool_call_id"));
        for call in entries(message, "tool_calls") {
            ids.of_call(call.get_mut("id"));
            rename(call.pointer_mut("/function/name"));
        }
    }
    Ok(body)
}

fn tool_body(tool: &Tool) -> Value {
    let mut function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
    if tool.strict {
        function["strict"] = json!(true);
    }
    json!({"type": "function", "function": function})
}

fn tool_choice_body(choice: &ToolChoice) -> Value {
    let reference = |name: &String| json!({"type": "function", "function": {"name": name}});
    match choice {
        ToolChoice::Auto => Value::Null,
        ToolChoice::None => json!("none"),
        ToolChoice::Required => json!("required"),
        ToolChoice::Named(name) => reference(name),
        ToolChoice::Allowed { names, required } => {
            let mode = if *required { "required" } else { "auto" };
            let tools = Value::from_iter(names.iter().map(reference));
            json!({"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}})
        }
    }
}

fn format_body(format: &Format) -> Value {
    match format {
        Format::Text => Value::Null,
        Format::JsonObject => json!({"type": "json_object"}),
        Format::Plan => format_body(&Format::JsonSchema { schema: plan_schema(), strict: false }),
        Format::JsonSchema { schema, strict } => {
            json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": strict}})
        }
    }
}

/// Reads an unstreamed reply from any server. Only the message is required.
pub fn parse_reply(bytes: &[u8]) -> Result<Reply, Error> {
    let body = json::parse(bytes).map_err(unreadable)?;
    if !body["error"].is_null() {
        return Err(parse_error(200, bytes));
    }
    reply_of(&body)
}

pub(super) fn reply_of(body: &Value) -> Result<Reply, Error> {
    let choice = &body["choices"][0];
    let message = Field::new(&choice["message"], "choices[0].message");
    let (text, mut calls) = message.object().and_then(parse_assistant).map_err(unreadable)?;
    // Servers say "stop" beside calls, and "tool_calls" beside none.
    let finish = match choice["finish_reason"].as_str() {
        Some("abort" | "error") => return Err(broken_off()),
        Some("length") => Finish::Length,
        Some("content_filter") => Finish::ContentFilter,
        _ if message.value["refusal"].as_str().is_some_and(|refusal| !refusal.is_empty()) => Finish::ContentFilter,
        _ if calls.is_empty() => Finish::Stop,
        _ => Finish::ToolCalls,
    };
    keep_finished(&mut calls, finish);
    let count = |pointer| body.pointer(pointer).map_or(0, json::count);
    let usage = Usage {
        prompt_tokens: count("/usage/prompt_tokens"),
        cached_tokens: count("/usage/prompt_tokens_details/cached_tokens").max(count("/timings/cache_n")),
        completion_tokens: count("/usage/completion_tokens"),
        cache_writes: CacheWrites {
            for_minutes: count("/usage/prompt_tokens_details/cache_write_tokens"),
            for_an_hour: 0,
        },
    };
    Ok(Reply { text, calls, finish, usage, report: serde_json::from_value(body["groundfloor"].clone()).ok() })
}
