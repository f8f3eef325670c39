//! All that is known about a turn so far. Asking for a fact that has not been measured names the probe that would.

use std::collections::HashMap;

use super::evidence::{LeftoverSignals, MeaningSignals, OpeningSignals};
use super::history::History;
use super::propose::{Candidate, Failure, Proposed};
use super::view::View;
use crate::model::Reading;
use crate::request::Request;
use crate::{Call, Confirm, Effect, Evidence};

/// A candidate's place in `Facts::proposed`.
pub type Id = usize;

/// One piece of work for the model.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Probe {
    /// Which of the planner's intents is meant?
    Intent,
    /// Is the user's reply a yes or a no?
    Consent,
    /// Is a call due at all?
    Opening,
    Propose(Proposal),
    /// Should this call be made?
    Fit(Id),
    /// Did the conversation give this argument of the call, or ask for it?
    Value(Id, usize),
    /// Does another call follow this one?
    Closing(Id),
    /// What does this tool do?
    Effect(usize),
    /// With every result hidden, does this call still do what the user asked?
    Asked(Id),
    /// Does the system prompt demand a confirmation before this tool?
    HouseRule(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Proposal {
    First,
    /// The first call again, to any tool but this candidate's.
    Instead(Id),
    /// The next call of the same reply.
    After(Id),
    /// The same call without these of its arguments, and beside a calendar if one of the others is a date.
    Again(Id, Vec<usize>),
    /// A call that could find these of its arguments.
    LookUp(Id, Vec<usize>),
}

/// The chances that a reply to a question is a plain yes or a plain no.
#[derive(Clone, Copy)]
pub struct Consent {
    pub yes: f32,
    pub no: f32,
}

/// What is measured where the reply begins.
pub struct Opening {
    pub signals: OpeningSignals,
    /// The model's hidden state, which is empty without logits. The request's embedding then stands in for it.
    pub state: Vec<f32>,
    pub embedding: Vec<f32>,
}

impl Opening {
    pub fn evidence(&self) -> Evidence {
        let evidence = Evidence::of(self.signals.named());
        evidence.with_state("opening", self.state.clone()).with_state("request", self.embedding.clone())
    }
}

/// A fact, or the probe that would give it.
pub type Known<T> = Result<T, Probe>;

pub struct Facts {
    pub history: History,
    pub view: View,
    pub must_call: bool,
    pub may_call_several: bool,
    pub is_plan: bool,
    /// For each tool of the catalog.
    pub confirm: Vec<Confirm>,
    pub proposed: Vec<(Proposal, Proposed)>,
    pub(super) measured: Measured,
}

/// The results of probes, as `measure` leaves them.
#[derive(Default)]
pub(super) struct Measured {
    pub intent: Option<Evidence>,
    pub consent: Option<Consent>,
    pub opening: Option<Opening>,
    pub fits: HashMap<Id, Reading>,
    pub values: HashMap<(Id, usize), (MeaningSignals, Reading)>,
    /// None where the window has no room for another call.
    pub closings: HashMap<Id, Option<Reading>>,
    pub effects: HashMap<usize, Effect>,
    pub asked: HashMap<Id, Evidence>,
    pub house_rules: HashMap<usize, f32>,
}

impl Facts {
    pub fn new(request: &Request, history: History, view: View) -> Self {
        let is_plan = request.screen.is_some();
        Self {
            history,
            view,
            must_call: request.must_call(),
            may_call_several: request.turn.parallel_calls && !is_plan,
            is_plan,
            confirm: request.turn.tools.iter().map(|tool| tool.confirm).collect(),
            proposed: Vec::new(),
            measured: Measured::default(),
        }
    }

    /// Whether the client demands a call to one tool, and so has asked for that call itself.
    pub fn is_named(&self) -> bool {
        self.must_call && self.view.tools.len() == 1
    }

    pub fn intent(&self) -> Known<&Evidence> {
        self.measured.intent.as_ref().ok_or(Probe::Intent)
    }

    pub fn consent(&self) -> Known<Consent> {
        self.measured.consent.ok_or(Probe::Consent)
    }

    pub fn opening(&self) -> Known<&Opening> {
        self.measured.opening.as_ref().ok_or(Probe::Opening)
    }

    pub fn proposal(&self, proposal: Proposal) -> Known<Result<Id, Failure>> {
        let id = self.proposed.iter().position(|(made, _)| *made == proposal).ok_or(Probe::Propose(proposal))?;
        Ok(self.proposed[id].1.as_ref().map(|_| id).map_err(Failure::clone))
    }

    pub fn candidate(&self, id: Id) -> &Candidate {
        self.proposed[id].1.as_ref().expect("only a candidate is given an id")
    }

    /// The calls of the reply, up to and including this one.
    pub fn calls_through(&self, id: Id) -> Vec<Call> {
        let candidate = self.candidate(id);
        candidate.prompt.calls.iter().chain([&candidate.call]).cloned().collect()
    }

    /// For the head that says whether a first call should be made.
    pub fn fit(&self, id: Id) -> Known<Evidence> {
        let (opening, answer) = (self.opening()?.evidence(), self.measured.fits.get(&id).ok_or(Probe::Fit(id))?);
        Ok(opening.and(self.candidate(id).signals.named()).and(self.leftover(&[]).named()).and_answer(answer))
    }

    pub fn value(&self, id: Id, argument: usize) -> Known<Evidence> {
        let (meaning, answer) = self.measured.values.get(&(id, argument)).ok_or(Probe::Value(id, argument))?;
        let signals = self.candidate(id).arguments[argument].signals;
        Ok(Evidence::of(signals.named()).and(meaning.named()).and_answer(answer))
    }

    /// For the head that says whether another call follows. None if none can.
    pub fn closing(&self, id: Id) -> Known<Option<Evidence>> {
        let Some(lean) = self.measured.closings.get(&id).ok_or(Probe::Closing(id))? else { return Ok(None) };
        let opening = OpeningSignals { call_lean: lean.log_odds, is_menu: self.view.is_menu(), best_meaning: 0.0 };
        let evidence = Evidence::of(opening.named()).and(self.leftover(&self.calls_through(id)).named());
        Ok(Some(evidence.with_state("closing", lean.state.clone())))
    }

    pub fn effect(&self, id: Id) -> Known<Effect> {
        let tool = self.candidate(id).tool;
        self.measured.effects.get(&tool).copied().ok_or(Probe::Effect(tool))
    }

    pub fn asked(&self, id: Id) -> Known<&Evidence> {
        self.measured.asked.get(&id).ok_or(Probe::Asked(id))
    }

    /// The chance that the system prompt demands a confirmation before this call.
    pub fn house_rule(&self, id: Id) -> Known<f32> {
        let tool = self.candidate(id).tool;
        self.measured.house_rules.get(&tool).copied().ok_or(Probe::HouseRule(tool))
    }

    pub fn leftover(&self, drafted: &[Call]) -> LeftoverSignals {
        let called = self.history.steps.iter().map(|step| &step.name).chain(drafted.iter().map(|call| &call.name));
        let called: Vec<&String> = called.collect();
        let mut tools = self.view.tools.iter().zip(&self.view.names);
        let best_unused = tools.find(|(_, name)| !called.contains(name)).map(|(&tool, _)| self.view.matches[tool]);
        LeftoverSignals {
            specifics: (self.history.leftover(drafted) as f32).ln_1p(),
            best_unused_tool: best_unused.unwrap_or_default().score,
        }
    }
}
