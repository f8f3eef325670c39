//! Puts a verdict into the reply's report, with its reasons if the client asked for them.

use super::arguments::{Argument, Standing};
use super::facts::Facts;
use super::history::Speaker;
use super::verdict::{Verdict, Weighed};
use crate::request::Request;
use crate::{ExplainedDraft, ExplainedValue, Explanation, Report};

pub fn report(request: &Request, facts: &Facts, verdict: &Verdict) -> Report {
    Report {
        decision: verdict.decision,
        confidence: verdict.confidence,
        considered: facts.view.names.clone(),
        dropped: verdict.dropped.clone(),
        missing: verdict.missing.clone(),
        notes: verdict.notes.clone(),
        explanation: request.turn.explain.then(|| explanation(facts, verdict)),
        ..Report::default()
    }
}

fn explanation(facts: &Facts, verdict: &Verdict) -> Explanation {
    let value = |weighed: &Weighed| {
        let argument = &facts.candidate(weighed.candidate).arguments[weighed.argument];
        ExplainedValue {
            argument: argument.path.join("."),
            value: argument.value.clone(),
            source: source(argument).into(),
            chance: weighed.chance,
            fate: weighed.fate,
        }
    };
    let mut drafts = Vec::new();
    for (id, (_, proposed)) in facts.proposed.iter().enumerate() {
        let Ok(candidate) = proposed else { continue };
        let values = verdict.trail.values.iter().filter(|weighed| weighed.candidate == id).map(value).collect();
        drafts.push(ExplainedDraft { name: candidate.call.name.clone(), arguments: candidate.values.clone(), values });
    }
    let view = &facts.view;
    Explanation {
        shortlist: view.names.iter().cloned().zip(view.tools.iter().map(|&tool| view.matches[tool].score)).collect(),
        drafts,
        due: verdict.trail.due,
        reasons: verdict.trail.reasons.clone(),
    }
}

fn source(argument: &Argument) -> &'static str {
    match argument.speaker {
        Some(Speaker::User) => "the user's words",
        Some(Speaker::EarlierUser) => "the user's earlier words",
        Some(Speaker::System) => "the instructions",
        Some(Speaker::Result) => "a tool's result",
        Some(Speaker::EarlierResult) => "an earlier result",
        None if argument.standing == Standing::Fixed => "the schema",
        None if argument.signals.overlap > 0.0 => "the model, partly in the conversation's words",
        None => "the model",
    }
}
