//! Drafts the calls that a turn might make, and gathers the evidence for and against them. `decide` weighs it.

use std::sync::Arc;

use serde_json::Value;

use super::draft::{Drafter, WORTH_ANOTHER_LOOK};
use super::fit::{View, unless_full};
use super::ground::Argument;
use super::planted::is_planted;
use super::questions::{self, FITS, GO_ON, bounded};
use super::shortlist::requests;
use crate::catalog::Catalog;
use crate::json::spaced;
use crate::run::Run;
use crate::{Calibration, Call, Error, Evidence, Message, Prompt, Question};

/// More calls than this in one reply is a loop.
const MOST_CALLS: usize = 16;

/// Below this chance that a call is due, none is drafted.
const WORTH_DRAFTING: f32 = 0.15;

/// Everything that a turn's decision rests on.
#[derive(Clone)]
pub struct Observation {
    pub(super) catalog: Arc<Catalog>,
    pub(super) must_call: bool,
    /// What the assistant last said, which may have been a request to confirm.
    pub(super) last_said: String,
    pub after_result: bool,
    /// Taken where the reply begins.
    pub opening: Evidence,
    pub drafts: Vec<Draft>,
    /// Why the last attempt at a draft gave none.
    pub(super) failure: Option<Failure>,
}

#[derive(Clone)]
pub enum Failure {
    /// The token cap or the window ended it.
    Cut,
    /// It breaks a rule that the grammar cannot enforce, even after being told which.
    Invalid(String),
}

#[derive(Clone, Debug)]
pub struct Draft {
    pub(super) tool: usize,
    pub name: String,
    pub values: Value,
    pub arguments: Vec<Argument>,
    pub evidence: Evidence,
    /// Taken after the call, where another could begin. None if no other may.
    pub closing: Option<Evidence>,
    /// A tool's result seems to ask for it, and the user does not.
    pub(super) is_planted: bool,
}

impl Draft {
    /// The chance that another call belongs after this one.
    pub(super) fn another(&self, calibration: &Calibration) -> f32 {
        self.closing.as_ref().map_or(0.0, |closing| calibration.chance(Question::Another, closing))
    }
}

impl Observation {
    /// The questions that are asked before and after the first draft.
    pub fn questions(&self) -> [Question; 2] {
        if self.after_result { [Question::MoreDue, Question::GoOn] } else { [Question::CallDue, Question::Fits] }
    }

    pub(super) fn is_worth_drafting(&self, calibration: &Calibration) -> bool {
        self.must_call || calibration.chance(self.questions()[0], &self.opening) >= WORTH_DRAFTING
    }
}

/// Stops as soon as the decision is plain, unless `thorough`: teaching must see what other heads would have needed.
pub fn observe(run: &mut Run, view: &View, thorough: bool) -> Result<Observation, Error> {
    let messages = &run.turn.messages;
    let spoken = messages.iter().rev().find(|message| !matches!(message, Message::System(_)));
    let last_said = messages.iter().rev().find(|message| matches!(message, Message::Assistant { .. }));
    let mut seen = Observation {
        catalog: run.catalog.clone(),
        must_call: run.must_call,
        last_said: last_said.map_or("", Message::text).into(),
        after_result: matches!(spoken, Some(Message::ToolResult { .. })),
        opening: if run.must_call { Evidence::default() } else { opening(run, view)? },
        drafts: Vec::new(),
        failure: None,
    };
    if !thorough && !seen.is_worth_drafting(run.calibration) {
        return Ok(seen);
    }
    let (mut drafter, mut calls) = (Drafter::new(messages, view), Vec::new());
    while let Some((mut draft, prompt)) = drafter.next(run, &calls)? {
        draft.evidence.signals.extend(seen.opening.signals.clone().into_iter().chain(drafter.leftover(run, &calls)));
        draft.evidence.states = seen.opening.states.clone();
        calls.push(Call::new(&draft.name, spaced(&draft.values)));
        let drafted = Prompt { calls: calls.clone(), ..prompt };
        let mut is_due = true;
        if calls.len() == 1 && !run.must_call {
            // After a result, the urge and the state at the opening say all that the answer would.
            if !(seen.after_result && run.backend.has_logits()) {
                questions::ask(run, &drafted, if seen.after_result { GO_ON } else { FITS }, &mut draft.evidence)?;
            }
            is_due = run.calibration.chance(seen.questions()[1], &draft.evidence) >= seen.least_due(&draft);
        }
        if is_due || thorough {
            questions::about_arguments(run, &drafted, &mut draft.arguments)?;
            draft.is_planted = !run.must_call && is_planted(run, &draft)?;
            let may_look_up = calls.len() == 1 && !run.must_call && !draft.is_planted;
            let lookup = if may_look_up { drafter.lookup(run, &draft)? } else { None };
            if let Some(lookup) = lookup {
                draft = lookup;
            } else if run.turn.parallel_calls && calls.len() < MOST_CALLS {
                draft.closing = closing(run, view, &drafted, drafter.leftover(run, &calls))?;
            }
        }
        run.lap(|timings| &mut timings.decide_ms);
        let another = draft.another(run.calibration);
        seen.drafts.push(draft);
        if another < 0.5 {
            break;
        }
    }
    Ok(Observation { failure: drafter.failure, ..seen })
}

fn opening(run: &mut Run, view: &View) -> Result<Evidence, Error> {
    let best = view.matches[view.tools[0]];
    // A menu does not show how a call is written, so a model has no urge to write one.
    let urge = if view.is_menu() { 0.0 } else { bounded(run.urge_to_call(&view.prompt)?) };
    let evidence = Evidence::of([("urge", urge), ("best_meaning", best.meaning), ("menu", f32::from(view.is_menu()))]);
    let evidence = match run.backend.has_logits() {
        true => evidence.with_state("opening", run.state(&view.prompt)?),
        false => evidence.with_state("request", run.embed(requests(&run.turn.messages).next().unwrap_or_default())?),
    };
    run.lap(|timings| &mut timings.decide_ms);
    Ok(evidence)
}

fn closing(
    run: &mut Run,
    view: &View,
    drafted: &Prompt,
    leftover: [(&'static str, f32); 2],
) -> Result<Option<Evidence>, Error> {
    let mut evidence = Evidence::of(leftover.into_iter().chain([("menu", f32::from(view.is_menu()))]));
    if run.backend.has_logits() {
        let Some(urge) = unless_full(run.urge_to_call(drafted))? else { return Ok(None) };
        evidence.signals.insert("urge", bounded(urge));
        return Ok(Some(evidence.with_state("closing", run.state(drafted)?)));
    }
    // Asked, such a model says that nothing is left. So a call is drafted wherever the request has something that no
    // call took up, and it stands only if it takes that up.
    let is_left = evidence.signal("leftover") > 0.0 || evidence.signal("unused_tool") >= WORTH_ANOTHER_LOOK;
    Ok(is_left.then_some(evidence))
}
