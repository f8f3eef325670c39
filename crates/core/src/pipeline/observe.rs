//! A turn's evidence for teaching. Unlike the policy, this goes on where a decision is already plain, because other
//! heads might have decided otherwise.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use super::arguments::Standing;
use super::costs;
use super::facts::{Facts, Id, Known, Proposal};
use super::policy::{MOST_CALLS, due_questions};
use crate::{Calibration, Evidence, Question};

pub struct Observation {
    pub seen: Seen,
    facts: Mutex<Facts>,
}

#[derive(Default)]
pub struct Seen {
    /// The heads that say whether a call is due, before and after one is drafted. A planner turn has none.
    pub due_questions: Option<[Question; 2]>,
    /// Taken where the reply begins.
    pub opening: Evidence,
    /// For the first draft.
    pub fit: Option<Evidence>,
    pub drafts: Vec<Draft>,
}

pub struct Draft {
    pub name: String,
    pub values: Value,
    /// The arguments that a head is asked about.
    pub arguments: Vec<Argument>,
    /// Taken after the call, where another could begin. None if no other may.
    pub closing: Option<Evidence>,
}

pub struct Argument {
    /// The keys and positions that lead to it.
    pub path: Vec<String>,
    pub value: Value,
    pub question: Question,
    pub evidence: Evidence,
}

impl Seen {
    pub(super) fn with_facts(self, facts: Facts) -> Observation {
        Observation { seen: self, facts: Mutex::new(facts) }
    }
}

impl Observation {
    pub(super) fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The heads only say when a reply has enough calls.
pub(super) fn gather(facts: &Facts, heads: &Calibration) -> Known<Seen> {
    if facts.is_plan {
        return Ok(Seen { opening: facts.intent()?.clone(), ..Seen::default() });
    }
    let opening = facts.opening()?.evidence();
    let mut next = facts.proposal(Proposal::First)?.ok();
    let fit = next.map(|first| facts.fit(first)).transpose()?;
    let mut drafts = Vec::new();
    while let Some(id) = next.take() {
        let draft = draft(facts, id)?;
        let another = draft.closing.as_ref().map_or(0.0, |closing| heads.chance(Question::Another, closing));
        drafts.push(draft);
        if another >= costs::EVEN && drafts.len() < MOST_CALLS {
            next = facts.proposal(Proposal::After(id))?.ok();
        }
    }
    Ok(Seen { due_questions: Some(due_questions(facts)), opening, fit, drafts })
}

fn draft(facts: &Facts, id: Id) -> Known<Draft> {
    let candidate = facts.candidate(id);
    let mut arguments = Vec::new();
    for (at, argument) in candidate.arguments.iter().enumerate() {
        if argument.standing == Standing::Doubtful || (argument.standing == Standing::Guessed && !argument.is_required)
        {
            let (path, value) = (argument.path.clone(), argument.value.clone());
            arguments.push(Argument { path, value, question: argument.question(), evidence: facts.value(id, at)? });
        }
    }
    let closing = if facts.may_call_several { facts.closing(id)? } else { None };
    Ok(Draft { name: candidate.call.name.clone(), values: candidate.values.clone(), arguments, closing })
}
