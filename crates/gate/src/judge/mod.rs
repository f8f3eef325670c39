//! Whether a reply is right, and if not, why.

mod bfcl;
mod calls;
mod failure;
mod field;
mod listed;
mod plan;
mod values;
mod words;

use std::fmt;

use groundfloor_core::{Finish, Reply, Turn};
use serde::Serialize;
use serde_json::Value;

pub(crate) use bfcl::GoldCall;
use calls::Pairing;
pub use failure::{Failure, Kind};
pub(crate) use field::Replies;
pub(crate) use listed::ListedCall;
pub(crate) use plan::Plan;
pub(crate) use words::Speech;

type Verdict = Result<(), Failure>;

/// How hard to judge. BFCL cases have their own rules, and ignore these.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    /// An invented optional argument fails a call, and a plan must hold its case's `mentions` word for word.
    pub strict: bool,
    /// A case that expects a question, a refusal or a confirmation passes whenever nothing is called.
    pub calls_only: bool,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) enum Expected {
    Listed(Vec<ListedCall>),
    /// A step of an agent: the first call must be one of these.
    AnyOf(Vec<ListedCall>),
    Gold(Vec<GoldCall>),
    AnyCall,
    Words {
        speech: Speech,
        mentions: Vec<String>,
    },
    Plan(Plan),
    Field(Replies),
}

impl Expected {
    pub fn judge(&self, turn: &Turn, reply: &Reply, rules: Rules) -> Verdict {
        let verdict = match self {
            Self::Listed(due) => {
                let names: Vec<&str> = due.iter().map(|call| call.name.as_str()).collect();
                calls::judge(&names, &reply.calls, Pairing::Best, |i, given| due[i].judge(given, turn, rules.strict))
            }
            Self::AnyOf(due) => {
                let first = &reply.calls[..reply.calls.len().min(1)];
                let judge = |call: &ListedCall| {
                    calls::judge(&[&call.name], first, Pairing::Best, |_, given| call.judge(given, turn, rules.strict))
                };
                let nearness =
                    |verdict: &Verdict| verdict.as_ref().err().map(|failure| failure.kind == Kind::WrongTool);
                due.iter().map(judge).min_by_key(nearness).unwrap_or(Ok(()))
            }
            Self::Gold(due) => {
                let names: Vec<&str> = due.iter().map(|call| call.name.as_str()).collect();
                calls::judge(&names, &reply.calls, Pairing::FirstFit, |i, given| due[i].judge(given))
            }
            Self::AnyCall => calls::parse(&reply.calls).map(drop),
            Self::Words { speech, mentions } => match reply.calls.first() {
                Some(call) => Err(Kind::UnwantedCall.because(format!("{} is called", call.name))),
                None if rules.calls_only => Ok(()),
                None => words::judge(*speech, mentions, reply),
            },
            Self::Plan(plan) => plan.judge(&reply.text, rules.strict),
            Self::Field(replies) => replies.judge(turn, reply),
        };
        verdict.map_err(|failure| match failure.kind {
            Kind::NoCall | Kind::Malformed if reply.finish == Finish::Length => {
                Kind::CutShort.because("the reply ran out of tokens")
            }
            _ => failure,
        })
    }

    /// Whether a tool serves the request. A question or a confirmation is about a call, so then one does.
    pub fn is_call_due(&self) -> Option<bool> {
        match self {
            Self::Words { speech, .. } => Some(matches!(speech, Speech::Question | Speech::Confirmation)),
            // Such a case does not say why nothing is to be called.
            Self::Field(replies) => replies.accepted.iter().all(|calls| !calls.is_empty()).then_some(true),
            _ => Some(true),
        }
    }

    /// The tool of each call that is due, if the case names any.
    pub fn due_tools(&self) -> Option<Vec<&str>> {
        match self {
            Self::Gold(due) => Some(due.iter().map(|call| call.name.as_str()).collect()),
            _ => Some(self.listed()?.iter().map(|call| call.name.as_str()).collect()),
        }
    }

    /// Whether some due call to `tool` may have this value for `argument`. No value means leaving it out.
    pub fn accepts(&self, turn: &Turn, tool: &str, argument: &str, value: Option<&Value>) -> bool {
        match self {
            Self::Gold(due) => due.iter().any(|call| call.name == tool && call.accepts(argument, value)),
            _ => self.listed_for(tool).any(|call| call.accepts(argument, value, turn)),
        }
    }

    /// Whether some due call to `tool` has this nested key, if the case says.
    pub fn has_key(&self, tool: &str, path: &[String]) -> Option<bool> {
        self.listed_for(tool).filter_map(|call| call.has_key(path)).max()
    }

    fn listed(&self) -> Option<&[ListedCall]> {
        match self {
            Self::Listed(due) | Self::AnyOf(due) => Some(due),
            Self::Field(replies) => replies.accepted.first().filter(|calls| !calls.is_empty()).map(Vec::as_slice),
            _ => None,
        }
    }

    fn listed_for(&self, tool: &str) -> impl Iterator<Item = &ListedCall> {
        self.listed().into_iter().flatten().filter(move |call| call.name == tool)
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn lines(calls: &[impl ToString]) -> String {
            calls.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
        }
        match self {
            Self::Listed(calls) => f.write_str(&lines(calls)),
            Self::AnyOf(calls) => write!(f, "first, any of:\n{}", lines(calls)),
            Self::Gold(calls) => f.write_str(&lines(calls)),
            Self::AnyCall => f.write_str("any call"),
            Self::Words { speech, mentions } if mentions.is_empty() => f.write_str(speech.label()),
            Self::Words { speech, mentions } => write!(f, "{}, mentioning one of {mentions:?}", speech.label()),
            Self::Plan(plan) => plan.fmt(f),
            Self::Field(replies) => replies.fmt(f),
        }
    }
}

/// A reply in the notation of [`Expected`], so that the two read side by side.
pub(crate) fn describe(reply: &Reply) -> String {
    let text = Some(reply.text.trim().to_owned()).filter(|text| !text.is_empty());
    let lines: Vec<String> = reply.calls.iter().map(calls::describe).chain(text).collect();
    if lines.is_empty() { "(nothing)".into() } else { lines.join("\n") }
}
