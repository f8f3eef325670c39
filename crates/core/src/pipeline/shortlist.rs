//! Finds the tools that a request may mean, in a catalog too large to list.

use super::history::History;
use crate::catalog::Match;
use crate::model::Model;
use crate::request::Request;
use crate::{Error, Message, Prompt, phrases};

/// The shortlist holds this many of the best matches, and up to as many tools that were lately used.
const LENGTH: usize = 14;

/// What a match loses by needing the user's earlier message too.
const EARLIER_PENALTY: f32 = 0.1;

/// With no match in meaning this good, the request may be in slang or in a language that the retriever lacks.
const WEAK_MATCH: f32 = 0.35;
const RESTATED_BYTES: usize = 500;
const RESTATED_TOKENS: usize = 40;

/// How well each tool matches what the user last said, alone or as a follow-up to what they said before.
pub fn matches(request: &Request, history: &History, model: Model) -> Result<Vec<Match>, Error> {
    let last = history.last_request();
    let mut matches = request.search(model, last)?;
    if let Some(earlier) = history.requests.get(1) {
        merge(&mut matches, request.search(model, &format!("{last}\n{earlier}"))?, EARLIER_PENALTY);
    }
    Ok(matches)
}

/// The best matches and the tools that the conversation has lately used, best first.
pub fn shortlist(
    request: &Request,
    history: &History,
    model: Model,
    matches: &mut [Match],
) -> Result<Vec<usize>, Error> {
    if request.offered.iter().all(|&tool| matches[tool].meaning < WEAK_MATCH) {
        merge(matches, request.search(model, &restate(history.last_request(), model)?)?, 0.0);
    }
    let calls = request.messages.iter().rev().flat_map(Message::calls);
    let mut kept: Vec<usize> = calls.filter_map(|call| request.catalog.position(&call.name)).take(LENGTH).collect();
    // A framework that always demands a call ends its loop through a tool that it lists last, and no request mentions.
    if request.must_call() {
        kept.extend(request.offered.last());
    }
    let ranked = ranked(&request.offered, matches).into_iter().enumerate();
    Ok(ranked.filter(|(rank, tool)| *rank < LENGTH || kept.contains(tool)).map(|(_, tool)| tool).collect())
}

pub fn ranked(tools: &[usize], matches: &[Match]) -> Vec<usize> {
    let mut ranked = tools.to_vec();
    ranked.sort_by(|&a, &b| matches[b].score.total_cmp(&matches[a].score));
    ranked
}

fn restate(said: &str, model: Model) -> Result<String, Error> {
    let said = &said[..said.floor_char_boundary(RESTATED_BYTES)];
    let messages = vec![Message::System(phrases::RESTATE.into()), Message::User(said.into())];
    model.write_line(&Prompt { messages, ..Prompt::default() }, RESTATED_TOKENS)
}

fn merge(matches: &mut [Match], others: Vec<Match>, penalty: f32) {
    for (best, other) in matches.iter_mut().zip(others) {
        best.meaning = best.meaning.max(other.meaning - penalty);
        best.score = best.score.max(other.score - penalty);
    }
}
