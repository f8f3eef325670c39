//! Every decision of a turn, as a pure function of the facts and the heads. Thresholds come from `costs`.
//!
//! A fact that is not known yet ends the function early, through `?`, with the probe that would give it.
//! This file decides whether to call. `values` decides about one call's arguments, and `guards` whether to ask first.

mod guards;
mod values;

use self::values::{Ready, Settled};
use super::costs;
use super::facts::{Facts, Id, Known, Proposal};
use super::propose::Failure;
use super::verdict::{Trail, Verdict, Words};
use crate::{Calibration, Call, Decision, Effect, Intent, Question, Status};

/// More calls than this in one reply is a loop.
pub const MOST_CALLS: usize = 16;

/// A call that has given the same result this often is getting nowhere.
const MOST_SAME_RESULTS: usize = 3;

pub fn decide(facts: &Facts, heads: &Calibration) -> Known<Verdict> {
    let mut policy = Policy { facts, heads, trail: Trail::default(), notes: Vec::new() };
    let verdict = if facts.is_plan { policy.plan()? } else { policy.turn()? };
    Ok(Verdict { trail: policy.trail, notes: policy.notes, ..verdict })
}

/// The heads that say whether a call is due, before and after one is drafted.
pub fn due_questions(facts: &Facts) -> [Question; 2] {
    match facts.history.is_after_result {
        true => [Question::MoreDue, Question::GoOn],
        false => [Question::CallDue, Question::Fits],
    }
}

struct Policy<'a> {
    facts: &'a Facts,
    heads: &'a Calibration,
    trail: Trail,
    notes: Vec<String>,
}

impl Policy<'_> {
    fn turn(&mut self) -> Known<Verdict> {
        let facts = self.facts;
        if let Some(verdict) = self.reply_to_a_confirmation()? {
            return Ok(verdict);
        }
        let [before, after] = due_questions(facts);
        self.trail.due = if facts.must_call { 1.0 } else { self.heads.chance(before, &facts.opening()?.evidence()) };
        if self.trail.due < costs::TO_DRAFT {
            return self.no_call();
        }
        let first = match facts.proposal(Proposal::First)? {
            Ok(first) => first,
            Err(failure) => return self.no_candidate(failure),
        };
        if !facts.must_call {
            self.trail.due = self.heads.chance(after, &facts.fit(first)?);
            if self.trail.due < costs::EVEN {
                return self.no_call();
            }
        }
        if self.is_getting_nowhere(first) && !facts.is_named() {
            return self.instead_of(first, "the same call keeps giving the same result");
        }
        self.call(first)
    }

    /// The planner's intent stands in for the question of whether a call is due. An action is then a call like any other.
    fn plan(&mut self) -> Known<Verdict> {
        let facts = self.facts;
        let possible =
            Intent::ALL.into_iter().filter(|intent| *intent != Intent::Action || !facts.view.tools.is_empty());
        let (intent, chance) = Intent::likeliest(possible, self.heads, facts.intent()?);
        self.because(format!("the likeliest intent is {}, at {}", intent.name(), percent(chance)));
        if intent != Intent::Action {
            let decision = intent.decision();
            return Ok(Verdict { decision, confidence: Some(chance), intent: Some(intent), ..Verdict::default() });
        }
        self.trail.due = chance;
        let first = match facts.proposal(Proposal::First)? {
            Ok(first) => first,
            Err(failure) => return Ok(Verdict { words: Words::Failure(failure), ..Verdict::default() }),
        };
        let verdict = self.call(first)?;
        let intent = match verdict.decision {
            Decision::Call => Intent::Action,
            Decision::Confirm if facts.effect(first)? == Effect::Destroys => Intent::ConfirmDestructive,
            _ => Intent::Clarify,
        };
        Ok(Verdict { intent: Some(intent), ..verdict })
    }

    fn reply_to_a_confirmation(&mut self) -> Known<Option<Verdict>> {
        let Some(shown) = &self.facts.history.pending else { return Ok(None) };
        let consent = self.facts.consent()?;
        if consent.yes >= costs::SURE {
            self.because("the user said yes to the call that was shown");
            self.trail.due = consent.yes;
            let calls = shown.iter().map(|call| Call::new(&call.name, &call.arguments)).collect();
            let confidence = Some(consent.yes);
            return Ok(Some(Verdict { decision: Decision::Call, confidence, calls, ..Verdict::default() }));
        }
        Ok((consent.no >= costs::EVEN && !self.facts.must_call).then(|| self.declined()))
    }

    /// The verdict on a first call that is due, and on those that follow it.
    fn call(&mut self, first: Id) -> Known<Verdict> {
        let mut calls = match self.settle(first)? {
            Settled::Ready(ready) => vec![ready],
            Settled::Lacking(ready, lacking) => return self.find_or_ask(ready, &lacking),
        };
        let mut another = 0.0;
        while self.facts.may_call_several && calls.len() < MOST_CALLS {
            let last = calls[calls.len() - 1].id;
            another = self.facts.closing(last)?.map_or(0.0, |closing| self.heads.chance(Question::Another, &closing));
            if another < costs::EVEN {
                break;
            }
            let Ok(next) = self.facts.proposal(Proposal::After(last))? else {
                self.notes.push("a further call could not be written, and was left out".into());
                break;
            };
            if !self.adds_something(next, another)? {
                another = 0.0;
                break;
            }
            match self.settle(next)? {
                Settled::Ready(ready) => calls.push(ready),
                Settled::Lacking(ready, lacking) if self.facts.must_call || self.are_references(ready.id, &lacking) => {
                    let names = self.names(ready.id, &lacking).join(", ");
                    self.notes.push(format!("a further call waits for the next step, because it lacks {names}"));
                    break;
                }
                Settled::Lacking(ready, lacking) => return Ok(self.ask(&ready, &lacking)),
            }
        }
        if calls.len() == MOST_CALLS {
            self.notes.push(format!("a reply holds at most {MOST_CALLS} calls; any more wait for the next step"));
        }
        self.guard(&calls, another)
    }

    /// Whether a further call is more than the model running on.
    fn adds_something(&self, next: Id, another: f32) -> Known<bool> {
        let (facts, candidate) = (self.facts, self.facts.candidate(next));
        let (earlier, call) = (&candidate.prompt.calls, &candidate.call);
        if earlier.iter().any(|other| other.name == call.name && other.arguments == call.arguments) {
            // Doing a thing twice may be meant. Reading it twice never is.
            return Ok(another >= costs::SURE && facts.effect(next)? != Effect::Reads);
        }
        let takes_up_more = facts.history.leftover(&facts.calls_through(next)) < facts.history.leftover(earlier);
        Ok(another >= costs::SURE || takes_up_more || earlier.iter().all(|other| other.name != call.name))
    }

    /// An id or a path that nobody gave is looked for with a tool that reads. Anything else is asked for.
    fn find_or_ask(&mut self, first: Ready, lacking: &[usize]) -> Known<Verdict> {
        if self.are_references(first.id, lacking)
            && !self.facts.is_plan
            && let Ok(lookup) = self.facts.proposal(Proposal::LookUp(first.id, lacking.to_vec()))?
            && !self.facts.candidate(lookup).signals.is_repeat
            && self.facts.effect(lookup)? == Effect::Reads
            && let Settled::Ready(lookup) = self.settle(lookup)?
        {
            let verdict = self.guard(&[lookup], 0.0)?;
            if verdict.decision == Decision::Call {
                self.because(format!("this looks for {}", self.names(first.id, lacking).join(", ")));
                return Ok(verdict);
            }
        }
        if !self.facts.must_call {
            return Ok(self.ask(&first, lacking));
        }
        let missing = self.names(first.id, lacking);
        self.notes.push(format!("a call was demanded, so it was made with a guess for {}", missing.join(", ")));
        Ok(Verdict { missing, ..self.guard(&[first], 0.0)? })
    }

    fn ask(&mut self, call: &Ready, lacking: &[usize]) -> Verdict {
        let missing = self.names(call.id, lacking);
        self.because(format!("nobody gave {}", missing.join(", ")));
        let mut labels = Vec::new();
        for label in lacking.iter().map(|&at| self.facts.candidate(call.id).arguments[at].label()) {
            if !labels.contains(&label) {
                labels.push(label);
            }
        }
        let confidence = Some(1.0 - self.trail.due * call.given);
        Verdict { decision: Decision::Ask, confidence, missing, words: Words::Question(labels), ..Verdict::default() }
    }

    fn is_getting_nowhere(&self, id: Id) -> bool {
        let candidate = self.facts.candidate(id);
        let results: Vec<&String> =
            self.facts.history.repeats(&candidate.call.name, &candidate.values).map(|step| &step.result).collect();
        results.iter().rev().take_while(|result| Some(*result) == results.last()).count() >= MOST_SAME_RESULTS
    }

    /// Ends the loop in words. If the client demands a call, the model's next choice is taken, once.
    fn instead_of(&mut self, barred: Id, why: &str) -> Known<Verdict> {
        self.because(why);
        let name = &self.facts.candidate(barred).call.name;
        self.notes.push(format!("{name} was not called, because {why}"));
        if !self.facts.must_call {
            let confidence = Some(1.0 - self.trail.due);
            return Ok(Verdict { confidence, words: Words::AnswerAdmittingFailure, ..Verdict::default() });
        }
        let has_tried = self.facts.proposed[..=barred].iter().any(|(made, _)| matches!(made, Proposal::Instead(_)));
        if !has_tried && let Ok(other) = self.facts.proposal(Proposal::Instead(barred))? {
            return self.call(other);
        }
        let failure = Failure::Invalid(format!("a call is demanded, but {name} cannot be called, because {why}"));
        Ok(Verdict { words: Words::Failure(failure), ..Verdict::default() })
    }

    fn no_candidate(&mut self, failure: Failure) -> Known<Verdict> {
        let is_cut = matches!(failure, Failure::Cut);
        if self.facts.must_call || (is_cut && self.trail.due >= costs::EVEN) {
            let confidence = (!self.facts.must_call).then_some(1.0 - self.trail.due);
            return Ok(Verdict { confidence, words: Words::Failure(failure), ..Verdict::default() });
        }
        if let Failure::Invalid(fault) = failure {
            self.notes.push(format!("a call was not made, because {fault}"));
        }
        self.no_call()
    }

    fn no_call(&mut self) -> Known<Verdict> {
        let (history, opening, due) = (&self.facts.history, self.facts.opening()?, self.trail.due);
        self.because(format!("a call is due with a chance of only {}", percent(due)));
        let verdict = Verdict { confidence: Some(1.0 - due), ..Verdict::default() };
        let wants_a_deed = match history.is_after_result {
            true => 0.0,
            false => self.heads.chance(Question::Refuse, &opening.evidence()),
        };
        if wants_a_deed >= costs::TO_REFUSE {
            self.because(format!("the user wants a deed that no tool does, at {}", percent(wants_a_deed)));
            return Ok(Verdict { decision: Decision::Refuse, words: Words::Refusal, ..verdict });
        }
        let words = if history.steps.last().is_some_and(|step| step.status == Status::Failed) {
            Words::AnswerAdmittingFailure
        } else if wants_a_deed.max(due) > costs::TO_WARN || opening.signals.call_lean > 0.0 {
            // A model that leans to call would otherwise write the call as its answer.
            Words::AnswerClaimingNothing
        } else {
            Words::Answer
        };
        Ok(Verdict { words, ..verdict })
    }

    /// No confidence is stated, so that no bigger model is asked to overrule a no.
    fn declined(&mut self) -> Verdict {
        self.because("the user said no");
        Verdict { words: Words::AnswerClaimingNothing, ..Verdict::default() }
    }

    fn because(&mut self, reason: impl Into<String>) {
        self.trail.reasons.push(reason.into());
    }
}

fn percent(chance: f32) -> String {
    format!("{:.0}%", 100.0 * chance)
}
