//! The planner, for voice and screen assistants: an utterance in, and out one of seven intents with its payload.
//!
//! The pipeline takes its turns. This module only measures the intent, and writes the plan that was decided on.

mod intent;
mod prompt;
mod screen;

use serde_json::{Value, json};

use crate::catalog::Match;
use crate::json::spaced;
use crate::model::Model;
use crate::request::Request;
use crate::words::spoken;
use crate::{Call, Choice, Error, Evidence, Message, Next, Output, Prompt};
pub use intent::{Intent, plan_schema};
pub use prompt::INTENTS;
pub use screen::Screen;

/// The least that an intent's log-probability counts as.
const LEAST_LOGPROB: f32 = -12.0;

/// What the choice of intent rests on. The intents are scored, not generated, so that heads can weigh them.
pub fn measure(request: &Request, model: Model, best_action: Match) -> Result<Evidence, Error> {
    let prompt = Prompt { next: Next::Field("intent".into()), ..prompt::build(request) };
    let state = model.state(&prompt)?;
    let scores = model.score(&prompt, &Intent::ALL.map(|intent| Choice { text: intent.name(), prior: 0.0 }), 0.0)?;
    let leans =
        Intent::ALL.into_iter().zip(scores).map(|(intent, score)| (intent.name(), score.max(LEAST_LOGPROB) / 2.0));
    let screen = request.screen.clone().unwrap_or_default();
    let evidence = Evidence::of(leans.chain([("best_meaning", best_action.meaning)]).chain(screen.signals()));
    Ok(evidence.with_state("intent", state).with_state("utterance", model.embed(&screen.utterance)?))
}

pub struct Decided<'a> {
    pub intent: Option<Intent>,
    /// The action to take, or to put to the user.
    pub call: Option<&'a Call>,
    /// What to ask, if an action lacks a value or needs a yes.
    pub question: Option<String>,
    pub missing: &'a [String],
}

/// The plan, as JSON text.
pub fn write(request: &Request, model: Model, decided: Decided) -> Result<String, Error> {
    let intent = decided.intent.unwrap_or(Intent::Answer);
    let mut prompt = prompt::build(request);
    let (words, payload) = match (decided.question, decided.call) {
        (Some(question), Some(call)) if intent == Intent::ConfirmDestructive => {
            (question.into(), json!({"action": call.name, "target": call.arguments}))
        }
        (Some(question), call) => {
            let topic = call.map_or_else(|| decided.missing.join(", "), |call| spoken(&call.name));
            (question.as_str().into(), json!({"question": question, "topic": topic}))
        }
        (None, Some(call)) => {
            let payload = action_payload(call);
            prompt.messages.push(Message::System(prompt::announce(&spaced(&payload))));
            (generate(request, model, &prompt, &intent::words_schema())?["spokenText"].take(), payload)
        }
        (None, None) => {
            let mut written = generate(request, model, &prompt, &intent.schema())?;
            (written.get("spokenText").unwrap_or(&written["payload"]["question"]).clone(), written["payload"].take())
        }
    };
    Ok(json!({"spokenText": words, "intent": intent.name(), "payload": payload}).to_string())
}

pub fn action_payload(call: &Call) -> Value {
    json!({"name": call.name, "args": serde_json::from_str::<Value>(&call.arguments).unwrap_or_default()})
}

fn generate(request: &Request, model: Model, prompt: &Prompt, schema: &Value) -> Result<Value, Error> {
    let generated = model.generate(&request.generation(prompt, Output::Json(schema)), &mut |_| {})?;
    model.lap(|timings| &mut timings.answer_ms);
    let written = serde_json::from_str(&generated.text).ok().filter(Value::is_object);
    written.ok_or_else(|| Error::NoValidOutput("its plan cannot be used: it ran out of tokens".into()))
}
