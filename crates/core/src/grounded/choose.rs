//! Picks a tool by scoring whole names, with retrieval as a prior.
//!
//! Where names score closely, the question is turned round: under which tool is the user's message likeliest? A small
//! model is drawn to names that echo the request, but it knows well how people ask for things.

use super::fit::{REPLY_ROOM, View};
use crate::json::spaced;
use crate::run::Run;
use crate::{Call, Choice, Error, Message, Next, Prompt};

/// What a whole unit of retrieval score adds to a name's log-probability.
pub const PRIOR_WEIGHT: f32 = 6.0;

/// The tools that come this close to the best name get a second look, up to this many. So does retrieval's best.
const SECOND_LOOK_MARGIN: f32 = 4.5;
const SECOND_LOOK_TOOLS: usize = 6;

/// How much the name's score counts in a second look.
const NAME_WEIGHT: f32 = 0.5;

/// A longer message is mostly about other things, and is read once for each tool.
const SECOND_LOOK_BYTES: usize = 300;

/// Differences in likelihood grow with a message's length, so beyond this they are scaled down.
const FULL_WEIGHT_BYTES: f32 = 100.0;

const IMAGINE: &str = "Write a casual message that a user might send to an assistant, so that it calls this function:";

/// A conversation longer than this costs more to read again, behind a new card, than the card does behind it.
const SHORT_CONVERSATION: usize = 250;

/// The chosen tool, and a prompt that has its card in view.
pub struct Focus {
    pub prompt: Prompt,
    pub tool: usize,
    /// The log-probability of its name.
    pub odds: f32,
    /// How far it is ahead of the next tool.
    pub lead: f32,
}

#[derive(Clone, Copy)]
struct Ranked {
    tool: usize,
    odds: f32,
    score: f32,
}

pub fn choose(run: &mut Run, view: &View, calls: &[Call], is_allowed: impl Fn(usize) -> bool) -> Result<Focus, Error> {
    let mut prompt = Prompt { calls: calls.to_vec(), ..view.prompt.clone() };
    prompt.messages.extend(view.hint.clone().map(Message::System));
    let allowed: Vec<usize> = view.tools.iter().copied().filter(|&tool| is_allowed(tool)).collect();
    // The second look sees one message alone, so it misleads once that message builds on earlier calls.
    let is_first = calls.is_empty() && run.turn.messages.iter().all(|message| message.calls().is_empty());
    let request = match run.turn.messages.last() {
        Some(Message::User(text)) if is_first && run.backend.has_logits() && text.len() <= SECOND_LOOK_BYTES => {
            Some(text.as_str())
        }
        _ => None,
    };
    let mut ranked = rank(run, &prompt, view, &allowed, request.map_or(0.0, |_| SECOND_LOOK_MARGIN))?;
    let is_close = |other: &Ranked| other.score >= ranked[0].score - SECOND_LOOK_MARGIN;
    if let Some(request) = request.filter(|_| ranked.get(1).is_some_and(is_close)) {
        let gets_look =
            |&(rank, other): &(usize, &Ranked)| rank < SECOND_LOOK_TOOLS && is_close(other) || other.tool == allowed[0];
        let close = ranked.iter().enumerate().filter(gets_look).map(|(_, other)| *other).collect();
        ranked = second_look(run, request, close)?;
    }
    let Ranked { tool, odds, score } = ranked[0];
    if view.is_menu() {
        prompt = Prompt { calls: prompt.calls, ..show_card(run, view, tool)? };
        prompt.messages.extend(view.hint.clone().map(Message::System));
    }
    run.lap(|timings| &mut timings.choose_ms);
    let lead = ranked.get(1).map_or(SECOND_LOOK_MARGIN, |next| (score - next.score).min(SECOND_LOOK_MARGIN));
    Ok(Focus { prompt, tool, odds: odds.max(-8.0), lead })
}

/// The tools, best first. Scores further than `margin` behind the best may be too high.
fn rank(run: &mut Run, prompt: &Prompt, view: &View, tools: &[usize], margin: f32) -> Result<Vec<Ranked>, Error> {
    if let [tool] = *tools {
        return Ok(vec![Ranked { tool, odds: 0.0, score: 0.0 }]);
    }
    let catalog = run.catalog.clone();
    let choice =
        |&tool: &usize| Choice { text: &catalog.entries[tool].name, prior: PRIOR_WEIGHT * view.matches[tool].score };
    let choices: Vec<Choice> = tools.iter().map(choice).collect();
    let scores = run.score(&Prompt { next: Next::Name, ..prompt.clone() }, &choices, margin)?;
    let scored = tools.iter().zip(choices).zip(scores);
    Ok(best_first(scored.map(|((&tool, choice), score)| Ranked { tool, odds: score - choice.prior, score }).collect()))
}

fn second_look(run: &mut Run, request: &str, mut close: Vec<Ranked>) -> Result<Vec<Ranked>, Error> {
    for ranked in &mut close {
        let messages = vec![Message::User(format!("{IMAGINE}\n{}", run.catalog.entries[ranked.tool].line))];
        let prompt = Prompt { messages, next: Next::Text("\"".into()), ..Prompt::default() };
        let likelihood = run.score(&prompt, &[Choice { text: request, prior: 0.0 }], 0.0)?[0];
        ranked.score = likelihood * (FULL_WEIGHT_BYTES / request.len() as f32).min(1.0) + NAME_WEIGHT * ranked.score;
    }
    Ok(best_first(close))
}

fn best_first(mut ranked: Vec<Ranked>) -> Vec<Ranked> {
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
    ranked
}

pub fn show_card(run: &Run, view: &View, tool: usize) -> Result<Prompt, Error> {
    let card = run.catalog.entries[tool].card.clone();
    // With no logits there is no cache either, and the card alone is the shorter prompt.
    if run.backend.has_logits() && view.conversation_tokens > SHORT_CONVERSATION {
        let mut prompt = view.prompt.clone();
        prompt.messages.push(Message::System(format!("Function signature:\n{}", spaced(&card))));
        if run.backend.count_prompt(&prompt)? + REPLY_ROOM <= run.backend.window() {
            return Ok(prompt);
        }
    }
    Ok(Prompt { cards: vec![card], ..run.bare_prompt() })
}
