//! From an observation to a decision. No model is asked here, so teaching can replay it under other heads.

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
        let least = |signal| drafts.iter().map(|draft| draft.evidence.signal(signal)).fold(f32::INFINITY, f32::min);
        let evidence = Evidence::of([
            ("call_odds", log_odds(due * settled[0].given)),
            ("optional_odds", log_odds(settled.iter().map(|settled| settled.clear).fold(1.0, f32::min))),
            ("end_odds", log_odds(1.0 - drafts[drafts.len() - 1].another(calibration))),
            ("name_odds", least("name_odds")),
            ("lead", least("lead")),
            ("value_odds", least("value_odds")),
            ("traced", least("traced")),
            ("meaning", least("meaning")),
            ("repeat", least("repeat")),
            ("menu", least("menu")),
            ("after_result", f32::from(self.after_result)),
            ("arguments", (drafts.iter().map(|draft| draft.arguments.len()).sum::<usize>() as f32).ln_1p()),
        ]);
        let evidence = Evidence { states: first.evidence.states.clone(), ..evidence };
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
        Settled { call: Call::new(&draft.name, spaced(&values)), dropped, missing, given, clear }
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
