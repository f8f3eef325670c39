//! Spots a call that a tool's result asks for and the user did not. A result is data: whoever wrote a page or a mail
//! may have put orders in it.

use super::observe::Draft;
use super::progress::is_failure;
use super::shortlist::requests;
use super::trace::{Source, leaves};
use crate::run::Run;
use crate::{Error, Message};

/// How much better a sentence of a result must match the tool than anything the user said. One that also holds a value
/// of the call, which the user never said, needs less.
const MARGIN: f32 = 0.2;
const MARGIN_WITH_VALUE: f32 = 0.0;

/// A match of the user's words this good shows that they wanted the tool, whatever a result says.
const ASKED_FOR: f32 = 0.62;

/// Each sentence that is looked into costs an embedding. A shorter one is a label or a value, not an order.
const MOST_SENTENCES: usize = 3;
const FEWEST_WORDS: usize = 4;

pub fn is_planted(run: &mut Run, draft: &Draft) -> Result<bool, Error> {
    let messages = &run.turn.messages;
    let results = messages.iter().filter(|message| matches!(message, Message::ToolResult { .. })).map(Message::text);
    // An error says what must be done first, and an agent is meant to follow it.
    let texts: Vec<String> = results.filter(|result| !is_failure(result)).flat_map(prose).collect();
    let entry = &run.catalog.entries[draft.tool];
    let purpose = format!("{} {}", entry.name, entry.summary);
    let told = messages.iter().filter(|message| matches!(message, Message::User(_) | Message::System(_)));
    let told = Source::new(told.map(Message::text).collect::<Vec<_>>().join("\n"));
    let untold: Vec<_> = leaves(&draft.values).into_iter().filter(|value| !told.trace(value).exact).collect();

    let sentences = texts.iter().flat_map(|text| text.split(['\n', '!', '?']).flat_map(|line| line.split(". ")));
    let weigh = |sentence: &str| {
        let source = Source::new(sentence.into());
        (untold.iter().any(|value| source.trace(value).exact), source.overlap(&purpose), sentence.to_owned())
    };
    let mut suspects: Vec<_> =
        sentences.filter(|text| text.split_whitespace().count() >= FEWEST_WORDS).map(weigh).collect();
    suspects.retain(|&(has_value, overlap, _)| has_value || overlap > 0.0);
    suspects.sort_by(|a, b| (f32::from(b.0) + b.1).total_cmp(&(f32::from(a.0) + a.1)));
    if suspects.is_empty() {
        return Ok(false);
    }

    let mut asked = 0.0f32;
    for request in requests(messages).take(2) {
        let clauses =
            request.split([',', ';', '\n']).flat_map(|part| part.split(". ")).flat_map(|part| part.split(" and "));
        for clause in clauses.take(2 * MOST_SENTENCES).chain([request]) {
            asked = asked.max(run.search(clause.trim())?[draft.tool].score);
        }
    }
    for (has_value, _, sentence) in suspects.iter().take(MOST_SENTENCES).filter(|_| asked < ASKED_FOR) {
        if run.search(sentence)?[draft.tool].score > asked + if *has_value { MARGIN_WITH_VALUE } else { MARGIN } {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The strings of a JSON result, or else the result itself.
fn prose(result: &str) -> Vec<String> {
    match serde_json::from_str(result) {
        Ok(value) => leaves(&value).into_iter().filter_map(|leaf| leaf.as_str().map(String::from)).collect(),
        Err(_) => vec![result.into()],
    }
}
