//! The strategies that `grounded` is measured against. Their calls are returned as the model wrote them.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::json::spaced;
use crate::run::{Outcome, Run};
use crate::{Call, Error, Message, Next, Output, Prompt, StopFilter, Strategy, Tool};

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
pub fn guided(run: &mut Run) -> Result<Outcome, Error> {
    let catalog = run.catalog.clone();
    let describe = |&tool: &usize| match run.report.strategy {
        Strategy::Compact => format!("{}: {}", catalog.entries[tool].name, catalog.entries[tool].summary),
        _ => spaced(&whole_card(&run.turn.tools[tool])),
    };
    let tools: Vec<String> = run.offered.iter().map(describe).collect();
    let mut prompt = Prompt { messages: run.turn.messages.iter().map(as_guided).collect(), ..Prompt::default() };
    prompt.instruct(format!("{GUIDED_INSTRUCTIONS}\n{}", tools.join("\n")));
    consider_all(run);

    let call = json!({
        "type": "object",
        "properties": {"name": {"enum": run.report.considered}, "arguments_json": {"type": "string"}},
        "required": ["name", "arguments_json"],
        "additionalProperties": false,
    });
    let mut calls = json!({"type": "array", "items": call, "minItems": u8::from(run.must_call)});
    if !run.turn.parallel_calls {
        calls["maxItems"] = 1.into();
    }
    let schema = json!({
        "type": "object",
        "properties": {"tool_calls": calls, "message": {"type": "string"}},
        "required": ["tool_calls", "message"],
        "additionalProperties": false,
    });
    let generated = run.generate(&prompt, Output::Json(&schema), run.turn.max_tokens, false)?;
    run.lap(|timings| &mut timings.fill_ms);
    let outcome = match serde_json::from_str::<Guided>(&generated.text) {
        Err(_) => Outcome { text: String::new(), calls: Vec::new(), complete: false },
        Ok(guided) if guided.tool_calls.is_empty() && run.format.is_some() => return run.answer(&run.bare_prompt()),
        Ok(guided) => {
            let calls = guided.tool_calls.into_iter().map(|call| Call::new(call.name, call.arguments_json)).collect();
            let mut filter = StopFilter::new(run.turn.stop.iter().map(String::as_str));
            let said = filter.push(guided.message.as_bytes()) + &filter.finish();
            run.report.stop = filter.matched().map(String::from);
            Outcome { calls, ..run.say(said) }
        }
    };
    run.usage.completion_tokens = generated.tokens;
    Ok(outcome)
}

/// A past reply in the shape that the model is asked to write.
fn as_guided(message: &Message) -> Message {
    let Message::Assistant { text, calls } = message else { return message.clone() };
    let calls: Vec<Value> =
        calls.iter().map(|call| json!({"name": call.name, "arguments_json": call.arguments})).collect();
    Message::Assistant { text: spaced(&json!({"tool_calls": calls, "message": text})), calls: Vec::new() }
}

/// `native`: the model's own template and free decoding, with a call opened for it only when one is required.
pub fn native(run: &mut Run) -> Result<Outcome, Error> {
    let cards = run.offered.iter().map(|&tool| Arc::new(whole_card(&run.turn.tools[tool]))).collect();
    let prompt = Prompt { cards, ..run.bare_prompt() };
    consider_all(run);
    if run.format.is_some() && !run.must_call && run.urge_to_call(&prompt)? < 0.0 {
        return run.answer(&prompt);
    }
    let next = match &run.report.considered[..] {
        _ if !run.must_call && run.format.is_none() => Next::Anything,
        [only] => Next::Arguments(only.clone()),
        _ => Next::Name,
    };
    let opened = next != Next::Anything;
    let mut generated = run.generate(&Prompt { next, ..prompt }, Output::Free, run.turn.max_tokens, true)?;
    run.lap(|timings| &mut timings.answer_ms);
    run.usage.completion_tokens = generated.tokens;
    generated.calls.retain(|call| run.report.considered.contains(&call.name));
    generated.calls.truncate(if run.turn.parallel_calls { usize::MAX } else { 1 });
    if opened && generated.complete && generated.calls.is_empty() {
        return Err(Error::NoValidOutput("its call is malformed, or names no tool on offer".into()));
    }
    Ok(Outcome { text: generated.text, calls: generated.calls, complete: generated.complete })
}

fn whole_card(tool: &Tool) -> Value {
    json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters})
}

fn consider_all(run: &mut Run) {
    run.report.considered = run.offered.iter().map(|&tool| run.catalog.entries[tool].name.clone()).collect();
    run.lap(|timings| &mut timings.fit_ms);
}
