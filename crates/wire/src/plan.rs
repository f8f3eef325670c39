//! The planner's requests and replies, over HTTP and over a line protocol.

use groundfloor_core::{Error, Format, Message, Reply, Screen, Tool, Turn};
use serde_json::{Value, json};

use crate::field::Field;
use crate::tools::parse_tool;
use crate::{Encoder, Event, Failure, Request, json};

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
    Ok(Request { stream: false, ..Request::read(turn, &body, Vec::new())? })
}

/// Writes the plan, with the reply's `groundfloor` object beside it. A plan is not streamed, so it would be one event.
pub struct PlanEncoder;

impl Encoder for PlanEncoder {
    fn whole(&self, reply: &Reply) -> Value {
        json!({"plan": json::parse(reply.text.as_bytes()).unwrap_or_default(), "groundfloor": reply.report})
    }

    fn text(&mut self, _: &str) -> Vec<Event> {
        Vec::new()
    }

    fn finish(&mut self, reply: &Reply) -> Vec<Event> {
        vec![Event::new(self.whole(reply))]
    }

    fn fail(&mut self, failure: &Failure) -> Vec<Event> {
        vec![Event::new(crate::chat::error_body(failure))]
    }
}

/// Reads one `{"system", "user"}` line.
pub fn parse_line(bytes: &[u8], actions: &[Tool]) -> Result<Turn, Error> {
    let value = json::parse(bytes)?;
    let line = Field::new(&value, "");
    Ok(turn(line.object()?.get("system").str_or("")?, line.get("user").name()?, actions.to_vec()))
}
