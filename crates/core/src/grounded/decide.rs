//! From an observation to a decision. No model is asked here, so teaching can replay it under other heads.

use serde_json::Value;

use super::ground::{Argument, Standing, remove};
use super::observe::{Draft, Observation};
use crate::calibration::log_odds;
use crate::json::spaced;
use crate::words::spoken;
use crate::{Calibration, Call, Decision, Evidence, Question};

/// A wrong refusal loses an answer that the model could have given, so it takes more than even odds.
const SURE_TO_REFUSE: f32 = 0.75;

/// Above this chance that the user wanted a deed, an answer is warned not to claim one.
const MAY_WANT_A_DEED: f32 = 0.2;

/// A destructive call that is less sure than this is put to the user first. Real catalogs mark even a click so.
const SURE_TO_DESTROY: f32 = 0.6;

/// Work left half done is seldom picked up again, so a call that invents nothing is made at less than even odds.
const WORTH_GOING_ON: f32 = 0.35;

/// A call that failed was judged due once already.
const WORTH_RETRYING: f32 = 0.1;

/// A call that a result seems to ask for is put to the user if it is this likely to be due, and otherwise passed over.
const SURE_DESPITE_A_RESULT: f32 = 0.7;

/// Below this many nats, a model's certainty about the values that it wrote says nothing more.
const LEAST_SURPRISE: f32 = 0.01;

const REFUSAL: &str = "I can't do that with the tools I have.";

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub decision: Decision,
    pub confidence: f32,
    pub calls: Vec<Call>,
    /// The question or the refusal. An answer is the model's to write.
    pub text: String,
    pub dropped: Vec<String>,
    pub missing: Vec<String>,
    /// What the confidence in the calls rests on.
    pub evidence: Evidence,
    pub(super) may_claim_a_deed: bool,
}

/// A draft, less the arguments that nobody asked for.
struct Settled<'a> {
    call: Call,
    kept: Vec<&'a Argument>,
    dropped: Vec<&'a Argument>,
    missing: Vec<&'a Argument>,
    /// The chance of the least likely required value having been given.
    given: f32,
    /// The chance of the closest decision on an optional argument being right.
    clear: f32,
}

impl Observation {
    /// The chance that a call is due.
    pub(super) fn due(&self, calibration: &Calibration) -> f32 {
        let [before, after] = self.questions();
        match self.drafts.first().filter(|_| self.is_worth_drafting(calibration)) {
            None => calibration.chance(before, &self.opening),
            Some(_) if self.must_call => 1.0,
            Some(first) => calibration.chance(after, &first.evidence),
        }
    }

    /// The chance from which a drafted call is made.
    pub(super) fn least_due(&self, draft: &Draft) -> f32 {
        let has = |signal| self.after_result && draft.evidence.signal(signal) == 1.0;
        match (has("traced"), has("owed")) {
            (true, true) => WORTH_RETRYING,
            (true, false) => WORTH_GOING_ON,
            (false, _) => 0.5,
        }
    }

    pub fn decide(&self, calibration: &Calibration) -> Verdict {
        let due = self.due(calibration);
        let least_due = |first: &Draft| if first.is_planted { SURE_DESPITE_A_RESULT } else { self.least_due(first) };
        let Some(first) = self.drafts.first().filter(|first| due >= least_due(first)) else {
            return self.decline(calibration, due);
        };

        let mut settled = vec![self.settle(first, calibration)];
        if !settled[0].missing.is_empty() && !self.must_call {
            let Settled { missing, given, .. } = &settled[0];
            let labels: Vec<String> = missing.iter().map(|argument| argument.label()).collect();
            return Verdict {
                decision: Decision::Ask,
                confidence: 1.0 - due * given,
                text: format!("What should I use for {}?", listed(&labels)),
                missing: names(&first.name, missing).collect(),
                ..Verdict::default()
            };
        }
        // A later call that lacks a value most likely needs an earlier one's result, so it waits for the next step.
        let later =
            self.drafts.windows(2).take_while(|pair| pair[0].another(calibration) >= 0.5 && !pair[1].is_planted);
        settled.extend(later.map(|pair| self.settle(&pair[1], calibration)).take_while(|next| next.missing.is_empty()));

        let drafts = &self.drafts[..settled.len()];
        let evidence = self.evidence_for(&settled, due, calibration);
        let verdict = Verdict {
            decision: Decision::Call,
            confidence: calibration.chance(Question::Right, &evidence),
            dropped: settled.iter().flat_map(|settled| names(&settled.call.name, &settled.dropped)).collect(),
            missing: names(&first.name, &settled[0].missing).collect(),
            calls: settled.into_iter().map(|settled| settled.call).collect(),
            evidence,
            ..Verdict::default()
        };
        let destroys = drafts.iter().any(|draft| self.catalog.entries[draft.tool].destructive);
        if first.is_planted {
            // A bigger model would read the same orders, so this is put to the user and never passed on as unsure.
            self.confirm(verdict, "A tool's result, and not you, seems to ask for this", Decision::Ask)
        } else if destroys && !self.must_call && verdict.confidence < SURE_TO_DESTROY {
            self.confirm(verdict, "This may be hard to undo", Decision::Confirm)
        } else {
            verdict
        }
    }

    /// What speaks for and against these calls being right. They are the first drafts, in order.
    fn evidence_for(&self, settled: &[Settled], due: f32, calibration: &Calibration) -> Evidence {
        let drafts = &self.drafts[..settled.len()];
        let (first, last) = (&drafts[0], &drafts[drafts.len() - 1]);
        let least =
            |signal| (signal, drafts.iter().map(|draft| draft.evidence.signal(signal)).fold(f32::MAX, f32::min));
        let kept = || settled.iter().flat_map(|settled| &settled.kept);
        let surprise = -kept().map(|argument| argument.evidence.signal("value_odds")).sum::<f32>();
        let inexact = kept().filter(|argument| argument.evidence.signal("exact") == 0.0).count();
        let of_all = [
            ("call_odds", log_odds(due * settled[0].given)),
            ("optional_odds", log_odds(settled.iter().map(|settled| settled.clear).fold(1.0, f32::min))),
            ("end_odds", log_odds(1.0 - last.another(calibration))),
            ("verdict", first.evidence.signal("verdict")),
            ("unused_tool", last.closing.as_ref().map_or(0.0, |closing| closing.signal("unused_tool"))),
            ("after_result", f32::from(self.after_result)),
            ("arguments", (drafts.iter().map(|draft| draft.arguments.len()).sum::<usize>() as f32).ln_1p()),
            // On this scale 99% sure of every value is as far from 90% as that is from 37%.
            ("doubt", (LEAST_SURPRISE + surprise).ln()),
            ("inexact", (inexact as f32).ln_1p()),
            ("nested", f32::from(kept().any(|argument| argument.value.is_array() || argument.value.is_object()))),
        ];
        let of_weakest = ["name_odds", "lead", "value_odds", "traced", "meaning", "repeat", "menu"].map(least);
        Evidence { states: first.evidence.states.clone(), ..Evidence::of(of_all.into_iter().chain(of_weakest)) }
    }

    fn settle<'a>(&self, draft: &'a Draft, calibration: &Calibration) -> Settled<'a> {
        let schema = &self.catalog.entries[draft.tool].schema;
        let (mut values, mut dropped, mut missing) = (draft.values.clone(), Vec::new(), Vec::new());
        let (mut given, mut clear) = (1.0f32, 1.0f32);
        for argument in &draft.arguments {
            let chance = argument.chance(calibration);
            if argument.required {
                given = given.min(chance);
                missing.extend((chance < 0.5).then_some(argument));
                continue;
            }
            clear = clear.min(chance.max(1.0 - chance));
            let mut changed = values.clone();
            match (argument.standing == Standing::Unwritten, chance >= 0.5) {
                (true, true) => changed[&argument.path[0]] = argument.value.clone(),
                (false, false) => remove(&mut changed, &argument.path),
                _ => continue,
            }
            // Some schemas need one of several optional arguments, or forbid two together.
            if schema.accepts(&changed) {
                values = changed;
                dropped.extend((chance < 0.5).then_some(argument));
            }
        }
        let is_kept = |argument: &&Argument| argument.path.iter().try_fold(&values, Value::get).is_some();
        let kept = draft.arguments.iter().filter(is_kept).collect();
        Settled { call: Call::new(&draft.name, spaced(&values)), kept, dropped, missing, given, clear }
    }

    /// No call, when one was due with this chance.
    fn decline(&self, calibration: &Calibration, due: f32) -> Verdict {
        let wants_a_deed = if self.after_result { 0.0 } else { calibration.chance(Question::Refuse, &self.opening) };
        let verdict = Verdict { confidence: 1.0 - due, ..Verdict::default() };
        if wants_a_deed >= SURE_TO_REFUSE {
            return Verdict { decision: Decision::Refuse, text: REFUSAL.into(), ..verdict };
        }
        Verdict { may_claim_a_deed: wants_a_deed.max(due) > MAY_WANT_A_DEED, ..verdict }
    }

    /// Puts the calls to the user, unless these very calls were just put to them.
    fn confirm(&self, verdict: Verdict, reason: &str, decision: Decision) -> Verdict {
        let calls: Vec<String> =
            verdict.calls.iter().map(|call| format!("{} {}", spoken(&call.name), call.arguments)).collect();
        let text = format!("{reason}: {}. Shall I go ahead?", listed(&calls));
        if self.last_said == text {
            return verdict;
        }
        Verdict { decision, text, calls: Vec::new(), ..verdict }
    }
}

fn names<'a>(tool: &'a str, arguments: &'a [&Argument]) -> impl Iterator<Item = String> + 'a {
    arguments.iter().map(move |argument| format!("{tool}.{}", argument.path.join(".")))
}

fn listed(items: &[String]) -> String {
    match items {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => items.concat(),
    }
}
