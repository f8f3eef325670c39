//! Writes a reply in words, in the format that the client asked for.

use crate::json::spaced;
use crate::model::Model;
use crate::request::Request;
use crate::schema::Schema;
use crate::{Call, Error, Generated, Message, Output, Prompt, Report, calendar, phrases};

/// The assistant's message, and how it came about. Its text has already been sent.
#[derive(Default)]
pub struct Outcome {
    pub text: String,
    pub calls: Vec<Call>,
    /// Whether the token cap or the window ended it.
    pub is_cut: bool,
    pub tokens: usize,
    /// What the strategy has to report. The floor adds the costs.
    pub report: Report,
}

impl Outcome {
    /// Sends a text that is already whole.
    pub fn say(text: String, model: Model, on_text: &mut dyn FnMut(&str)) -> Self {
        on_text(&text);
        Self { tokens: model.count_text(&text), text, ..Self::default() }
    }
}

pub fn answer(
    request: &Request,
    model: Model,
    prompt: &Prompt,
    on_text: &mut dyn FnMut(&str),
) -> Result<Outcome, Error> {
    let Generated { text, complete, tokens, stop, .. } = match &request.format {
        None => model.generate(&request.generation(prompt, Output::Text), on_text)?,
        Some(schema) => answer_in_json(request, model, prompt, schema, on_text)?,
    };
    model.lap(|timings| &mut timings.answer_ms);
    Ok(Outcome { text, tokens, is_cut: !complete, calls: Vec::new(), report: Report { stop, ..Report::default() } })
}

fn answer_in_json(
    request: &Request,
    model: Model,
    prompt: &Prompt,
    schema: &Schema,
    on_text: &mut dyn FnMut(&str),
) -> Result<Generated, Error> {
    let card = spaced(&schema.for_card());
    let mut told = prompt.clone();
    // A grammar gives the keys, but only the schema's descriptions say what belongs under them.
    if card.contains("\"description\":") {
        told.instruct(phrases::answer_schema(&card));
    }
    // An answer is streamed, so it cannot be written again once it turns out to hold a date.
    if calendar::may_hold_a_date(&card) && request.turn.opening.is_empty() {
        told.messages.push(Message::System(calendar::for_request(request, model)?));
    }
    let prompt = if model.has_room(&told, model.window() / 4)? { &told } else { prompt };
    let generated = model.generate(&request.generation(prompt, Output::Json(&schema.shape)), on_text)?;
    match schema.check(&generated.text) {
        Err(fault) if generated.complete => {
            Err(Error::NoValidOutput(format!("its answer breaks response_format: {fault}")))
        }
        _ => Ok(generated),
    }
}
