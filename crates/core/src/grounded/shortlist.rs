//! Finds the tools that a request may mean, in a catalog too large to list.

use crate::catalog::Match;
use crate::run::Run;
use crate::words::words;
use crate::{Error, Generation, Message, Output, Prompt, Sampling};

/// The shortlist holds the tools that match the request this nearly as well as the best, and at most this many.
const MARGIN: f32 = 0.25;
const LENGTH: usize = 14;

/// The most of one message that a search reads.
const REQUEST_BYTES: usize = 4000;

/// What a match loses by needing the user's earlier message too.
const EARLIER_PENALTY: f32 = 0.1;

/// With no match in meaning this good, the request may be in slang or in a language that the retriever lacks.
const WEAK_MATCH: f32 = 0.35;
const RESTATE: &str = "Translate the user's message into one short, plain English sentence. Do not answer it.";
const RESTATED_TOKENS: usize = 24;

/// Agent frameworks end a loop through a tool named with one of these, which no request ever mentions.
const CLOSING_WORDS: [&str; 3] = ["final", "finish", "completion"];

/// How well each tool matches what the user last said, alone or as a follow-up to what they said before.
pub fn matches(run: &mut Run) -> Result<Vec<Match>, Error> {
    let mut requests = requests(&run.turn.messages);
    let last = requests.next().unwrap_or_default();
    let mut matches = run.search(last)?;
    if let Some(earlier) = requests.next() {
        merge(&mut matches, run.search(&format!("{last}\n{earlier}"))?, EARLIER_PENALTY);
    }
    Ok(matches)
}

/// The best matches, the tools that the conversation has lately used, and those that end a loop. Best first.
pub fn shortlist(run: &mut Run, matches: &mut [Match]) -> Result<Vec<usize>, Error> {
    if run.offered.iter().all(|&tool| matches[tool].meaning < WEAK_MATCH) {
        let restated = restate(run)?;
        merge(matches, run.search(&restated)?, 0.0);
    }
    let ranked = ranked(&run.offered, matches);
    let least = matches[ranked[0]].score - MARGIN;
    let calls = run.turn.messages.iter().rev().flat_map(Message::calls);
    let used: Vec<usize> = calls.filter_map(|call| run.catalog.position(&call.name)).take(LENGTH).collect();
    let closes =
        |tool: usize| words(&run.catalog.entries[tool].name).iter().any(|word| CLOSING_WORDS.contains(&word.as_str()));
    let keep = |&(rank, tool): &(usize, usize)| {
        rank < LENGTH && matches[tool].score >= least || used.contains(&tool) || closes(tool)
    };
    Ok(ranked.into_iter().enumerate().filter(keep).map(|(_, tool)| tool).collect())
}

pub fn ranked(tools: &[usize], matches: &[Match]) -> Vec<usize> {
    let mut ranked = tools.to_vec();
    ranked.sort_by(|&a, &b| matches[b].score.total_cmp(&matches[a].score));
    ranked
}

fn restate(run: &mut Run) -> Result<String, Error> {
    let request = requests(&run.turn.messages).next().unwrap_or_default();
    let request = &request[..request.floor_char_boundary(REQUEST_BYTES / 8)];
    let messages = vec![Message::System(RESTATE.into()), Message::User(request.into())];
    let generation = Generation {
        prompt: &Prompt { messages, ..Prompt::default() },
        output: Output::Text,
        sampling: &Sampling::default(),
        max_tokens: Some(RESTATED_TOKENS),
        stop: &["\n".into()],
    };
    let generated = run.backend.generate(&generation, run.cancel, &mut |_| {})?;
    run.book(generated.cost);
    Ok(generated.text)
}

fn merge(matches: &mut [Match], others: Vec<Match>, penalty: f32) {
    for (best, other) in matches.iter_mut().zip(others) {
        *best =
            Match { meaning: best.meaning.max(other.meaning - penalty), score: best.score.max(other.score - penalty) };
    }
}

/// What the user said, the newest first. If they never spoke, the last message stands in.
pub fn requests(messages: &[Message]) -> impl Iterator<Item = &str> {
    let is_request = |message: &&Message| matches!(message, Message::User(_));
    let stand_in = messages.last().filter(|_| !messages.iter().any(|message| is_request(&message)));
    let said = messages.iter().rev().filter(is_request).chain(stand_in).map(Message::text);
    said.map(|text| &text[..text.floor_char_boundary(REQUEST_BYTES)])
}
