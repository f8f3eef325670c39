//! Decides whether calls are made at once, or put to the user first.

use super::values::Ready;
use super::{Policy, percent};
use crate::calibration::log_odds;
use crate::pipeline::arguments::LEAST_LOGPROB;
use crate::pipeline::costs;
use crate::pipeline::evidence::ReplySignals;
use crate::pipeline::facts::{Id, Known};
use crate::pipeline::verdict::{Verdict, Words, details};
use crate::{Confirm, Decision, Effect, Evidence, Question, Status};

/// Below this many nats, a model's certainty about the values that it wrote says nothing more.
const LEAST_SURPRISE: f32 = 0.01;

/// Why a call needs a yes, however sure the model is of it.
#[derive(Clone, Copy, PartialEq)]
enum Demand {
    Configuration,
    StillUnanswered,
    FromAResult,
    SystemPrompt,
}

impl Demand {
    fn reason(self) -> &'static str {
        match self {
            Self::Configuration => "the configuration demands a confirmation",
            Self::StillUnanswered => "it was put to the user, who did not say yes",
            Self::FromAResult => "only a tool's result seems to ask for it",
            Self::SystemPrompt => "the system prompt demands a confirmation",
        }
    }
}

impl Policy<'_> {
    /// `another` is the chance that a further call is missing from these.
    pub(super) fn guard(&mut self, calls: &[Ready], another: f32) -> Known<Verdict> {
        let facts = self.facts;
        let evidence = self.evidence(calls, another);
        let confidence = self.heads.chance(Question::Right, &evidence);
        let verdict = Verdict {
            decision: Decision::Call,
            confidence: Some(confidence),
            calls: calls.iter().map(|call| facts.candidate(call.id).call.clone()).collect(),
            dropped: calls.iter().flat_map(|call| self.names(call.first, &call.dropped)).collect(),
            evidence: Some(evidence),
            ..Verdict::default()
        };
        let confirmation = |verdict, is_from_a_result| Verdict {
            decision: Decision::Confirm,
            words: Words::Confirmation { is_from_a_result },
            ..verdict
        };
        let guarded = || calls.iter().filter(|call| facts.confirm[facts.candidate(call.id).tool] != Confirm::Never);

        for call in guarded() {
            if !facts.must_call && self.is_declined(call.id)? {
                return Ok(self.declined());
            }
            match self.demand(call.id)? {
                Some(demand) if facts.must_call => return self.instead_of(call.id, demand.reason()),
                Some(demand) => {
                    self.because(demand.reason());
                    return Ok(confirmation(Verdict { confidence: None, ..verdict }, demand == Demand::FromAResult));
                }
                None => {}
            }
        }
        for call in guarded().filter(|_| !facts.must_call) {
            let (name, stakes) = (&facts.candidate(call.id).call.name, self.stakes(call.id)?);
            let (least, is_close) = (costs::to_call(stakes), call.clear < costs::to_prefer(facts.effect(call.id)?));
            let (does, chance) = (stakes.verb(), percent(confidence));
            self.because(format!("{name} {does}, which takes a confidence of {}, and it has {chance}", percent(least)));
            let is_unsure = confidence < least || (is_close && facts.effect(call.id)? != Effect::Reads);
            if is_unsure && !self.is_approved(call.id)? {
                return Ok(confirmation(verdict, false));
            }
        }
        Ok(verdict)
    }

    fn demand(&self, id: Id) -> Known<Option<Demand>> {
        let (facts, candidate) = (self.facts, self.facts.candidate(id));
        let history = &facts.history;
        let mut pending = history.pending.iter().flatten();
        if pending.any(|call| call.name == candidate.call.name && call.arguments == candidate.call.arguments) {
            return Ok(Some(Demand::StillUnanswered));
        }
        if facts.confirm[candidate.tool] == Confirm::Always {
            return Ok((!self.is_approved(id)?).then_some(Demand::Configuration));
        }
        if facts.is_named() || facts.effect(id)? == Effect::Reads || self.is_approved(id)? {
            return Ok(None);
        }
        if history.has_results && self.heads.chance(Question::Fits, facts.asked(id)?) < costs::TO_TRUST_A_RESULT {
            return Ok(Some(Demand::FromAResult));
        }
        let may_have_a_rule = !history.instructions.is_empty() && !facts.must_call && !facts.is_plan;
        if may_have_a_rule && facts.house_rule(id)? > costs::EVEN && !self.has_said_yes()? {
            return Ok(Some(Demand::SystemPrompt));
        }
        Ok(None)
    }

    /// Doing a thing a second time is as hard to undo as destroying one, unless the first try is known to have failed.
    fn stakes(&self, id: Id) -> Known<Effect> {
        let (candidate, effect) = (self.facts.candidate(id), self.facts.effect(id)?);
        let mut repeats = self.facts.history.repeats(&candidate.call.name, &candidate.values);
        let is_done = repeats.any(|step| step.status != Status::Failed);
        Ok(if is_done && effect != Effect::Reads { Effect::Destroys } else { effect })
    }

    // The model, another tier or an earlier run of this floor may have asked the question, so no call is on record.

    fn has_said_yes(&self) -> Known<bool> {
        let history = &self.facts.history;
        Ok(history.question.is_some() && history.pending.is_none() && self.facts.consent()?.yes >= costs::SURE)
    }

    /// Whether the user has just said yes to a question that showed every value of this call.
    fn is_approved(&self, id: Id) -> Known<bool> {
        let question = self.facts.history.question.as_deref().unwrap_or_default();
        let is_shown = details(&self.facts.candidate(id).call).iter().all(|(_, value)| question.contains(value));
        Ok(is_shown && self.has_said_yes()?)
    }

    fn is_declined(&self, id: Id) -> Known<bool> {
        let was_asked = self.facts.history.question.is_some();
        Ok(was_asked && self.facts.effect(id)? != Effect::Reads && self.facts.consent()?.no >= costs::EVEN)
    }

    /// What speaks for and against these calls being right.
    fn evidence(&self, calls: &[Ready], another: f32) -> Evidence {
        let facts = self.facts;
        let candidates = || calls.iter().map(|call| facts.candidate(call.id));
        let arguments = || candidates().flat_map(|candidate| &candidate.arguments);
        let least = |of: fn(&Ready) -> f32| calls.iter().map(of).fold(1.0, f32::min);
        let surprise: f32 = arguments().map(|argument| -argument.signals.value_logprob).sum();
        let of_reply = ReplySignals {
            due_and_given: log_odds(self.trail.due * least(|call| call.given)),
            optional_arguments: log_odds(least(|call| call.clear)),
            no_call_missing: log_odds(1.0 - another),
            logprob: calls.iter().map(|call| facts.candidate(call.first).logprob).sum::<f32>().max(LEAST_LOGPROB),
            doubt: (LEAST_SURPRISE + surprise).ln(),
            arguments: (arguments().count() as f32).ln_1p(),
            inexact_arguments: (arguments().filter(|argument| !argument.signals.is_exact).count() as f32).ln_1p(),
            is_nested: arguments().any(|argument| argument.path.len() > 1 || argument.value.is_array()),
            is_after_result: facts.history.is_after_result,
        };
        let weakest = candidates().min_by(|a, b| a.logprob.total_cmp(&b.logprob)).map(|candidate| candidate.signals);
        // Only a first call is asked about as a whole, and only if it might not have been due.
        let of_first = facts.fit(calls[0].first).unwrap_or_default();
        let leftover = facts.leftover(&facts.calls_through(calls[calls.len() - 1].id));
        of_first.and(weakest.unwrap_or_default().named()).and(leftover.named()).and(of_reply.named())
    }
}
