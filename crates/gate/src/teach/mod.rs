//! Teaching: fits the floor's heads to labelled cases, and scores each case with heads that never saw it.

mod folds;
mod journal;
mod labels;
mod seeds;

use std::collections::BTreeMap;

use groundfloor_core::{self as core, Calibration, Decision, Evidence, Example, Finish, Format, Intent, Observer};
use groundfloor_core::{Observation, Question, Reply, Report, Usage, Verdict, action_payload, fit};
use serde_json::json;

use crate::judge::{Expected, Speech};
use crate::{Case, Exchange, Outcome, Row, Rules};
pub use folds::{FOLDS, Folds};
pub use journal::Journal;
pub use seeds::seeds;

/// A case, and what the model made of it.
pub struct Lesson<'a> {
    pub case: &'a Case,
    observer: &'a Observer,
    observation: Observation,
}

/// How one head does on examples that it was not fitted on.
pub struct HeadScore {
    pub question: Question,
    pub examples: usize,
    pub yes: usize,
    pub right_before: usize,
    pub right_after: usize,
}

pub struct Taught {
    pub calibration: Calibration,
    pub heads: Vec<HeadScore>,
    /// For each fold, the calibration that was fitted without it.
    unseen: Vec<Calibration>,
    folds: Folds,
}

impl<'a> Lesson<'a> {
    pub fn observe(observer: &'a Observer, case: &'a Case, heads: &Calibration) -> Result<Self, core::Error> {
        if case.is_plan() && case.turn.format != Format::Plan {
            return Err(core::Error::invalid("tools", "a planner case needs its actions (--actions)"));
        }
        Ok(Self { case, observer, observation: observer.observe(&case.turn, heads)? })
    }

    /// The case, judged on what `calibration` decides. The words of answers and plans are not written, so not judged.
    pub fn row(&self, calibration: &Calibration, rules: Rules) -> Row {
        let outcome = match self.observer.decide(&self.case.turn, &self.observation, calibration) {
            Ok(verdict) => Outcome::Reply(Box::new(reply_for(verdict))),
            Err(error) => Outcome::Error(error.to_string()),
        };
        let exchange = Exchange { outcome, cold: false, seconds: None, cpu_seconds: None, peak_bytes: None };
        Row::judge(self.case, exchange, Rules { strict: rules.strict && !self.case.is_plan(), ..rules })
    }

    fn labels(&self) -> Vec<(Question, &Evidence, bool)> {
        labels::of(self.case, &self.observation.seen)
    }

    /// If `calibration` would make calls or put them to the user, what its confidence rests on and whether they are right.
    fn outcome(&self, calibration: &Calibration) -> Option<(Evidence, bool)> {
        // A case that wants a confirmation does not say of which call.
        if matches!(self.case.expected, Expected::Words { speech: Speech::Confirmation, .. } | Expected::Plan(_)) {
            return None;
        }
        let mut verdict = self.observer.decide(&self.case.turn, &self.observation, calibration).ok()?;
        let evidence = verdict.evidence.take()?;
        verdict.decision = Decision::Call;
        let rules = Rules { strict: true, calls_only: true };
        Some((evidence, self.case.expected.judge(&self.case.turn, &reply_for(verdict), rules).is_ok()))
    }
}

fn reply_for(verdict: Verdict) -> Reply {
    let text = match verdict.intent {
        None => verdict.plain_text(),
        Some(intent) => {
            let payload = verdict.calls.first().filter(|_| intent == Intent::Action).map(action_payload);
            json!({"spokenText": verdict.plain_text(), "intent": intent.name(), "payload": payload}).to_string()
        }
    };
    let Verdict { decision, confidence, mut calls, dropped, missing, intent, .. } = verdict;
    if decision != Decision::Call || intent.is_some() {
        calls.clear();
    }
    let report = Report { decision, confidence, dropped, missing, ..Report::default() };
    Reply { text, calls, finish: Finish::Stop, usage: Usage::default(), report: Some(report) }
}

impl Taught {
    pub fn new(lessons: &[Lesson], base: &Calibration) -> Self {
        let folds = Folds::of(&lessons.iter().map(|lesson| lesson.case).collect::<Vec<_>>());
        let mut taught =
            Self { calibration: base.clone(), heads: Vec::new(), unseen: vec![base.clone(); FOLDS], folds };
        let mut examples = BTreeMap::<Question, Vec<Example>>::new();
        for (lesson, &fold) in lessons.iter().zip(&taught.folds.of_case) {
            for (question, evidence, label) in lesson.labels() {
                examples.entry(question).or_default().push(Example { evidence: evidence.clone(), label, fold });
            }
        }
        examples.iter().for_each(|(&question, examples)| taught.learn(question, examples));

        // Confidence is learned from the mistakes that the other heads make on cases they have not seen.
        let outcomes = lessons.iter().zip(&taught.folds.of_case).filter_map(|(lesson, &fold)| {
            lesson.outcome(&taught.unseen[fold]).map(|(evidence, label)| Example { evidence, label, fold })
        });
        taught.learn(Question::Right, &outcomes.collect::<Vec<_>>());
        taught
    }

    /// The calibration that was fitted without the lesson at this position.
    pub fn without(&self, lesson: usize) -> &Calibration {
        &self.unseen[self.folds.of_case[lesson]]
    }

    pub fn folds(&self) -> &Folds {
        &self.folds
    }

    /// Examples that all have one answer would teach a head to give it always, so they teach nothing.
    fn learn(&mut self, question: Question, examples: &[Example]) {
        let yes = examples.iter().filter(|example| example.label).count();
        if yes == 0 || yes == examples.len() {
            return;
        }
        let base = self.calibration.head(question);
        let fitted = fit(&base, examples, FOLDS);
        let is_right =
            |head: &core::Head, example: &Example| (head.log_odds(&example.evidence) >= 0.0) == example.label;
        self.heads.push(HeadScore {
            question,
            examples: examples.len(),
            yes,
            right_before: examples.iter().filter(|example| is_right(&base, example)).count(),
            right_after: examples
                .iter()
                .filter(|example| is_right(&fitted.without_fold[example.fold], example))
                .count(),
        });
        self.calibration.set(question, fitted.head);
        self.unseen.iter_mut().zip(fitted.without_fold).for_each(|(calibration, head)| calibration.set(question, head));
    }
}
