//! A stand-in for an upstream API. It refuses what Anthropic's SDK and documentation say the real one does.

use std::collections::{HashSet, VecDeque};
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

#[derive(Clone)]
pub enum Act {
    Say,
    /// Calls the first tool with these arguments.
    Call(&'static str),
    /// Sends these events and no others.
    Send(Vec<Value>),
    Fail(u16, &'static [(&'static str, &'static str)]),
    /// Begins a reply with these words, then sends an error event.
    FailAfter(&'static str),
    /// Begins a reply with these words, then closes the stream.
    EndAfter(&'static str),
    /// Begins a reply with these words, then says nothing more.
    HangAfter(&'static str),
}

#[derive(Default)]
pub struct Seen {
    acts: Mutex<VecDeque<Act>>,
    pub requests: Mutex<Vec<(HeaderMap, Value)>>,
    /// Streams that are hanging now.
    pub hanging: AtomicUsize,
}

pub struct StandIn {
    pub url: String,
    pub seen: Arc<Seen>,
    _runtime: Runtime,
}

impl StandIn {
    /// Plays the acts in turn, and then repeats the last.
    pub fn playing(acts: &[Act]) -> Self {
        let (runtime, seen) =
            (Runtime::new().unwrap(), Arc::new(Seen { acts: Mutex::new(acts.to_vec().into()), ..Seen::default() }));
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, Router::new().fallback(answer).with_state(seen.clone())).into_future());
        Self { url, seen, _runtime: runtime }
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.seen.requests.lock().unwrap().iter().map(|(_, body)| body.clone()).collect()
    }
}

struct Hanging(Arc<Seen>);

impl Drop for Hanging {
    fn drop(&mut self) {
        self.0.hanging.fetch_sub(1, Ordering::Relaxed);
    }
}

async fn answer(State(seen): State<Arc<Seen>>, uri: Uri, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    let is_claude = uri.path() == "/v1/messages";
    let error = |kind: &str, message: String| json!({"type": "error", "error": {"type": kind, "message": message}});
    seen.requests.lock().unwrap().push((headers.clone(), body.clone()));
    if let Err(fault) = if is_claude { check_for_claude(&headers, &body) } else { check_for_openai(&body) } {
        return (StatusCode::BAD_REQUEST, Json(error("invalid_request_error", fault.into()))).into_response();
    }
    let act = {
        let mut acts = seen.acts.lock().unwrap();
        if acts.len() > 1 { acts.pop_front().unwrap() } else { acts[0].clone() }
    };
    let events = match act {
        Act::Fail(status, headers_to_send) => {
            let mut response = (
                StatusCode::from_u16(status).unwrap(),
                Json(error("api_error", format!("bad: {:?}", headers.get("authorization")))),
            )
                .into_response();
            headers_to_send
                .iter()
                .for_each(|(name, value)| _ = response.headers_mut().insert(*name, value.parse().unwrap()));
            return response;
        }
        Act::Send(ref events) => events.clone(),
        Act::Say => [opening(is_claude, "Hello"), ending(is_claude, None)].concat(),
        Act::Call(arguments) => {
            [opening(is_claude, ""), ending(is_claude, Some((&body["tools"][0], arguments)))].concat()
        }
        Act::FailAfter(text) => {
            [opening(is_claude, text), vec![error("overloaded_error", "Overloaded".into())]].concat()
        }
        Act::EndAfter(text) | Act::HangAfter(text) => opening(is_claude, text),
    };
    let written = |event: &Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {}\n\n", event.as_str().map_or(event.to_string(), String::from)),
    };
    let hanging =
        matches!(act, Act::HangAfter(_)).then(|| (seen.hanging.fetch_add(1, Ordering::Relaxed), Hanging(seen)));
    let rest = stream::iter(hanging).then(|hanging| async move { (std::future::pending::<String>().await, hanging).0 });
    let text = stream::iter([events.iter().map(written).collect::<String>()]).chain(rest).map(Ok::<_, Infallible>);
    ([("content-type", "text/event-stream")], Body::from_stream(text)).into_response()
}

fn opening(is_claude: bool, text: &str) -> Vec<Value> {
    if !is_claude {
        return vec![json!({"choices": [{"delta": {"content": text}}]})];
    }
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 5, "output_tokens": 1});
    vec![
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "ping"}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Hmm."}}),
        json!({"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": text}}),
    ]
}

fn ending(is_claude: bool, call: Option<(&Value, &str)>) -> Vec<Value> {
    let mut events = Vec::new();
    if let Some((tool, arguments)) = call {
        let halves = <[&str; 2]>::from(arguments.split_at(arguments.len() / 2));
        let delta = |part: Value| json!({"choices": [{"delta": {"tool_calls": [part]}}]});
        events.push(match is_claude {
            true => json!({"type": "content_block_start", "index": 2, "content_block": {"type": "tool_use", "id": "toolu_1", "name": tool["name"], "input": {}}}),
            false => delta(json!({"id": "call_1", "function": {"name": tool["function"]["name"]}})),
        });
        events.extend(halves.map(|half| match is_claude {
            true => json!({"type": "content_block_delta", "index": 2, "delta": {"type": "input_json_delta", "partial_json": half}}),
            false => delta(json!({"function": {"arguments": half}})),
        }));
    }
    let reason = if call.is_some() { "tool_use" } else { "end_turn" };
    events.extend(match is_claude {
        true => [
            json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 7}}),
            json!({"type": "message_stop"}),
        ],
        false => [json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}), json!("[DONE]")],
    });
    events
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn is_word(value: &Value, longest: usize) -> bool {
    value.as_str().is_some_and(|text| {
        (1..=longest).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    })
}

fn require(holds: bool, fault: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(fault) }
}

fn check_tool(name: &Value, schema: &Value) -> Result<(), &'static str> {
    require(is_word(name, 64), "a tool's name")?;
    require(
        schema["type"] == "object" && ["anyOf", "oneOf", "allOf"].iter().all(|key| schema.get(key).is_none()),
        "a tool's schema",
    )
}

fn check_for_openai(body: &Value) -> Result<(), &'static str> {
    items(&body["tools"])
        .iter()
        .try_for_each(|tool| check_tool(&tool["function"]["name"], &tool["function"]["parameters"]))?;
    let mut open = Vec::new();
    for message in items(&body["messages"]) {
        require(
            if message["role"] == "tool" { open.contains(&&message["tool_call_id"]) } else { open.is_empty() },
            "calls and results",
        )?;
        require(message["role"] == "user" || !message["content"].is_array(), "parts outside a user's message")?;
        open.retain(|id| **id != message["tool_call_id"]);
        open.extend(items(&message["tool_calls"]).iter().map(|call| &call["id"]));
        require(open.iter().all(|id| is_word(id, 40)), "a call's id")?;
    }
    Ok(())
}

fn check_for_claude(headers: &HeaderMap, body: &Value) -> Result<(), &'static str> {
    let known = [
        "model",
        "messages",
        "max_tokens",
        "stream",
        "system",
        "tools",
        "tool_choice",
        "stop_sequences",
        "output_config",
        "metadata",
        "thinking",
    ];
    require(
        headers.contains_key("anthropic-version") && body["max_tokens"].is_u64(),
        "the version and max_tokens are required",
    )?;
    require(
        body.as_object().unwrap().iter().all(|(key, value)| known.contains(&key.as_str()) && !value.is_null()),
        "an unknown field, or sampling",
    )?;
    require(
        !["any", "tool"].iter().any(|kind| body["tool_choice"]["type"] == *kind)
            && body["thinking"]["type"] != "disabled",
        "a forced call",
    )?;
    items(&body["tools"]).iter().try_for_each(|tool| check_tool(&tool["name"], &tool["input_schema"]))?;
    let (messages, mut ids, mut open) = (items(&body["messages"]), HashSet::new(), Vec::new());
    require(messages.len() % 2 == 1, "a prefilled reply")?;
    for (at, message) in messages.iter().enumerate() {
        let blocks = items(&message["content"]);
        require(message["role"] == ["user", "assistant"][at % 2] && !blocks.is_empty(), "roles must alternate")?;
        let results: Vec<&Value> = blocks
            .iter()
            .take_while(|block| block["type"] == "tool_result")
            .map(|block| &block["tool_use_id"])
            .collect();
        require(results == open, "each call needs its result first in the next message")?;
        require(blocks.iter().all(|block| block["text"] != ""), "empty text")?;
        let calls = blocks.iter().filter(|block| block["type"] == "tool_use");
        open = calls.clone().map(|call| &call["id"]).collect();
        require(
            calls.into_iter().all(|call| {
                is_word(&call["id"], 256)
                    && ids.insert(call["id"].clone())
                    && is_word(&call["name"], 64)
                    && call["input"].is_object()
            }),
            "a call",
        )?;
    }
    Ok(())
}
