//! Picks a tool by scoring whole names, with retrieval as a prior.
//!
//! A small model is drawn to names that echo the request, but it knows well how people ask for things. So where names
//! score closely, there is one more piece of evidence: how likely the user's message is, given each tool.

use super::arguments::LEAST_LOGPROB;
use super::view::View;
use crate::model::Model;
use crate::request::Request;
use crate::{Choice, Error, Message, Next, Prompt, phrases};

/// What a whole unit of retrieval score adds to a name's log-probability.
const PRIOR_WEIGHT: f32 = 6.0;

/// Names within this many nats of the best are close, and a lead counts up to it.
const CLOSE: f32 = 4.5;
const MOST_CLOSE_TOOLS: usize = 6;

/// How much a name's score counts beside the likelihood of the message.
const NAME_WEIGHT: f32 = 0.5;

/// A longer message is mostly about other things, and is read once for each tool.
const LONGEST_MESSAGE: usize = 300;

/// Differences in likelihood grow with a message's length, so beyond this many bytes they are scaled down.
const FULL_WEIGHT_BYTES: f32 = 100.0;

#[derive(Clone, Copy)]
pub struct Chosen {
    pub tool: usize,
    /// The log-probability of its name.
    pub logprob: f32,
    /// How far its score is ahead of the next tool's.
    pub lead: f32,
}

#[derive(Clone, Copy)]
struct Scored {
    tool: usize,
    logprob: f32,
    score: f32,
}

/// `tools` has the best match first.
pub fn choose(
    request: &Request,
    model: Model,
    view: &View,
    prompt: Prompt,
    tools: &[usize],
) -> Result<Option<Chosen>, Error> {
    if tools.len() < 2 {
        return Ok(tools.first().map(|&tool| Chosen { tool, logprob: 0.0, lead: CLOSE }));
    }
    let message = lone_message(&prompt).filter(|_| model.budget().scores_text).map(String::from);
    let choice =
        |&tool: &usize| Choice { text: &request.tool(tool).name, prior: PRIOR_WEIGHT * view.matches[tool].score };
    let choices: Vec<Choice> = tools.iter().map(choice).collect();
    let margin = if message.is_some() { CLOSE } else { 0.0 };
    let scores = model.score(&Prompt { next: Next::Name, ..prompt }, &choices, margin)?;
    let scored = |at: usize| Scored { tool: tools[at], logprob: scores[at] - choices[at].prior, score: scores[at] };
    let mut ranked = best_first((0..tools.len()).map(scored).collect());

    let close = ranked.iter().take(MOST_CLOSE_TOOLS).take_while(|other| other.score >= ranked[0].score - CLOSE).count();
    if let Some(message) = message.filter(|_| close > 1) {
        let mut rescored = Vec::new();
        for (_, &other) in ranked.iter().enumerate().filter(|(rank, other)| *rank < close || other.tool == tools[0]) {
            let score = likelihood(model, &message, &request.tool(other.tool).line)? + NAME_WEIGHT * other.score;
            rescored.push(Scored { score, ..other });
        }
        ranked = best_first(rescored);
    }
    model.lap(|timings| &mut timings.choose_ms);
    let (best, next) = (ranked[0], ranked[1]);
    Ok(Some(Chosen {
        tool: best.tool,
        logprob: best.logprob.max(LEAST_LOGPROB),
        lead: (best.score - next.score).min(CLOSE),
    }))
}

/// The user's message, if it is short and builds on no call, so that it can be judged alone.
fn lone_message(prompt: &Prompt) -> Option<&str> {
    let has_calls = !prompt.calls.is_empty() || prompt.messages.iter().any(|message| !message.calls().is_empty());
    match prompt.messages.last() {
        Some(Message::User(text)) if !has_calls && text.len() <= LONGEST_MESSAGE => Some(text),
        _ => None,
    }
}

fn likelihood(model: Model, message: &str, tool: &str) -> Result<f32, Error> {
    let messages = vec![Message::User(format!("{}\n{tool}", phrases::IMAGINE))];
    let prompt = Prompt { messages, next: Next::Text("\"".into()), ..Prompt::default() };
    let logprob = model.aside().score(&prompt, &[Choice { text: message, prior: 0.0 }], 0.0)?[0];
    Ok(logprob * (FULL_WEIGHT_BYTES / message.len() as f32).min(1.0))
}

fn best_first(mut scored: Vec<Scored>) -> Vec<Scored> {
    scored.sort_by(|a, b| b.score.total_cmp(&a.score));
    scored
}
