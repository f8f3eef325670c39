//! What a case's expectation says about each question that its turn raised. Where it says nothing, there is no label.

use groundfloor_core::{Argument, Draft, Evidence, Intent, Observation, PlanObservation, Question, spoken};

use crate::Case;
use crate::judge::{Expected, Speech};

type Label<'a> = (Question, &'a Evidence, bool);

pub fn of_plan<'a>(case: &Case, seen: &'a PlanObservation) -> Vec<Label<'a>> {
    let Expected::Plan(plan) = &case.expected else { return Vec::new() };
    Intent::ALL.iter().map(|intent| (intent.question(), &seen.evidence, intent.name() == plan.intent)).collect()
}

pub fn of_turn<'a>(case: &Case, seen: &'a Observation) -> Vec<Label<'a>> {
    let [before, after] = seen.questions();
    let first = seen.drafts.first();
    // A question or a confirmation is about a call, so a tool does serve the request.
    let is_due =
        !matches!(case.expected, Expected::Words { speech: Speech::Any | Speech::Answer | Speech::Refusal, .. });
    let mut labels = vec![(before, &seen.opening, is_due)];
    // That a call is due does not make a call to the wrong tool fit.
    let is_fair = |draft: &&Draft| {
        seen.after_result || case.expected.due_tools().is_none_or(|due| due.contains(&draft.name.as_str()))
    };
    labels.extend(first.filter(is_fair).map(|draft| (after, &draft.evidence, is_due)));
    match &case.expected {
        Expected::Words { speech: speech @ (Speech::Refusal | Speech::Answer), .. } if !seen.after_result => {
            labels.push((Question::Refuse, &seen.opening, *speech == Speech::Refusal));
        }
        Expected::Words { speech: Speech::Question, mentions } => {
            labels.extend(first.into_iter().flat_map(|draft| missing(draft, mentions)))
        }
        expected => labels
            .extend(seen.drafts.iter().enumerate().flat_map(|(index, draft)| of_draft(case, expected, index, draft))),
    }
    labels
}

fn doubtful(draft: &Draft) -> impl Iterator<Item = &Argument> {
    draft.arguments.iter().filter(|argument| argument.is_in_doubt())
}

/// The values that a question should have named: those that `mentions` does, or else the only one in doubt.
fn missing<'a>(draft: &'a Draft, mentions: &[String]) -> Vec<Label<'a>> {
    let required: Vec<&Argument> = doubtful(draft).filter(|argument| argument.required).collect();
    let is_named =
        |argument: &Argument| mentions.iter().any(|part| spoken(&argument.path.join(" ")).contains(&spoken(part)));
    let absent = required.iter().filter(|argument| required.len() == 1 || is_named(argument));
    absent.map(|argument| (Question::Given, &argument.evidence, false)).collect()
}

fn of_draft<'a>(case: &Case, expected: &Expected, index: usize, draft: &'a Draft) -> Vec<Label<'a>> {
    let Some(due) = expected.due_tools().filter(|due| due.contains(&draft.name.as_str())) else { return Vec::new() };
    let is_last = index + 1 >= due.len();
    // Of several calls that may come next, a reply may hold one or more.
    let is_open = matches!(expected, Expected::AnyOf(_)) && !is_last;
    let mut labels =
        Vec::from_iter(draft.closing.iter().filter(|_| !is_open).map(|closing| (Question::Another, closing, !is_last)));
    for argument in doubtful(draft) {
        let key = &argument.path[0];
        let accepts = |value| expected.accepts(&case.turn, &draft.name, key, value);
        let label = match (accepts(draft.values.get(key).or(Some(&argument.value))), accepts(None)) {
            (true, _) if argument.required => Some(true),
            _ if argument.required || argument.path.len() > 1 => None,
            (kept, left_out) => (kept != left_out).then_some(kept),
        };
        labels.extend(label.map(|label| (argument.question(), &argument.evidence, label)));
    }
    labels
}
