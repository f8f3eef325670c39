//! Decides what the window holds: every tool's card, or a menu of one line a tool. The conversation is never cut.

use super::shortlist::{self, ranked, shortlist};
use crate::catalog::Match;
use crate::run::{Run, count_within_window};
use crate::{Error, Message, Prompt};

/// Room for a call and the questions about it.
pub const REPLY_ROOM: usize = 320;

/// Beyond this many tokens of cards, a model chooses better from a menu, and reads less.
pub const MOST_CARD_TOKENS: usize = 2400;

/// A menu this short lists every tool, so that it never changes and what follows it stays cached.
const MOST_MENU_TOKENS: usize = 1400;
const MOST_REREAD_MENU_TOKENS: usize = 500;

/// A shorter catalog is read again about as quickly as its state is fetched.
const WORTH_PREPARING: usize = 200;

const MENU_HEADING: &str = "You can call these functions:";

/// What the model is shown when it chooses.
#[derive(Clone)]
pub struct View {
    pub prompt: Prompt,
    /// The tools that it may choose, the best match first.
    pub tools: Vec<usize>,
    /// For every tool of the catalog.
    pub matches: Vec<Match>,
    /// The tokens of the conversation alone.
    pub conversation_tokens: usize,
    /// Words for the model after the conversation, as it chooses and fills.
    pub hint: Option<String>,
}

impl View {
    pub fn is_menu(&self) -> bool {
        self.prompt.cards.is_empty()
    }
}

/// The tools of `prompt`, with `word` in the place of all that the client said.
fn blanked(prompt: &Prompt, word: &str) -> Prompt {
    let (menu, said) = prompt.messages.split_at(prompt.cards.is_empty().into());
    let instructions = matches!(said[0], Message::System(_)).then(|| Message::System(word.into()));
    let messages = menu.iter().cloned().chain(instructions).chain([Message::User(word.into())]).collect();
    Prompt { messages, cards: prompt.cards.clone(), ..Prompt::default() }
}

/// What only just fits the window still stands, though nothing more can be asked about it.
pub fn unless_full<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Overflow { .. }) => Ok(None),
        other => other.map(Some),
    }
}

pub fn fit(run: &mut Run) -> Result<View, Error> {
    let catalog = run.catalog.clone();
    let entries = &catalog.entries;
    let mut prompt = run.bare_prompt();
    let conversation_tokens = count_within_window(run.backend, &prompt)?;
    let window = run.backend.window();
    let room = window.saturating_sub(conversation_tokens + REPLY_ROOM);

    let mut matches = match run.offered[..] {
        [_] if run.must_call => vec![Match::default(); entries.len()],
        _ => shortlist::matches(run)?,
    };
    let mut tools = ranked(&run.offered, &matches);

    let card_tokens: usize = tools.iter().map(|&tool| entries[tool].card_tokens).sum();
    // A model without logits reads the whole prompt again for every step, so it is shown as little as will do.
    let has_logits = run.backend.has_logits();
    if tools.len() == 1 || has_logits && card_tokens <= MOST_CARD_TOKENS {
        prompt.cards = run.offered.iter().map(|&tool| entries[tool].card.clone()).collect();
        if tools.len() == 1 {
            // A lone tool has no menu to fall back on, so it is refused before any of it is read.
            count_within_window(run.backend, &prompt)?;
        } else if run.backend.count_prompt(&prompt)? + REPLY_ROOM > window {
            prompt.cards.clear();
        }
    }
    if prompt.cards.is_empty() {
        let menu_tokens = |tools: &[usize]| tools.iter().map(|&tool| entries[tool].line_tokens).sum::<usize>();
        if menu_tokens(&tools) > room.min(if has_logits { MOST_MENU_TOKENS } else { MOST_REREAD_MENU_TOKENS }) {
            tools = shortlist(run, &mut matches)?;
        }
        while tools.len() > 1 && menu_tokens(&tools) > room {
            tools.pop();
        }
        let mut listed = tools.clone();
        listed.sort_unstable();
        let lines: Vec<&str> = listed.iter().map(|&tool| entries[tool].line.as_str()).collect();
        // Ahead of the client's instructions, so that the menu's state serves under any.
        prompt.messages.insert(0, Message::System(format!("{MENU_HEADING}\n{}", lines.join("\n"))));
    }
    // A shortlist tells what was asked, so only a whole catalog may be kept.
    if tools.len() == run.offered.len() && card_tokens >= WORTH_PREPARING {
        let cost = run.backend.prepare(&["a", "b"].map(|word| blanked(&prompt, word)), run.cancel);
        run.book(unless_full(cost)?.unwrap_or_default());
    }
    run.report.considered = tools.iter().map(|&tool| entries[tool].name.clone()).collect();
    run.lap(|timings| &mut timings.fit_ms);
    Ok(View { prompt, tools, matches, conversation_tokens, hint: None })
}
