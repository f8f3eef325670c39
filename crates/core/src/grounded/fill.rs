//! Writes a tool's arguments under its real schema.

use serde_json::Value;

use super::observe::Failure;
use crate::run::Run;
use crate::{Call, Error, Generated, Message, Next, Output, Prompt};

pub enum Filled {
    Valid(Value, Box<Generated>),
    Failed(Failure),
}

pub fn fill(run: &mut Run, prompt: &Prompt, tool: usize) -> Result<Filled, Error> {
    let catalog = run.catalog.clone();
    let entry = &catalog.entries[tool];
    let mut prompt = Prompt { next: Next::Arguments(entry.name.clone()), ..prompt.clone() };
    let name_tokens = run.backend.count_text(&entry.name);
    let tokens_left = run.turn.max_tokens.map(|most| most.saturating_sub(run.usage.completion_tokens));
    let max_tokens = tokens_left.map(|left| left.saturating_sub(name_tokens));
    let mut repaired = false;
    loop {
        let generated = run.generate(&prompt, Output::Json(&entry.schema.shape), max_tokens, false)?;
        run.lap(|timings| &mut timings.fill_ms);
        let tokens = (name_tokens + generated.tokens).min(tokens_left.unwrap_or(usize::MAX));
        let filled = match entry.schema.check(&generated.text) {
            _ if !generated.complete => Filled::Failed(Failure::Cut),
            Ok(values) => Filled::Valid(values, Box::new(generated)),
            Err(fault) if repaired => {
                Filled::Failed(Failure::Invalid(format!("the arguments for {} are not valid: {fault}", entry.name)))
            }
            Err(fault) => {
                let call = Call::new(&entry.name, generated.text);
                let error = Message::ToolResult {
                    call_id: call.id.clone(),
                    text: format!("Invalid arguments: {fault}. Try again."),
                };
                prompt.messages.extend([Message::Assistant { text: String::new(), calls: vec![call] }, error]);
                repaired = true;
                continue;
            }
        };
        run.usage.completion_tokens += tokens;
        return Ok(filled);
    }
}
