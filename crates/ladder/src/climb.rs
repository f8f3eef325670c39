//! One turn's way up the ladder.

use std::time::Instant;

use groundfloor_core::json::name_of;
use groundfloor_core::{Cancel, Climb, Decision, Error, Finish, Reason, Reply, Report, Turn, Usage, estimate_tokens};

use crate::{Ladder, Route, Stuck, Tier};

/// What is set aside for a reply until its length is known, so that turns running at once cannot all pass a cap.
const EXPECTED_REPLY_TOKENS: usize = 512;

/// What to give if no higher tier does better.
enum Fallback<'a> {
    /// This tier stopped short of an unsure reply, and can be asked for it.
    Unsure(&'a Tier),
    Held(&'a Tier, Box<Reply>),
}

struct Ascent<'a> {
    ladder: &'a Ladder,
    turn: Turn,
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
                    Some(reason) => (fallback.insert(Fallback::Held(tier, Box::new(reply))), reason).1,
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
        if !tier.is_local && (self.ladder.offline || self.route.local_only) {
            return Some(Setback::Barred(Reason::KeptLocal));
        }
        tier.daily_cap.is_some_and(is_spent).then_some(Setback::Barred(Reason::SpendingCap))
    }

    fn ask(&mut self, tier: &Tier, least_confidence: f32) -> Result<Reply, Setback> {
        let prompt_tokens = if tier.prices.is_some() { self.turn.estimate_tokens() } else { 0 };
        let price = |usage| tier.prices.map_or(0.0, |prices| prices.of(usage));
        let guess = |completion_tokens| Usage { prompt_tokens, cached_tokens: 0, completion_tokens };
        let reserved = price(guess(self.turn.max_tokens.unwrap_or(usize::MAX).min(EXPECTED_REPLY_TOKENS)));
        let ledger = tier.daily_cap.zip(self.ladder.ledger.as_ref());
        let uncounted = |error| {
            Setback::Failed(Error::Backend(format!(
                "tier {} is not used while its spending cannot be counted: {error}",
                tier.name
            )))
        };
        if let Some((cap, ledger)) = ledger
            && !ledger.add(&tier.name, reserved, cap).map_err(uncounted)?
        {
            return Err(Setback::Barred(Reason::SpendingCap));
        }

        self.turn.least_confidence = least_confidence;
        let mut written = 0;
        let outcome = tier.responder.respond(&self.turn, self.cancel, &mut |text| {
            written += estimate_tokens(text);
            if self.route.streams && !text.is_empty() {
                self.has_sent = true;
                (self.on_text)(tier, text);
            }
        });
        // Where a server gives no counts, as when its stream is dropped, it still charges.
        let cost = match &outcome {
            Ok(reply) if reply.usage.prompt_tokens > 0 => price(reply.usage),
            Ok(reply) => {
                price(guess(written + reply.calls.iter().map(|call| estimate_tokens(&call.arguments)).sum::<usize>()))
            }
            Err(Error::Cancelled | Error::NoValidOutput(_)) => price(guess(written)).max(reserved),
            Err(_) if written > 0 => price(guess(written)),
            Err(_) => 0.0,
        };
        if let Some(Err(error)) = ledger.map(|(_, ledger)| ledger.add(&tier.name, cost - reserved, f64::INFINITY)) {
            tracing::warn!("a turn's cost stays at its estimate: {error}");
        }
        self.cost = tier.prices.map(|_| cost + self.cost.unwrap_or(0.0)).or(self.cost);
        self.ladder.book(tier, cost);
        let verified = |reply| if tier.is_remote { self.turn.verify(&reply).map(|()| reply) } else { Ok(reply) };
        outcome.and_then(verified).map_err(Setback::Failed)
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
