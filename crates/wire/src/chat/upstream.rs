//! The client's side: a turn written for another server, and that server's reply.

use groundfloor_core::{Error, Finish, Format, Reply, Tool, ToolChoice, Turn, Usage, plan_schema};
use serde_json::{Value, json};

use super::messages::parse_assistant;
use super::{message_body, parse_error, sampling};
use crate::field::Field;
use crate::json;

/// The body of an unstreamed request. Defaults are left out, since servers differ in what they accept.
pub fn request_body(turn: &Turn, model: &str) -> Value {
    let has_tools = !turn.tools.is_empty();
    let fields = [
        ("model", json!(model)),
        ("messages", turn.messages.iter().map(message_body).collect()),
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
    let unreadable = |error| Error::Backend(format!("the server's reply is not a chat completion: {error}"));
    let body = json::parse(bytes).map_err(unreadable)?;
    if !body["error"].is_null() {
        return Err(parse_error(200, bytes));
    }
    let choice = &body["choices"][0];
    let message = Field::new(&choice["message"], "choices[0].message");
    let (text, mut calls) = message.object().and_then(parse_assistant).map_err(unreadable)?;
    // Servers say "stop" beside calls, and "tool_calls" beside none.
    let finish = match choice["finish_reason"].as_str() {
        Some("length") => Finish::Length,
        _ if calls.is_empty() => Finish::Stop,
        _ => Finish::ToolCalls,
    };
    if finish == Finish::Length {
        calls.retain(|call| json::parse(call.arguments.as_bytes()).is_ok());
    }
    let count = |pointer| body.pointer(pointer).and_then(Value::as_u64).unwrap_or(0) as usize;
    let usage = Usage {
        prompt_tokens: count("/usage/prompt_tokens"),
        cached_tokens: count("/usage/prompt_tokens_details/cached_tokens").max(count("/timings/cache_n")),
        completion_tokens: count("/usage/completion_tokens"),
    };
    Ok(Reply { text, calls, finish, usage, report: serde_json::from_value(body["groundfloor"].clone()).ok() })
}
