//! Decides what the window holds: every tool's card, or a menu of one line a tool. The conversation is never cut.

use crate::catalog::Match;
use crate::run::Run;
use crate::{Error, Message, Prompt};

/// Room for a call and the questions about it.
pub const REPLY_ROOM: usize = 320;

/// Beyond this many tokens of cards, a model chooses better from a menu, and reads less.
const MOST_CARD_TOKENS: usize = 2400;

/// A menu this short lists every tool, so that it never changes and what follows it stays cached.
const MOST_MENU_TOKENS: usize = 1400;

/// A longer menu is cut to the tools that match the request this nearly as well as the best, and to this many.
const SHORTLIST_MARGIN: f32 = 0.25;
const SHORTLIST_LENGTH: usize = 14;

/// The newest part of a conversation that a search reads.
const REQUEST_BYTES: usize = 4000;

const MENU_HEADING: &str = "You can call these functions:";

/// What the model is shown when it chooses.
pub struct View {
    pub prompt: Prompt,
    /// The tools that it may choose, the best match first.
    pub tools: Vec<usize>,
    /// For every tool of the catalog.
    pub matches: Vec<Match>,
    /// The tokens of the conversation alone.
    pub conversation_tokens: usize,
}

impl View {
    pub fn is_menu(&self) -> bool {
        self.prompt.cards.is_empty()
    }
}

pub fn fit(run: &mut Run) -> Result<View, Error> {
    let catalog = run.catalog.clone();
    let entries = &catalog.entries;
    let mut prompt = run.bare_prompt();
    let conversation_tokens = run.backend.count_prompt(&prompt)?;
    let window = run.backend.window();
    if conversation_tokens >= window {
        return Err(Error::Overflow { needed: conversation_tokens + 1, window });
    }
    let room = window.saturating_sub(conversation_tokens + REPLY_ROOM);

    let matches = match run.offered[..] {
        [_] if run.must_call => vec![Match::default(); entries.len()],
        _ => catalog.search(&request(&run.turn.messages), run.embedder, run.cancel)?,
    };
    let mut tools = run.offered.clone();
    tools.sort_by(|&a, &b| matches[b].score.total_cmp(&matches[a].score));

    let card_tokens: usize = tools.iter().map(|&tool| entries[tool].card_tokens).sum();
    if tools.len() == 1 || card_tokens <= MOST_CARD_TOKENS {
        prompt.cards = run.offered.iter().map(|&tool| entries[tool].card.clone()).collect();
        if tools.len() > 1 && run.backend.count_prompt(&prompt)? + REPLY_ROOM > window {
            prompt.cards.clear();
        }
    }
    if prompt.cards.is_empty() {
        let menu_tokens = |tools: &[usize]| tools.iter().map(|&tool| entries[tool].line_tokens).sum::<usize>();
        if menu_tokens(&tools) > MOST_MENU_TOKENS.min(room) {
            tools = shortlist(run, &tools, &matches);
        }
        while tools.len() > 1 && menu_tokens(&tools) > room {
            tools.pop();
        }
        let mut listed = tools.clone();
        listed.sort_unstable();
        let lines: Vec<&str> = listed.iter().map(|&tool| entries[tool].line.as_str()).collect();
        prompt.instruct(format!("{MENU_HEADING}\n{}", lines.join("\n")));
    }
    run.report.considered = tools.iter().map(|&tool| entries[tool].name.clone()).collect();
    run.lap(|timings| &mut timings.fit_ms);
    Ok(View { prompt, tools, matches, conversation_tokens })
}

/// The best matches, and the tools that the conversation has lately used.
fn shortlist(run: &Run, ranked: &[usize], matches: &[Match]) -> Vec<usize> {
    let least = matches[ranked[0]].score - SHORTLIST_MARGIN;
    let calls = run.turn.messages.iter().rev().flat_map(Message::calls);
    let used: Vec<usize> = calls.filter_map(|call| run.catalog.position(&call.name)).take(SHORTLIST_LENGTH).collect();
    let keep = |&(rank, tool): &(usize, &usize)| rank < SHORTLIST_LENGTH && matches[*tool].score >= least || used.contains(tool);
    ranked.iter().enumerate().filter(keep).map(|(_, &tool)| tool).collect()
}

/// What the user last said.
fn request(messages: &[Message]) -> String {
    let said = messages.iter().rev().find(|message| matches!(message, Message::User(_))).or(messages.last());
    let text = said.map_or("", Message::text);
    text[..text.floor_char_boundary(REQUEST_BYTES)].to_owned()
}
