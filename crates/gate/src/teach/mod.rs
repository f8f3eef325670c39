//! Teaching: fits the floor's heads to labelled cases, and scores each case with heads that never saw it.

mod folds;
mod journal;
mod labels;
mod seeds;

use std::collections::BTreeMap;

use groundfloor_core::{self as core, Calibration, Decision, Evidence, Example, Finish, Format, Intent, Observer};
use groundfloor_core::{Observation, PlanObservation, Question, Reply, Report, Usage, fit};
use serde_json::json;

use crate::judge::Expected;
use crate::{Case, Exchange, Outcome, Row, Rules};
pub use folds::{FOLDS, Folds};
pub use journal::Journal;
pub use seeds::seeds;

/// A case, and what the model made of it.
pub struct Lesson<'a> {
    pub case: &'a Case,
    seen: Seen,
}

enum Seen {
    Turn(Box<Observation>),
    Plan(PlanObservation),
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
    pub fn observe(observer: &Observer, case: &'a Case) -> Result<Self, core::Error> {
        let seen = match &case.expected {
            Expected::Plan(_) if case.turn.format != Format::Plan => {
                return Err(core::Error::invalid("tools", "a planner case needs its actions (--actions)"));
            }
            Expected::Plan(plan) => {
                Seen::Plan(observer.observe_plan(&case.turn, plan.intent == Intent::Action.name())?)
            }
            _ => Seen::Turn(Box::new(observer.observe(&case.turn)?)),
        };
        Ok(Self { case, seen })
    }

    /// The case, judged on what `calibration` decides. The words of answers and plans are not written, so not judged.
    pub fn row(&self, calibration: &Calibration, rules: Rules) -> Row {
        let (text, calls, report, strict) = match &self.seen {
            Seen::Turn(seen) => {
                let core::Verdict { decision, confidence, calls, text, dropped, missing, .. } =
                    seen.decide(calibration);
                let report = Report { decision, confidence: Some(confidence), dropped, missing, ..Report::default() };
                (text, calls, report, rules.strict)
            }
            Seen::Plan(seen) => {
                let (intent, confidence) = seen.decide(calibration);
                let action = seen.action.clone().filter(|_| intent == Intent::Action);
                let text = action.unwrap_or_else(|| json!({"spokenText": "", "intent": intent.name()}).to_string());
                (text, Vec::new(), Report { confidence: Some(confidence), ..Report::default() }, false)
            }
        };
        let reply = Reply { text, calls, finish: Finish::Stop, usage: Usage::default(), report: Some(report) };
        let outcome = Outcome::Reply(Box::new(reply));
        let exchange = Exchange { outcome, cold: false, seconds: None, cpu_seconds: None, peak_bytes: None };
        Row::judge(self.case, exchange, Rules { strict, ..rules })
    }

    fn labels(&self) -> Vec<(Question, &Evidence, bool)> {
        match &self.seen {
            Seen::Turn(seen) => labels::of_turn(self.case, seen),
            Seen::Plan(seen) => labels::of_plan(self.case, seen),
        }
    }

    /// If `calibration` calls, what its confidence rests on and whether the calls are right.
    fn outcome(&self, calibration: &Calibration) -> Option<(Evidence, bool)> {
        let Seen::Turn(seen) = &self.seen else { return None };
        let verdict = Some(seen.decide(calibration)).filter(|verdict| verdict.decision == Decision::Call)?;
        Some((verdict.evidence, self.row(calibration, Rules { strict: true, calls_only: true }).passed()))
    }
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
