//! Decides what the window holds: every tool's card, or a menu of one line a tool. The conversation is never cut.

use super::shortlist::{self, ranked, shortlist};
use crate::catalog::Match;
use crate::run::Run;
use crate::{Error, Prompt};

/// Room for a call and the questions about it.
pub const REPLY_ROOM: usize = 320;

/// Beyond this many tokens of cards, a model chooses better from a menu, and reads less.
const MOST_CARD_TOKENS: usize = 2400;

/// A menu this short lists every tool, so that it never changes and what follows it stays cached.
const MOST_MENU_TOKENS: usize = 1400;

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

    let mut matches = match run.offered[..] {
        [_] if run.must_call => vec![Match::default(); entries.len()],
        _ => shortlist::matches(run)?,
    };
    let mut tools = ranked(&run.offered, &matches);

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
            tools = shortlist(run, &mut matches)?;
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
