//! Drafts the calls that a turn might make, and gathers the evidence for and against them. `decide` weighs it.

use std::sync::Arc;

use serde_json::Value;

use super::choose::{Focus, choose};
use super::fill::{Filled, fill};
use super::fit::View;
use super::ground::{Argument, Grounds, Written};
use super::shortlist::requests;
use crate::calibration::dot;
use crate::catalog::Catalog;
use crate::json::spaced;
use crate::run::Run;
use crate::words::{spoken, words};
use crate::{Calibration, Call, Choice, Error, Evidence, Message, Prompt, Question};

/// More calls than this in one reply is a loop.
const MOST_CALLS: usize = 16;

/// Below this chance that a call is due, none is drafted.
const WORTH_DRAFTING: f32 = 0.03;

/// Each question costs a pass, so a call with more doubtful arguments has the rest weighed by their words alone.
const MOST_QUESTIONS: usize = 8;

const FITS: &str = "Does that function do what I asked for?";
const GO_ON: &str = "Is that call still needed to finish what I asked for?";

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
    let (grounds, mut calls) = (Grounds::new(messages), Vec::new());
    while let Some((mut draft, focus)) = draft(run, view, &grounds, &calls, &mut seen)? {
        calls.push(Call::new(&draft.name, spaced(&draft.values)));
        let drafted = Prompt { calls: calls.clone(), ..focus.prompt };
        if run.turn.parallel_calls && calls.len() < MOST_CALLS {
            draft.closing = closing(run, view, &drafted)?;
        }
        let mut is_due = true;
        if calls.len() == 1 && !run.must_call {
            ask(run, &drafted, if seen.after_result { GO_ON } else { FITS }, &mut draft.evidence)?;
            is_due = run.calibration.chance(seen.questions()[1], &draft.evidence) >= 0.5;
        }
        if is_due || thorough {
            question_arguments(run, &drafted, &mut draft.arguments)?;
        }
        run.lap(|timings| &mut timings.decide_ms);
        let another = draft.another(run.calibration);
        seen.drafts.push(draft);
        if another < 0.5 || !is_due && !thorough {
            break;
        }
    }
    Ok(seen)
}

fn opening(run: &mut Run, view: &View) -> Result<Evidence, Error> {
    let best = view.matches[view.tools[0]];
    // A menu does not show how a call is written, so a model has no urge to write one.
    let urge = if view.is_menu() { 0.0 } else { bounded(run.urge_to_call(&view.prompt)?) };
    let signals = [("urge", urge), ("best_meaning", best.meaning), ("menu", f32::from(view.is_menu()))];
    let evidence = Evidence::of(signals).with_state("opening", run.state(&view.prompt)?);
    run.lap(|timings| &mut timings.decide_ms);
    Ok(evidence)
}

fn closing(run: &mut Run, view: &View, drafted: &Prompt) -> Result<Option<Evidence>, Error> {
    let Some(urge) = unless_full(run.urge_to_call(drafted))? else { return Ok(None) };
    let signals = [("urge", bounded(urge)), ("menu", f32::from(view.is_menu()))];
    Ok(Some(Evidence::of(signals).with_state("closing", run.state(drafted)?)))
}

/// The next call, unless the model has none that is new.
fn draft(
    run: &mut Run,
    view: &View,
    grounds: &Grounds,
    calls: &[Call],
    seen: &mut Observation,
) -> Result<Option<(Draft, Focus)>, Error> {
    let made = calls_since_request(&run.turn.messages);
    let mut barred = None;
    loop {
        let focus = choose(run, view, calls, barred)?;
        let entry = &seen.catalog.entries[focus.tool];
        let (mut values, generated) = match fill(run, &focus.prompt, focus.tool)? {
            Filled::Valid(values, generated) => (values, generated),
            Filled::Failed(failure) => {
                seen.failure = Some(failure);
                return Ok(None);
            }
        };
        let written = values.clone();
        grounds.conversation.mend(&mut values);
        if !entry.schema.accepts(&values) {
            values = written;
        }
        let is_same = |call: &Call| {
            call.name == entry.name && serde_json::from_str::<Value>(&call.arguments).is_ok_and(|old| old == values)
        };
        // Having made the call that is due, a model tends to copy older ones after it.
        if !calls.is_empty() && calls.iter().chain(run.turn.messages.iter().flat_map(Message::calls)).any(is_same) {
            return Ok(None);
        }
        // A call may come again once something else has happened, but a third time is a circle.
        let times_made = made.iter().flat_map(|step| step.iter()).filter(|call| is_same(call)).count();
        if times_made >= 2 || made.last().is_some_and(|step| step.iter().any(is_same)) {
            if calls.is_empty() && barred.is_none() && view.tools.len() > 1 {
                barred = Some(focus.tool);
                continue;
            } else if !run.must_call || !calls.is_empty() {
                return Ok(None);
            }
        }

        let written = Written { text: &generated.text, odds: &generated.odds };
        let mut arguments = grounds.arguments(&entry.schema.shape, &values, &written);
        arguments.extend(grounds.switches(&entry.schema.shape, &values));
        let required = || arguments.iter().filter(|argument| argument.required).map(|argument| &argument.evidence);
        let mut evidence = seen.opening.clone();
        evidence.signals.extend([
            ("meaning", view.matches[focus.tool].meaning),
            ("name_odds", focus.odds),
            ("lead", focus.lead),
            ("traced", required().map(|evidence| evidence.signal("overlap")).fold(1.0, f32::min)),
            ("value_odds", required().map(|evidence| evidence.signal("value_odds")).fold(0.0, f32::min)),
            ("used", f32::from(made.iter().flat_map(|step| step.iter()).any(|call| call.name == entry.name))),
            ("repeat", f32::from(barred.is_some() || times_made > 0)),
        ]);
        let draft = Draft { tool: focus.tool, name: entry.name.clone(), values, arguments, evidence, closing: None };
        return Ok(Some((draft, focus)));
    }
}

/// The calls of each step since the user last spoke.
fn calls_since_request(messages: &[Message]) -> Vec<&[Call]> {
    let since = messages.rsplit(|message| matches!(message, Message::User(_))).next().unwrap_or_default();
    since.iter().map(Message::calls).filter(|calls| !calls.is_empty()).collect()
}

fn question_arguments(run: &mut Run, drafted: &Prompt, arguments: &mut [Argument]) -> Result<(), Error> {
    let must_call = run.must_call;
    let matters = |argument: &&mut Argument| argument.is_in_doubt() && !(must_call && argument.required);
    for argument in arguments.iter_mut().filter(matters).take(MOST_QUESTIONS) {
        let (key, value) = (argument.path.join("."), spaced(&argument.value));
        let value = if value.len() > 40 { "that" } else { &value };
        let mut prompt = drafted.clone();
        let question = match argument.question() {
            Question::Given => format!("You set {key} to {value}. Did I tell you which {key} I mean?"),
            // Shown its draft, the model would only stand by it.
            Question::Switch => {
                prompt.calls.clear();
                format!("Before you call it: did I ask, in any words, for the option {key}? {}.", argument.summary)
            }
            _ => format!("You set {key} to {value}. Did I ask for that?"),
        };
        ask(run, &prompt, &question, &mut argument.evidence)?;
        compare_meanings(run, argument)?;
    }
    Ok(())
}

/// How near in meaning the request is to an argument's purpose and to its value, which catches paraphrases.
fn compare_meanings(run: &Run, argument: &mut Argument) -> Result<(), Error> {
    let Some(embedder) = run.embedder else { return Ok(()) };
    let purpose = format!("{}: {}", spoken(&argument.path.join(" ")), argument.summary);
    let value = words(&argument.value.to_string()).join(" ");
    let request = requests(&run.turn.messages).next().unwrap_or_default();
    if let [request, purpose, value] = &embedder.embed(&[request, &purpose, &value], run.cancel)?[..] {
        argument
            .evidence
            .signals
            .extend([("key_meaning", dot(request, purpose)), ("value_meaning", dot(request, value))]);
    }
    Ok(())
}

/// Puts a question to the model about its draft. Its state before it answers says more than the answer does.
fn ask(run: &mut Run, drafted: &Prompt, question: &str, evidence: &mut Evidence) -> Result<(), Error> {
    let mut prompt = drafted.clone();
    let calls = std::mem::take(&mut prompt.calls);
    let draft = (!calls.is_empty()).then(|| Message::Assistant { text: String::new(), calls });
    prompt.messages.extend(draft.into_iter().chain([Message::User(format!("{question} Answer Yes or No."))]));
    let choices = ["Yes", "No"].map(|text| Choice { text, prior: 0.0 });
    if let Some(scores) = unless_full(run.score(&prompt, &choices, f32::INFINITY))? {
        evidence.signals.insert("verdict", bounded(scores[0] - scores[1]));
        *evidence = std::mem::take(evidence).with_state("question", run.state(&prompt)?);
    }
    Ok(())
}

/// A call that only just fits the window is still a call, though nothing more can be asked about it.
fn unless_full<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Overflow { .. }) => Ok(None),
        other => other.map(Some),
    }
}

fn bounded(log_odds: f32) -> f32 {
    log_odds.clamp(-16.0, 16.0)
}
