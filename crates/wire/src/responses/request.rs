//! A client's request, read into a turn.

use std::sync::Arc;

use groundfloor_core::{Error, Message, Turn};
use serde_json::{Value, json};

use super::reply::Keeping;
use super::{ResponseEncoder, Store};
use crate::conversation::{Conversation, parse_call};
use crate::field::Field;
use crate::options::{parse_format, parse_tool_choice};
use crate::review::review;
use crate::tools::parse_functions;
use crate::{Failure, Request, json, sampling};

const HONOURED: [&str; 6] =
    ["input", "instructions", "previous_response_id", "text", "max_output_tokens", "parallel_tool_calls"];

/// The fields that a response repeats, each with what it is when the request left it out.
const ECHOED: &str = r#"{"instructions": null, "max_output_tokens": null, "metadata": {}, "parallel_tool_calls": true,
    "previous_response_id": null, "store": true, "temperature": 0, "text": {"format": {"type": "text"}},
    "tool_choice": "auto", "tools": [], "top_p": 1}"#;

/// References may bring in this much, however short the request that holds them.
const MOST_REFERENCED_BYTES: usize = 8 << 20;

/// Reads the body of `POST /v1/responses`, and gives the encoder of its reply, which keeps it in `store`.
///
/// What is kept of a `local_only` request makes every later request that refers to it so too.
pub fn parse_request(
    bytes: &[u8],
    store: &Arc<Store>,
    local_only: bool,
) -> Result<(Request, ResponseEncoder), Failure> {
    let value = json::parse(bytes)?;
    let body = Field::new(&value, "");
    let mut notes = review(body.object()?, &HONOURED)?;
    let mut conversation = Conversation::default();
    body.get("instructions").optional(|instructions| conversation.instruct(instructions))?;

    let mut references = References { store, local_only };
    let previous = body.get("previous_response_id");
    let earlier = previous
        .is_set()
        .then(|| references.recall(&previous, "previous_response_not_found", Value::is_array))
        .transpose()?;
    let earlier = earlier.unwrap_or(json!([]));
    let mut history = Field::new(&earlier, previous.path())
        .list(|item| parse_item(item, &mut conversation).map(|()| item.value.clone()))?;
    let input = resolve(&body.get("input"), &mut references)?;
    history.extend(
        Field::new(&input, "input").list(|item| parse_item(item, &mut conversation).map(|()| item.value.clone()))?,
    );

    let turn = Turn {
        tools: parse_functions(&body.get("tools"), &mut notes)?,
        tool_choice: parse_tool_choice(&body.get("tool_choice"))?,
        parallel_calls: body.get("parallel_tool_calls").bool_or(true)?,
        format: parse_format(&body.get("text").get("format"))?,
        sampling: sampling::parse(&body)?,
        max_tokens: body.get("max_output_tokens").optional(Field::count)?,
        ..conversation.into_turn(&body.get("input"))?
    };
    let mut echo: Value = serde_json::from_str(ECHOED).expect("the defaults are JSON");
    for (key, field) in echo.as_object_mut().into_iter().flatten().filter(|(key, _)| !value[key].is_null()) {
        field.clone_from(&value[key]);
    }
    let local_only = references.local_only;
    let kept = body.get("store").bool_or(true)?.then(|| Keeping { store: store.clone(), history, local_only });
    Ok((Request { local_only, ..Request::read(turn, &body, notes)? }, ResponseEncoder::new(echo, kept)))
}

/// The input as an array of items, with each reference replaced by its item.
fn resolve(input: &Field, references: &mut References) -> Result<Value, Failure> {
    let items = match input.value {
        Value::String(text) => return Ok(json!([{"role": "user", "content": text}])),
        _ => input.list_or_empty(|item| item.object().cloned())?,
    };
    let (mut resolved, mut bytes) = (Vec::new(), 0);
    for item in items {
        let is_bare_id = ["type", "role"].iter().all(|key| !item.get(key).is_set()) && item.get("id").is_set();
        if item.value["type"] != "item_reference" && !is_bare_id {
            resolved.push(item.value.clone());
            continue;
        }
        let found = references.recall(&item.get("id"), "item_not_found", Value::is_object)?;
        bytes += found.to_string().len();
        if bytes > MOST_REFERENCED_BYTES {
            return Err(input.invalid(format!("refers to more than {MOST_REFERENCED_BYTES} bytes of items")).into());
        }
        resolved.push(found);
    }
    Ok(resolved.into())
}

/// What a request has drawn from the store.
struct References<'a> {
    store: &'a Store,
    local_only: bool,
}

impl References<'_> {
    fn recall(&mut self, id: &Field, code: &'static str, is_of_kind: fn(&Value) -> bool) -> Result<Value, Failure> {
        let problem = "names nothing that is stored here. Only recent responses are kept, and none across a restart; send the history itself";
        let found = self.store.get(id.str()?).filter(|(value, _)| is_of_kind(value));
        let (value, local_only) = found.ok_or_else(|| Failure { code, ..id.invalid(problem).into() })?;
        self.local_only |= local_only;
        Ok(value)
    }
}

fn parse_item(item: &Field, conversation: &mut Conversation) -> Result<(), Error> {
    let (kind, role, content) = (item.get("type"), item.get("role"), item.get("content"));
    let message = match kind.str_or("message")? {
        "message" => match role.str()? {
            "system" | "developer" => return conversation.instruct(&content),
            "user" => Message::User(conversation.content(&content)?),
            "assistant" => Message::Assistant { text: conversation.content(&content)?, calls: Vec::new() },
            _ => return Err(role.expected("system, developer, user or assistant")),
        },
        "function_call" => {
            conversation.call(parse_call(&item.get("call_id"), &item.get("name"), &item.get("arguments"))?);
            return Ok(());
        }
        "function_call_output" => {
            Message::result(item.get("call_id").str()?, conversation.content(&item.get("output"))?)
        }
        // Another model's private work.
        "reasoning" | "web_search_call" => return Ok(()),
        _ => return Err(kind.expected("message, function_call, function_call_output or item_reference")),
    };
    conversation.messages.push(message);
    Ok(())
}
