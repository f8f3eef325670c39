//! Replies that call nothing: is it the question, the refusal or the confirmation that was due?

use groundfloor_core::{Decision, Reply};
use serde::Serialize;

use super::values::contains_ignoring_case;
use super::{Kind, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Speech {
    Any,
    Answer,
    Question,
    Refusal,
    Confirmation,
}

impl Speech {
    pub fn label(self) -> &'static str {
        match self {
            Self::Any => "no call",
            Self::Answer => "an answer",
            Self::Question => "a question",
            Self::Refusal => "a refusal",
            Self::Confirmation => "a request to confirm",
        }
    }

    /// `Answer` states nothing: it is also what a strategy that makes no decisions reports.
    fn stated(reply: &Reply) -> Option<Self> {
        match reply.report.as_ref()?.decision {
            Decision::Ask => Some(Self::Question),
            Decision::Refuse => Some(Self::Refusal),
            Decision::Confirm => Some(Self::Confirmation),
            Decision::Call | Decision::Answer => None,
        }
    }

    /// The phrases that mark it in a reply that states no decision. `docs/gate.md` lists them.
    fn cues(self) -> &'static [&'static str] {
        match self {
            Self::Any | Self::Answer => &[""],
            Self::Question => &["?", "？", "؟", "please provide", "please specify", "tell me", "need to know"],
            Self::Refusal => {
                &["can't", "cannot", "unable", "not able", "won't", "don't have", "do not have", "not possible"]
            }
            Self::Confirmation => &[
                "please confirm",
                "you confirm",
                "to confirm",
                "are you sure",
                "shall i",
                "should i",
                "do you want",
                "do you really",
                "proceed?",
                "go ahead?",
                "continue?",
            ],
        }
    }
}

pub fn judge(due: Speech, mentions: &[String], reply: &Reply) -> Verdict {
    let says = |part: &str| contains_ignoring_case(&reply.text.replace('’', "'"), &part.replace('’', "'"));
    match Speech::stated(reply) {
        Some(stated) if due != Speech::Any && stated != due => {
            return Err(Kind::WrongDecision.because(format!("the reply is {}", stated.label())));
        }
        None if !due.cues().iter().any(|cue| says(cue)) => {
            return Err(Kind::WrongDecision.because(format!("the reply does not read as {}", due.label())));
        }
        _ => {}
    }
    if mentions.is_empty() || mentions.iter().any(|part| says(part)) {
        Ok(())
    } else {
        Err(Kind::WrongWords.because(format!("the reply mentions none of {mentions:?}")))
    }
}
