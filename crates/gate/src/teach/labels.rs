//! What a case's expectation says about each question that its turn raised. Where it says nothing, there is no label.

use groundfloor_core::{Argument, Draft, Evidence, Intent, Question, Seen, spoken};

use crate::Case;
use crate::judge::{Expected, Speech};

type Label<'a> = (Question, &'a Evidence, bool);

pub fn of<'a>(case: &Case, seen: &'a Seen) -> Vec<Label<'a>> {
    match (&case.expected, seen.due_questions) {
        (Expected::Plan(plan), _) => {
            Intent::ALL.iter().map(|intent| (intent.question(), &seen.opening, intent.name() == plan.intent)).collect()
        }
        (_, Some(questions)) => of_turn(case, seen, questions),
        (_, None) => Vec::new(),
    }
}

fn of_turn<'a>(case: &Case, seen: &'a Seen, [before, after]: [Question; 2]) -> Vec<Label<'a>> {
    let Some(is_due) = case.expected.is_call_due() else { return Vec::new() };
    let (first, is_after_result) = (seen.drafts.first(), before == Question::MoreDue);
    let mut labels = vec![(before, &seen.opening, is_due)];
    // That a call is due does not make a call to the wrong tool fit.
    let is_fair = |draft: &Draft| {
        is_after_result || case.expected.due_tools().is_none_or(|due| due.contains(&draft.name.as_str()))
    };
    if first.is_some_and(is_fair) {
        labels.extend(seen.fit.iter().map(|evidence| (after, evidence, is_due)));
    }
    match &case.expected {
        Expected::Words { speech: speech @ (Speech::Refusal | Speech::Answer), .. } if !is_after_result => {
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

/// The values that a question should have named: those that `mentions` does, or else the only one in doubt.
fn missing<'a>(draft: &'a Draft, mentions: &[String]) -> Vec<Label<'a>> {
    let required: Vec<&Argument> =
        draft.arguments.iter().filter(|argument| argument.question == Question::Given).collect();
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
    for argument in &draft.arguments {
        let key = &argument.path[0];
        let accepts = |value| expected.accepts(&case.turn, &draft.name, key, value);
        let label = match (accepts(draft.values.get(key)), accepts(None)) {
            (kept, _) if argument.question == Question::Given => kept.then_some(true),
            _ if argument.path.len() > 1 => expected.has_key(&draft.name, &argument.path),
            (kept, left_out) => (kept != left_out).then_some(kept),
        };
        labels.extend(label.map(|label| (argument.question, &argument.evidence, label)));
    }
    labels
}
