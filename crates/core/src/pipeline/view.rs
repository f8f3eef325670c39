//! Decides what the window holds: every tool's card, or a menu of one line a tool. The conversation is never cut.

use super::history::History;
use super::shortlist::{self, ranked, shortlist};
use crate::catalog::Match;
use crate::json::spaced;
use crate::model::Model;
use crate::request::Request;
use crate::{Error, Message, Prompt, phrases};

/// Room for a call and the questions about it.
pub const REPLY_ROOM: usize = 320;

/// A shorter catalog is read again about as quickly as its state is fetched.
const WORTH_PREPARING: usize = 200;

/// A conversation longer than this costs more to read again, behind a new card, than the card does behind it.
const SHORT_CONVERSATION: usize = 250;

/// What the model is shown when it chooses.
pub struct View {
    pub prompt: Prompt,
    /// The tools that it may choose, the best match first.
    pub tools: Vec<usize>,
    pub names: Vec<String>,
    /// For every tool of the catalog.
    pub matches: Vec<Match>,
    /// The tokens of the conversation alone.
    conversation_tokens: usize,
}

impl View {
    pub fn is_menu(&self) -> bool {
        self.prompt.cards.is_empty()
    }

    pub fn best_match(&self) -> Match {
        self.tools.first().map_or(Match::default(), |&tool| self.matches[tool])
    }

    /// The prompt, with this tool's card in it.
    pub fn showing(&self, request: &Request, model: Model, tool: usize) -> Result<Prompt, Error> {
        if !self.is_menu() {
            return Ok(self.prompt.clone());
        }
        let card = request.tool(tool).card.clone();
        if model.budget().has_cache && self.conversation_tokens > SHORT_CONVERSATION {
            let mut prompt = self.prompt.clone();
            prompt.messages.push(Message::System(phrases::card(&spaced(&card))));
            if model.has_room(&prompt, REPLY_ROOM)? {
                return Ok(prompt);
            }
        }
        Ok(Prompt { cards: vec![card], ..request.bare_prompt() })
    }
}

pub fn build(request: &Request, history: &History, model: Model) -> Result<View, Error> {
    let mut prompt = request.bare_prompt();
    let conversation_tokens = model.count_within_window(&prompt)?;
    let mut matches = match request.offered[..] {
        [_] if request.must_call() => vec![Match::default(); request.catalog.entries.len()],
        _ => shortlist::matches(request, history, model)?,
    };
    let mut tools = ranked(&request.offered, &matches);

    let card_tokens: usize = tools.iter().map(|&tool| request.tool(tool).card_tokens).sum();
    if tools.len() == 1 || card_tokens <= model.budget().card_tokens {
        prompt.cards = request.offered.iter().map(|&tool| request.tool(tool).card.clone()).collect();
        if tools.len() == 1 {
            // A lone tool has no menu to fall back on, so it is refused before any of it is read.
            model.count_within_window(&prompt)?;
        } else if !model.has_room(&prompt, REPLY_ROOM)? {
            prompt.cards.clear();
        }
    }
    if prompt.cards.is_empty() && !tools.is_empty() {
        let room = model.window().saturating_sub(conversation_tokens + REPLY_ROOM);
        let menu_tokens = |tools: &[usize]| tools.iter().map(|&tool| request.tool(tool).line_tokens).sum::<usize>();
        if menu_tokens(&tools) > room.min(model.budget().menu_tokens) {
            tools = shortlist(request, history, model, &mut matches)?;
        }
        while tools.len() > 1 && menu_tokens(&tools) > room {
            tools.pop();
        }
        // Ahead of the client's instructions, so that the menu's state serves under any.
        prompt.messages.insert(0, Message::System(menu(request, tools.clone())));
    }
    // A shortlist would reveal what was asked, so only a whole catalog may be kept on disk.
    if tools.len() == request.offered.len() && card_tokens >= WORTH_PREPARING {
        model.prepare(&["a", "b"].map(|word| blanked(&prompt, word)))?;
    }
    model.lap(|timings| &mut timings.fit_ms);
    Ok(View { prompt, names: request.names(&tools), tools, matches, conversation_tokens })
}

fn menu(request: &Request, mut tools: Vec<usize>) -> String {
    tools.sort_unstable();
    let lines: Vec<&str> = tools.iter().map(|&tool| request.tool(tool).line.as_str()).collect();
    format!("{}\n{}", phrases::MENU_HEADING, lines.join("\n"))
}

/// The tools of `prompt`, with `word` in the place of all that the client said.
fn blanked(prompt: &Prompt, word: &str) -> Prompt {
    let mut said = prompt.messages.iter();
    let mut messages = Vec::new();
    if prompt.cards.is_empty() {
        messages.extend(said.next().cloned());
    }
    if matches!(said.next(), Some(Message::System(_))) {
        messages.push(Message::System(word.into()));
    }
    messages.push(Message::User(word.into()));
    Prompt { messages, cards: prompt.cards.clone(), ..Prompt::default() }
}
