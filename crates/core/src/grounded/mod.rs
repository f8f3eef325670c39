//! The grounded pipeline: fit, choose, fill, ground, decide.

mod choose;
mod fill;
mod fit;

use crate::run::{Outcome, Run};
use crate::{Error, Prompt};

/// More calls than this in one reply is a loop.
const MOST_CALLS: usize = 16;

pub fn take_turn(run: &mut Run) -> Result<Outcome, Error> {
    let view = fit::fit(run)?;
    let mut calls = Vec::new();
    loop {
        let focus = choose::choose(run, &view, &calls)?;
        let fill::Filled::Valid(call) = fill::fill(run, &focus.prompt, focus.tool)? else { break };
        if calls.iter().any(|old: &crate::Call| old.name == call.name && old.arguments == call.arguments) { break; }
        calls.push(call);
        if !run.turn.parallel_calls || calls.len() == MOST_CALLS || run.urge_to_call(&Prompt { calls: calls.clone(), ..focus.prompt })? < 0.0 {
            break;
        }
    }
    Ok(Outcome { text: String::new(), calls, complete: true })
}
