//! The strategies that `grounded` is measured against. Their calls are returned as the model wrote them.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::answer::{Outcome, answer};
use crate::json::spaced;
use crate::model::Model;
use crate::request::Request;
use crate::{Call, Error, Generated, Message, Next, Output, Prompt, StopFilter, Strategy, Tool};

const GUIDED_INSTRUCTIONS: &str = "You are a function-calling assistant. Serve the user's request by calling the \
    tools below; the app runs them and sends you the results. Reply with JSON, as in this example:\n\
    {\"tool_calls\": [{\"name\": \"tool_name\", \"arguments_json\": \"{\\\"argument\\\": \\\"value\\\"}\"}], \"message\": \"\"}\n\
    Only if no tool applies, or the results already finish the work, make no call and write a message.\n\nTools:";

#[derive(Deserialize)]
struct Guided {
    tool_calls: Vec<GuidedCall>,
    message: String,
}

#[derive(Deserialize)]
struct GuidedCall {
    name: String,
    arguments_json: String,
}

/// `full` and `compact`: one generation, in which the arguments are a string that no schema governs.
pub fn guided(
    request: &Request,
    model: Model,
    strategy: Strategy,
    on_text: &mut dyn FnMut(&str),
) -> Result<Outcome, Error> {
    let describe = |&tool: &usize| match strategy {
        Strategy::Compact => format!("{}: {}", request.tool(tool).name, request.tool(tool).summary),
        _ => spaced(&whole_card(&request.turn.tools[tool])),
    };
    let tools: Vec<String> = request.offered.iter().map(describe).collect();
    let mut prompt = Prompt { messages: request.messages.iter().map(as_guided).collect(), ..Prompt::default() };
    prompt.instruct(format!("{GUIDED_INSTRUCTIONS}\n{}", tools.join("\n")));
    model.lap(|timings| &mut timings.fit_ms);

    let call = json!({
        "type": "object",
        "properties": {"name": {"enum": request.names(&request.offered)}, "arguments_json": {"type": "string"}},
        "required": ["name", "arguments_json"],
        "additionalProperties": false,
    });
    let mut calls = json!({"type": "array", "items": call, "minItems": u8::from(request.must_call())});
    if !request.turn.parallel_calls {
        calls["maxItems"] = 1.into();
    }
    let schema = json!({
        "type": "object",
        "properties": {"tool_calls": calls, "message": {"type": "string"}},
        "required": ["tool_calls", "message"],
        "additionalProperties": false,
    });
    let generated = model.generate(&request.generation(&prompt, Output::Json(&schema)), &mut |_| {})?;
    model.lap(|timings| &mut timings.fill_ms);
    let Ok(guided) = serde_json::from_str::<Guided>(&generated.text) else {
        return Ok(Outcome { is_cut: true, tokens: generated.tokens, ..Outcome::default() });
    };
    if guided.tool_calls.is_empty() && request.format.is_some() {
        return answer(request, model, &request.bare_prompt(), on_text);
    }
    let mut filter = StopFilter::new(request.turn.stop.iter().map(String::as_str));
    let mut outcome = Outcome::say(filter.push(guided.message.as_bytes()) + &filter.finish(), model, on_text);
    outcome.calls = guided.tool_calls.into_iter().map(|call| Call::new(call.name, call.arguments_json)).collect();
    outcome.report.stop = filter.matched().map(String::from);
    Ok(Outcome { tokens: generated.tokens, ..outcome })
}

/// A past reply in the shape that the model is asked to write.
fn as_guided(message: &Message) -> Message {
    let Message::Assistant { text, calls } = message else { return message.clone() };
    let calls: Vec<Value> =
        calls.iter().map(|call| json!({"name": call.name, "arguments_json": call.arguments})).collect();
    Message::Assistant { text: spaced(&json!({"tool_calls": calls, "message": text})), calls: Vec::new() }
}

/// `native`: the model's own template and free decoding, with a call opened for it only when one is required.
pub fn native(request: &Request, model: Model, on_text: &mut dyn FnMut(&str)) -> Result<Outcome, Error> {
    let cards = request.offered.iter().map(|&tool| Arc::new(whole_card(&request.turn.tools[tool]))).collect();
    let prompt = Prompt { cards, ..request.bare_prompt() };
    let (names, must_call) = (request.names(&request.offered), request.must_call());
    model.lap(|timings| &mut timings.fit_ms);
    if request.format.is_some() && !must_call && model.lean_to_call(&prompt)?.is_some_and(|lean| lean.log_odds < 0.0) {
        return answer(request, model, &prompt, on_text);
    }
    let next = match &names[..] {
        _ if !must_call && request.format.is_none() => Next::Anything,
        [only] => Next::Arguments(only.clone()),
        _ => Next::Name,
    };
    let is_opened = next != Next::Anything;
    let Generated { text, mut calls, complete, tokens, .. } =
        model.generate(&request.generation(&Prompt { next, ..prompt }, Output::Free), on_text)?;
    model.lap(|timings| &mut timings.answer_ms);
    calls.retain(|call| names.contains(&call.name));
    calls.truncate(if request.turn.parallel_calls { usize::MAX } else { 1 });
    if is_opened && complete && calls.is_empty() {
        return Err(Error::NoValidOutput("its call is malformed, or names no tool on offer".into()));
    }
    Ok(Outcome { text, calls, tokens, is_cut: !complete, ..Outcome::default() })
}

fn whole_card(tool: &Tool) -> Value {
    json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters})
}
