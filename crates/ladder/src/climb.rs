//! One turn's way up the ladder.

use std::sync::Arc;
use std::time::Instant;

use groundfloor_core::json::name_of;
use groundfloor_core::{Cancel, Climb, Decision, Error, Finish, Meter, Reason, Reply, Report, Turn, Usage};

use crate::bill::Bill;
use crate::{Ladder, Route, Stuck, Tier};

/// What to give if no higher tier does better.
enum Fallback<'a> {
    /// This tier stopped short of an unsure reply, and can be asked for it.
    Unsure(&'a Tier),
    Held(&'a Tier, Box<Reply>),
}

struct Ascent<'a> {
    ladder: &'a Ladder,
    turn: Turn,
    /// The client's own cap on the reply. The turn holds that of the tier which is being asked.
    asked_max_tokens: Option<usize>,
    route: &'a Route,
    cancel: &'a Cancel,
    on_text: &'a mut dyn FnMut(&Tier, &str),
    has_sent: bool,
    climbed: Vec<Climb>,
    cost: Option<f64>,
    start: Instant,
}

impl Ladder {
    /// Takes a turn. If the route streams, text reaches `on_text` as it is written, always from the tier that replies.
    pub fn take(
        &self,
        turn: Turn,
        route: &Route,
        cancel: &Cancel,
        on_text: &mut dyn FnMut(&Tier, &str),
    ) -> Result<Reply, Stuck> {
        let mut ascent = Ascent {
            ladder: self,
            asked_max_tokens: turn.max_tokens,
            turn,
            route,
            cancel,
            on_text,
            has_sent: false,
            climbed: Vec::new(),
            cost: None,
            start: Instant::now(),
        };
        ascent.run().map_err(|error| Stuck { error, climbed: ascent.climbed })
    }
}

impl Ascent<'_> {
    fn run(&mut self) -> Result<Reply, Error> {
        self.turn.check()?;
        self.turn.tools.iter_mut().for_each(|tool| self.ladder.tool_rules.apply(tool));
        self.turn.asked.is_unstreamed = !self.route.streams;
        let tiers = self.ladder.tiers_for(&self.route.model);
        let (mut fallback, mut failure) = (None, None);
        for (at, tier) in tiers.iter().enumerate() {
            let may_climb = tiers[at + 1..].iter().any(|higher| self.bar(higher).is_none());
            let reason = match self
                .bar(tier)
                .map_or_else(|| self.ask(tier, if may_climb { tier.threshold } else { 0.0 }), Err)
            {
                Ok(reply) => match self.shortcoming(tier, &reply).filter(|_| may_climb && !self.has_sent) {
                    Some(reason) => {
                        fallback = Some(Fallback::Held(tier, Box::new(reply)));
                        reason
                    }
                    None => return Ok(self.conclude(tier, reply, &tiers[at + 1..])),
                },
                Err(Setback::Barred(reason)) => reason,
                Err(Setback::Failed(error)) => {
                    let reason = reason_for(&error, tier).filter(|_| !self.has_sent).ok_or_else(|| error.clone())?;
                    match error {
                        Error::Unsure(_) => fallback = Some(Fallback::Unsure(tier)),
                        error => failure = Some(error),
                    }
                    reason
                }
            };
            self.climbed.push(Climb { tier: tier.name.clone(), reason });
        }
        match fallback {
            Some(Fallback::Held(tier, reply)) => Ok(self.conclude(tier, *reply, &[])),
            Some(Fallback::Unsure(tier)) => match self.ask(tier, 0.0) {
                Ok(reply) => Ok(self.conclude(tier, reply, &[])),
                Err(Setback::Failed(error)) => Err(error),
                Err(Setback::Barred(_)) => Err(no_tier()),
            },
            None => Err(failure.unwrap_or_else(no_tier)),
        }
    }

    fn bar(&self, tier: &Tier) -> Option<Setback> {
        let is_spent = |cap: f64| {
            self.ladder.ledger.as_ref().is_none_or(|ledger| ledger.spent(&tier.name).is_ok_and(|spent| spent >= cap))
        };
        if !self.ladder.allows(self.route, tier) {
            return Some(Setback::Barred(Reason::KeptLocal));
        }
        tier.daily_cap.is_some_and(is_spent).then_some(Setback::Barred(Reason::SpendingCap))
    }

    fn ask(&mut self, tier: &Tier, least_confidence: f32) -> Result<Reply, Setback> {
        self.turn.least_confidence = least_confidence;
        self.turn.max_tokens = self.asked_max_tokens.or(tier.default_max_tokens());
        let reply = match Bill::new(tier, self.ladder.ledger.as_ref()) {
            Some(bill) => self.respond_on_bill(tier, Arc::new(bill))?,
            None => self.respond(tier, self.cancel).map_err(Setback::Failed)?,
        };
        if tier.is_remote {
            self.turn.verify(&reply).map_err(Setback::Failed)?;
        }
        Ok(reply)
    }

    fn respond_on_bill(&mut self, tier: &Tier, bill: Arc<Bill>) -> Result<Reply, Setback> {
        let metered = self.cancel.metered(bill.clone());
        let outcome = bill.reserve(Usage::ceiling(&self.turn)).and_then(|()| self.respond(tier, &metered));
        let cost = bill.close(outcome.as_ref().ok().map(|reply| reply.usage));
        *self.cost.get_or_insert(0.0) += cost;
        self.ladder.book(tier, cost);
        match outcome {
            Err(_) if bill.has_met_cap() && !self.has_sent => Err(Setback::Barred(Reason::SpendingCap)),
            outcome => outcome.map_err(Setback::Failed),
        }
    }

    fn respond(&mut self, tier: &Tier, cancel: &Cancel) -> Result<Reply, Error> {
        tier.responder.respond(&self.turn, cancel, &mut |text| {
            if self.route.streams && !text.is_empty() {
                self.has_sent = true;
                (self.on_text)(tier, text);
            }
        })
    }

    /// Why a whole reply is still worth a higher tier's try.
    fn shortcoming(&self, tier: &Tier, reply: &Reply) -> Option<Reason> {
        let met_cap = self.turn.max_tokens.is_some_and(|most| reply.usage.completion_tokens >= most);
        match reply.finish {
            Finish::ContentFilter => Some(Reason::Refused),
            Finish::Length if !met_cap && !tier.is_remote => Some(Reason::Overflow),
            _ => reply.report.as_ref().is_some_and(|report| report.is_unsure(tier.threshold)).then_some(Reason::Unsure),
        }
    }

    /// Completes the report. `higher` are the tiers that were not tried.
    fn conclude(&mut self, tier: &Tier, mut reply: Reply, higher: &[Tier]) -> Reply {
        let shortcoming = self.shortcoming(tier, &reply);
        let mut passed_over = self
            .climbed
            .split_off(self.climbed.iter().position(|climb| climb.tier == tier.name).unwrap_or(self.climbed.len()));
        passed_over.retain(|climb| climb.tier != tier.name);
        let barred = |tier: &Tier| match self.bar(tier) {
            Some(Setback::Barred(reason)) => Some(Climb { tier: tier.name.clone(), reason }),
            _ => None,
        };
        passed_over.extend(higher.iter().filter(|_| shortcoming.is_some()).filter_map(barred));

        let report = reply.report.get_or_insert_with(Report::default);
        if let Some(reason) = shortcoming.filter(|_| !passed_over.is_empty()) {
            let (reason, others) = (name_of(reason), Climb::list(&passed_over));
            report
                .notes
                .push(format!("this turn would have climbed ({reason}), but no higher tier could take it: {others}"));
        }
        report.notes.extend(self.ladder.note_on_name(self.route));
        report.decision = match reply.finish {
            Finish::ToolCalls => Decision::Call,
            Finish::ContentFilter => Decision::Refuse,
            _ => report.decision,
        };
        (report.tier, report.climbed, report.cost) = (tier.name.clone(), std::mem::take(&mut self.climbed), self.cost);
        report.timings.total_ms = self.start.elapsed().as_micros() as f64 / 1000.0;
        reply
    }
}

enum Setback {
    Barred(Reason),
    Failed(Error),
}

/// Nothing, if a higher tier could do no better.
fn reason_for(error: &Error, tier: &Tier) -> Option<Reason> {
    Some(match error {
        Error::Cancelled => return None,
        Error::Invalid { .. } if !tier.is_remote => return None,
        Error::Invalid { .. } | Error::Filtered(_) | Error::Declined(_) | Error::Barred(_) => Reason::Refused,
        Error::Unsure(_) => Reason::Unsure,
        Error::Overflow { .. } => Reason::Overflow,
        Error::Unreadable { .. } => Reason::Unreadable,
        Error::Busy => Reason::Overloaded,
        Error::NoValidOutput(_) => Reason::InvalidOutput,
        Error::Unavailable(_) | Error::Backend(_) => Reason::Unavailable,
    })
}

fn no_tier() -> Error {
    Error::Barred("no tier may take this turn".into())
}
