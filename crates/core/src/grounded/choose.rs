//! Picks a tool by scoring whole names, with retrieval as a prior.

use super::fit::{REPLY_ROOM, View};
use crate::json::spaced;
use crate::run::Run;
use crate::{Call, Choice, Error, Message, Next, Prompt};

/// What a whole unit of retrieval score adds to a name's log-probability.
pub const PRIOR_WEIGHT: f32 = 6.0;

/// Tools that come this close on a menu get a second look, with their cards in view.
const SECOND_LOOK_MARGIN: f32 = 2.0;
const SECOND_LOOK_TOOLS: usize = 3;
const SECOND_LOOK_TOKENS: usize = 900;

/// A conversation longer than this costs more to read again, behind new cards, than the cards do behind it.
const SHORT_CONVERSATION: usize = 250;

/// The chosen tool, and a prompt that has its card in view.
pub struct Focus {
    pub prompt: Prompt,
    pub tool: usize,
    /// The log-probability of its name, where it was lowest.
    pub odds: f32,
}

pub fn choose(run: &mut Run, view: &View, calls: &[Call], barred: Option<usize>) -> Result<Focus, Error> {
    let mut prompt = Prompt { calls: calls.to_vec(), ..view.prompt.clone() };
    let allowed: Vec<usize> = view.tools.iter().copied().filter(|&tool| Some(tool) != barred).collect();
    let margin = if view.is_menu() { SECOND_LOOK_MARGIN } else { 0.0 };
    let (mut tools, mut odds) = rank(run, &prompt, view, &allowed, margin)?;
    if view.is_menu() {
        tools.truncate(SECOND_LOOK_TOOLS);
        prompt = Prompt { calls: prompt.calls, ..show_cards(run, view, &mut tools)? };
        let (second_look, second_odds) = rank(run, &prompt, view, &tools, 0.0)?;
        (tools, odds) = (second_look, odds.min(second_odds));
    }
    run.lap(|timings| &mut timings.choose_ms);
    Ok(Focus { prompt, tool: tools[0], odds })
}

/// The tools whose names score within `margin` of the best, best first, and the log-probability of the best name.
fn rank(run: &mut Run, prompt: &Prompt, view: &View, tools: &[usize], margin: f32) -> Result<(Vec<usize>, f32), Error> {
    if tools.len() == 1 {
        return Ok((tools.to_vec(), 0.0));
    }
    let catalog = run.catalog.clone();
    let prior = |tool: usize| PRIOR_WEIGHT * view.matches[tool].score;
    let choices: Vec<Choice> =
        tools.iter().map(|&tool| Choice { text: &catalog.entries[tool].name, prior: prior(tool) }).collect();
    let scores = run.score(&Prompt { next: Next::Name, ..prompt.clone() }, &choices, margin)?;
    let mut ranked: Vec<(usize, f32)> = tools.iter().copied().zip(scores).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let (best, best_score) = ranked[0];
    let close = ranked.into_iter().filter(|&(_, score)| score >= best_score - margin);
    Ok((close.map(|(tool, _)| tool).collect(), (best_score - prior(best)).max(-8.0)))
}

/// A prompt with the cards of as many of `tools` as fit. The others are removed from `tools`.
fn show_cards(run: &Run, view: &View, tools: &mut Vec<usize>) -> Result<Prompt, Error> {
    let entries = &run.catalog.entries;
    let room = run.backend.window().saturating_sub(view.conversation_tokens + 2 * REPLY_ROOM).min(SECOND_LOOK_TOKENS);
    while tools.len() > 1 && tools.iter().map(|&tool| entries[tool].card_tokens).sum::<usize>() > room {
        tools.pop();
    }
    let cards: Vec<_> = tools.iter().map(|&tool| entries[tool].card.clone()).collect();
    if view.conversation_tokens > SHORT_CONVERSATION {
        let cards: Vec<String> = cards.iter().map(|card| spaced(card)).collect();
        let mut prompt = view.prompt.clone();
        prompt.messages.push(Message::System(format!("Function signatures:\n{}", cards.join("\n"))));
        if run.backend.count_prompt(&prompt)? + REPLY_ROOM <= run.backend.window() {
            return Ok(prompt);
        }
    }
    Ok(Prompt { cards, ..run.bare_prompt() })
}
