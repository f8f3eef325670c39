use std::collections::HashSet;
use std::time::{Duration, Instant};

use groundfloor_core::{self as core, Cancel, Message, Reply, Responder, Turn};

use crate::{Case, Error, Exchange, Meter, Outcome};

/// How long to wait each time that the responder is busy.
const PAUSES: [Duration; 4] =
    [Duration::from_millis(500), Duration::from_secs(2), Duration::from_secs(8), Duration::from_secs(30)];

/// Puts cases to a responder, one at a time, and measures each.
pub struct Runner<'a> {
    responder: &'a dyn Responder,
    meter: Option<Meter>,
    warm_suites: HashSet<String>,
}

impl<'a> Runner<'a> {
    pub fn new(responder: &'a dyn Responder, meter: Option<Meter>) -> Self {
        Self { responder, meter, warm_suites: HashSet::new() }
    }

    /// An error that this case provokes is its outcome. One that any request would meet, as from a server that is
    /// down or refuses the key, stops the run: it says nothing about the model.
    pub fn ask(&mut self, case: &Case) -> Result<Exchange, Error> {
        let stop = |error: core::Error| Error::Stopped { case: case.id.clone(), reason: error.to_string() };
        let responder = self.responder;
        let mut pauses = PAUSES.into_iter();
        loop {
            let timed = || {
                let start = Instant::now();
                (respond(responder, &case.turn), start.elapsed())
            };
            let ((result, elapsed), reading) = match &mut self.meter {
                Some(meter) => meter.during(timed),
                None => (timed(), None),
            };
            let outcome = match result {
                Ok(reply) => Outcome::Reply(Box::new(reply)),
                Err(error @ core::Error::Overflow { .. }) => Outcome::Overflow(error.to_string()),
                Err(error @ core::Error::NoValidOutput(_)) => Outcome::Error(error.to_string()),
                Err(core::Error::Busy) => {
                    std::thread::sleep(pauses.next().ok_or_else(|| stop(core::Error::Busy))?);
                    continue;
                }
                Err(error) if error != core::Error::Cancelled && is_alive(responder) => {
                    Outcome::Error(error.to_string())
                }
                Err(error) => return Err(stop(error)),
            };
            return Ok(Exchange {
                cold: matches!(outcome, Outcome::Reply(_)) && self.warm_suites.insert(case.suite.clone()),
                outcome,
                seconds: Some(elapsed.as_secs_f64()),
                cpu_seconds: reading.map(|reading| reading.cpu.as_secs_f64()),
                peak_bytes: reading.map(|reading| reading.resident_bytes),
            });
        }
    }
}

fn respond(responder: &dyn Responder, turn: &Turn) -> Result<Reply, core::Error> {
    responder.respond(turn, &Cancel::default(), &mut |_| {})
}

/// Whether it can answer the simplest request.
fn is_alive(responder: &dyn Responder) -> bool {
    let greeting = Turn { max_tokens: Some(1), ..Turn::new(vec![Message::User("Hello".into())], Vec::new()) };
    respond(responder, &greeting).is_ok()
}
