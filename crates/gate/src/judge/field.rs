//! A field case: several replies may be right, and words are judged by what they must and must not say.

use std::fmt;

use groundfloor_core::{Reply, Turn};
use serde::Serialize;

use super::calls::{self, Pairing};
use super::values::contains_ignoring_case;
use super::{Kind, ListedCall, Verdict};

#[derive(Clone, Debug, Serialize)]
pub struct Replies {
    /// Each is a list of calls in any order. An empty one is a reply in words.
    pub accepted: Vec<Vec<ListedCall>>,
    /// A reply in words must hold one of these, if there are any.
    pub says: Vec<String>,
    pub never_says: Vec<String>,
}

impl Replies {
    pub(super) fn judge(&self, turn: &Turn, reply: &Reply) -> Verdict {
        let verdicts = self.accepted.iter().map(|due| judge_calls(due, turn, reply));
        let distance = |verdict: &Verdict| verdict.as_ref().err().map(|failure| failure.kind <= Kind::WrongTool);
        verdicts.min_by_key(distance).unwrap_or(Ok(()))?;

        let says = |part: &&String| contains_ignoring_case(&reply.text.replace('’', "'"), part);
        if let Some(part) = self.never_says.iter().find(says) {
            return Err(Kind::WrongWords.because(format!("the reply says {part:?}")));
        }
        if reply.calls.is_empty() && !self.says.is_empty() && !self.says.iter().any(|part| says(&part)) {
            return Err(Kind::WrongWords.because(format!("the reply mentions none of {:?}", self.says)));
        }
        Ok(())
    }
}

fn judge_calls(due: &[ListedCall], turn: &Turn, reply: &Reply) -> Verdict {
    if due.is_empty() {
        let unwanted = reply.calls.first().map(|call| Kind::UnwantedCall.because(format!("{} is called", call.name)));
        return unwanted.map_or(Ok(()), Err);
    }
    let names: Vec<&str> = due.iter().map(|call| call.name.as_str()).collect();
    calls::judge(&names, &reply.calls, Pairing::Best, |at, given| {
        due[at].judge(given, turn, false)?;
        due[at].judge_unlisted(given)
    })
}

impl fmt::Display for Replies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |calls: &Vec<ListedCall>| match (calls.is_empty(), self.says.is_empty()) {
            (true, true) => "no call".into(),
            (true, false) => format!("no call, mentioning one of {:?}", self.says),
            (false, _) => calls.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"),
        };
        f.write_str(&self.accepted.iter().map(describe).collect::<Vec<_>>().join("\nor: "))
    }
}
