//! The grounded pipeline: fit, choose, fill, ground, decide.

mod choose;
mod decide;
mod draft;
mod explain;
mod fill;
mod fit;
pub(crate) mod ground;
mod lookup;
mod observe;
mod planted;
mod progress;
mod questions;
mod shortlist;
mod trace;

use crate::run::{Outcome, Run};
use crate::{Decision, Error, Format, Message};
pub(crate) use choose::PRIOR_WEIGHT;
pub use decide::Verdict;
pub(crate) use fit::{MOST_CARD_TOKENS, REPLY_ROOM};
pub use ground::{Argument, Standing};
use observe::Failure;
pub use observe::{Draft, Observation};

const CLAIM_NOTHING: &str = "Reply in words, with no function call. You have done nothing but the calls shown above, \
    so do not say that you did, or will do, anything else.";

const ADMIT_FAILURE: &str = "A call failed, so say briefly what was not done and why.";

pub fn take_turn(run: &mut Run) -> Result<Outcome, Error> {
    let view = fit::fit(run)?;
    let seen = observe::observe(run, &view, false)?;
    let verdict = seen.decide(run.calibration);
    run.report.explanation = run.turn.explain.then(|| explain::explain(run, &view, &seen, &verdict));
    run.commit(verdict.decision, verdict.confidence)?;
    let is_due = run.must_call || seen.drafts.is_empty() && verdict.confidence < 0.5;
    match &seen.failure {
        Some(Failure::Cut) if is_due || !verdict.calls.is_empty() => {
            return Ok(Outcome { text: String::new(), calls: verdict.calls, complete: false });
        }
        Some(Failure::Invalid(fault)) if run.must_call && seen.drafts.is_empty() => {
            return Err(Error::NoValidOutput(fault.clone()));
        }
        Some(Failure::Invalid(fault)) => run.report.notes.push(format!("a call was not made, because {fault}")),
        _ => {}
    }

    let Verdict { decision, calls, text, dropped, missing, may_claim_a_deed, .. } = verdict;
    (run.report.dropped, run.report.missing) = (dropped, missing);
    let has_failed = progress::Progress::of(&run.turn.messages).unmended().next().is_some();
    let guidance = match decision {
        Decision::Call => return Ok(Outcome { text: String::new(), calls, complete: true }),
        Decision::Answer if has_failed => Some(format!("{CLAIM_NOTHING} {ADMIT_FAILURE}")),
        Decision::Answer => may_claim_a_deed.then(|| CLAIM_NOTHING.into()),
        _ if run.turn.format == Format::Text => return Ok(run.say(text)),
        _ => Some(format!("No function was called. Your reply must say: {text}")),
    };
    let mut prompt = view.prompt;
    prompt.messages.extend(guidance.map(Message::System));
    if run.backend.count_prompt(&prompt)? + fit::REPLY_ROOM / 2 > run.backend.window() {
        prompt = run.bare_prompt();
    }
    run.answer(&prompt)
}

pub fn observe(run: &mut Run) -> Result<Observation, Error> {
    let view = fit::fit(run)?;
    observe::observe(run, &view, true)
}
