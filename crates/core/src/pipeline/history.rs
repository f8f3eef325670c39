//! The conversation as typed facts: what was asked, which calls were made for it, and who said each value.

use serde_json::Value;

use super::source::{Source, leaves, share_of_words};
use crate::request::Request;
use crate::{Call, Message, Status};

/// The most of one message that a search or a small task reads.
const REQUEST_BYTES: usize = 4000;

/// Who a value came from, the most trusted first. The assistant is no source: its own words prove nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Speaker {
    /// The user, since the calls for their previous request.
    User,
    /// A result of a call that was made for this request.
    Result,
    System,
    EarlierUser,
    EarlierResult,
}

/// A call that was made since the user last spoke.
pub struct Step {
    pub name: String,
    pub values: Value,
    pub result: String,
    pub status: Status,
}

pub struct History {
    /// What the user said, the newest first. If they never spoke, the last message stands in.
    pub requests: Vec<String>,
    pub request: Source,
    /// The client's system prompt.
    pub instructions: String,
    pub steps: Vec<Step>,
    pub is_after_result: bool,
    pub has_results: bool,
    /// The assistant's question, if the user has just replied to one.
    pub question: Option<String>,
    /// The calls that this floor showed in that question.
    pub pending: Option<Vec<Call>>,
    spans: Vec<Span>,
}

struct Span {
    speaker: Speaker,
    source: Source,
    /// The arguments of the call that this result answers. An error often repeats them.
    echo: Source,
}

impl History {
    pub fn of(request: &Request, pending: Option<Vec<Call>>) -> Self {
        let messages = &request.messages[..];
        let is_user = |message: &&Message| matches!(message, Message::User(_));
        let last_user = messages.iter().rposition(|message| is_user(&message)).unwrap_or(0);
        let mut requests: Vec<&str> = match &request.screen {
            Some(screen) => vec![&screen.utterance],
            None => messages.iter().rev().filter(is_user).map(Message::text).collect(),
        };
        if requests.is_empty() {
            requests.extend(messages.last().map(Message::text));
        }
        let systems = messages.iter().filter(|message| matches!(message, Message::System(_)));
        let last_spoken = messages.iter().rfind(|message| !matches!(message, Message::System(_)));
        let question = reply_and_what_it_answers(messages).map(|(_, words)| words);
        Self {
            request: Source::spoken(requests.first().copied().unwrap_or_default()),
            requests: requests.iter().map(|text| text[..text.floor_char_boundary(REQUEST_BYTES)].into()).collect(),
            instructions: systems.map(Message::text).collect::<Vec<_>>().join("\n"),
            steps: (last_user..messages.len()).filter_map(|at| step(messages, at)).collect(),
            is_after_result: matches!(last_spoken, Some(Message::ToolResult { .. })),
            has_results: messages.iter().any(|message| matches!(message, Message::ToolResult { .. })),
            question: question.filter(|words| pending.is_some() || has_question_mark(words)).map(String::from),
            pending,
            spans: spans(request, last_user),
        }
    }

    pub fn last_request(&self) -> &str {
        self.requests.first().map_or("", String::as_str)
    }

    /// The least trusted of those who gave the parts of a value, if every part was given.
    pub fn speaker_of(&self, value: &Value) -> Option<Speaker> {
        let speakers = leaves(value).into_iter().map(|leaf| self.first_to(|source| source.holds(leaf)));
        speakers.collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    pub fn is_in_this_request(&self, text: &str) -> bool {
        self.last_request().contains(text) || self.steps.iter().any(|step| step.result.contains(text))
    }

    pub fn was_given(&self, piece: &str) -> bool {
        self.first_to(|source| source.holds_piece(piece)).is_some()
    }

    /// The share of the words of `text` that anyone said.
    pub fn overlap(&self, text: &str) -> f32 {
        share_of_words(text, |stem| self.spans.iter().any(|span| span.source.has_stem(stem)))
    }

    /// The steps in which this very call was made.
    pub fn repeats<'a>(&'a self, name: &'a str, values: &'a Value) -> impl Iterator<Item = &'a Step> {
        self.steps.iter().filter(move |step| step.name == name && step.values == *values)
    }

    /// The names and numbers in the request that no call, made or drafted, has taken up.
    pub fn leftover(&self, drafted: &[Call]) -> usize {
        let made = self.steps.iter().map(|step| format!("{} {}\n", step.name, step.values));
        let drafted = drafted.iter().map(|call| format!("{} {}\n", call.name, call.arguments));
        let taken = Source::spoken(&made.chain(drafted).collect::<String>());
        let sentences = self.last_request().split_terminator(['?', '!', '\n']).flat_map(|text| text.split(". "));
        let later_words = sentences.flat_map(|sentence| sentence.split_whitespace().skip(1));
        let is_specific = |word: &&str| {
            let is_name = word.starts_with(char::is_uppercase) && word.chars().nth(1).is_some_and(char::is_alphabetic);
            is_name || word.starts_with(['"', '\'']) || word.contains(char::is_numeric)
        };
        later_words.filter(is_specific).filter(|word| taken.overlap(word) == 0.0).count()
    }

    fn first_to(&self, holds: impl Fn(&Source) -> bool) -> Option<Speaker> {
        self.spans.iter().filter(|span| holds(&span.source) && !holds(&span.echo)).map(|span| span.speaker).min()
    }
}

/// If the user has just replied to the assistant's words: the position of those words, and their text.
pub fn reply_and_what_it_answers(messages: &[Message]) -> Option<(usize, &str)> {
    let mut spoken = messages.iter().enumerate().rev().filter(|(_, message)| !matches!(message, Message::System(_)));
    match (spoken.next()?, spoken.next()?) {
        ((_, Message::User(_)), (at, Message::Assistant { text, calls })) if calls.is_empty() => Some((at, text)),
        _ => None,
    }
}

pub fn has_question_mark(text: &str) -> bool {
    text.contains(['?', '？', '؟', '\u{37E}'])
}

/// The step that the message at this position ends, if it is the result of a known call.
fn step(messages: &[Message], at: usize) -> Option<Step> {
    let Message::ToolResult { call_id, text, status } = &messages[at] else { return None };
    let call = messages[..at].iter().rev().flat_map(Message::calls).find(|call| call.id == *call_id)?;
    let values = serde_json::from_str(&call.arguments).unwrap_or_default();
    Some(Step { name: call.name.clone(), values, result: text.clone(), status: *status })
}

fn spans(request: &Request, last_user: usize) -> Vec<Span> {
    let messages = &request.messages;
    let span = |speaker, source| Span { speaker, source, echo: Source::default() };
    // A question and its answer belong to the request that raised them, so only a call closes a request.
    let last_closed = messages[..last_user].iter().rposition(|message| !message.calls().is_empty()).unwrap_or(0);
    let mut spans = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        match (message, &request.screen) {
            (Message::Assistant { .. }, _) => {}
            (Message::System(text), _) => spans.push(span(Speaker::System, Source::written(text))),
            (Message::User(_), Some(screen)) if at == last_user => {
                spans.push(span(Speaker::User, Source::spoken(&screen.utterance)));
                spans.push(span(Speaker::System, Source::written(&screen.elements.join("\n"))));
            }
            (Message::User(text), _) => {
                let speaker = if at >= last_closed { Speaker::User } else { Speaker::EarlierUser };
                spans.push(span(speaker, Source::spoken(text)));
            }
            (Message::ToolResult { text, status, .. }, _) => {
                let speaker = if at > last_user { Speaker::Result } else { Speaker::EarlierResult };
                let unproven = step(messages, at).filter(|_| *status != Status::Succeeded);
                let echo = unproven.map(|step| Source::written(&step.values.to_string())).unwrap_or_default();
                spans.push(Span { speaker, source: Source::written(text), echo });
            }
        }
    }
    spans
}
