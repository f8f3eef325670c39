//! The grounded pipeline: propose a call, measure it, and decide. A call is never edited.
//!
//! `policy` makes every decision from `facts`, and does nothing else. When it lacks a fact it names a probe,
//! `measure` runs that probe on the model, and the policy is asked again.

mod arguments;
mod choose;
mod confirmations;
mod costs;
mod evidence;
mod explain;
mod facts;
mod history;
mod measure;
mod observe;
mod policy;
mod propose;
mod shortlist;
mod source;
mod speak;
mod verdict;
mod view;

pub use confirmations::Confirmations;
pub use evidence::recipe;
pub use observe::{Argument, Draft, Observation, Seen};
pub use verdict::Verdict;
pub use view::REPLY_ROOM;

use self::facts::{Facts, Probe};
use self::history::History;
use crate::answer::Outcome;
use crate::model::Model;
use crate::request::Request;
use crate::{Calibration, Decision, Error, Report};

pub fn take_turn(
    request: &Request,
    model: Model,
    heads: &Calibration,
    confirmations: &Confirmations,
    on_text: &mut dyn FnMut(&str),
) -> Result<Outcome, Error> {
    let history = History::of(request, confirmations.pending(request));
    let view = view::build(request, &history, model)?;
    let mut facts = Facts::new(request, history, view);
    let verdict = settle(request, model, &mut facts, |facts| policy::decide(facts, heads))?;

    let report = explain::report(request, &facts, &verdict);
    if let Some(confidence) = report.confidence.filter(|_| report.is_unsure(request.turn.least_confidence)) {
        return Err(Error::Unsure(confidence));
    }
    let outcome = speak::reply(request, model, &facts, &verdict, on_text)?;
    if verdict.decision == Decision::Confirm {
        confirmations.remember(request, &outcome.text, &verdict.calls);
    }
    Ok(Outcome { report: Report { stop: outcome.report.stop, ..report }, ..outcome })
}

/// Measures whatever `decide` lacks, until it has an answer.
fn settle<T>(
    request: &Request,
    model: Model,
    facts: &mut Facts,
    decide: impl Fn(&Facts) -> Result<T, Probe>,
) -> Result<T, Error> {
    loop {
        match decide(facts) {
            Ok(answer) => return Ok(answer),
            Err(probe) => measure::measure(request, model, facts, probe)?,
        }
    }
}

/// Gathers all that any head could be taught from.
pub fn observe(request: &Request, model: Model, heads: &Calibration) -> Result<Observation, Error> {
    let history = History::of(request, None);
    let view = view::build(request, &history, model)?;
    let mut facts = Facts::new(request, history, view);
    let observation = settle(request, model, &mut facts, |facts| observe::gather(facts, heads))?;
    Ok(observation.with_facts(facts))
}

/// What these heads decide about a turn that was observed. The model is asked only what is not known yet.
pub fn decide(request: &Request, model: Model, seen: &Observation, heads: &Calibration) -> Result<Verdict, Error> {
    settle(request, model, &mut seen.facts(), |facts| policy::decide(facts, heads))
}
