//! The planner's requests and replies, over HTTP and over a line protocol.

use groundfloor_core::{Error, Format, Message, Reply, Screen, Tool, Turn};
use serde_json::{Value, json};

use crate::field::Field;
use crate::tools::parse_tool;
use crate::{Request, json};

/// A turn that asks for a plan. `user` is a [`Screen::message`], or a bare utterance.
pub fn turn(system: &str, user: String, actions: Vec<Tool>) -> Turn {
    let system = (!system.trim().is_empty()).then(|| Message::System(system.into()));
    Turn { format: Format::Plan, ..Turn::new(system.into_iter().chain([Message::User(user)]).collect(), actions) }
}

/// Reads the body of `POST /v1/plan`.
pub fn parse_request(bytes: &[u8]) -> Result<Request, Error> {
    let value = json::parse(bytes)?;
    let body = Field::new(&value, "");
    let actions = body.object()?.get("actions").list(parse_tool)?;
    let elements = body.get("elements").list_or_empty(|element| element.str().map(String::from))?;
    let screen = Screen { elements, utterance: body.get("utterance").name()? };
    let turn = turn(body.get("system").str_or("")?, screen.message(), actions);
    Ok(Request { turn, model: String::new(), stream: false, include_usage: false, notes: Vec::new() })
}

/// The plan, with the reply's `groundfloor` object beside it.
pub fn reply_body(reply: &Reply) -> Value {
    json!({"plan": json::parse(reply.text.as_bytes()).unwrap_or_default(), "groundfloor": reply.report})
}

/// Reads one `{"system", "user"}` line.
pub fn parse_line(bytes: &[u8], actions: &[Tool]) -> Result<Turn, Error> {
    let value = json::parse(bytes)?;
    let line = Field::new(&value, "");
    Ok(turn(line.object()?.get("system").str_or("")?, line.get("user").name()?, actions.to_vec()))
}
