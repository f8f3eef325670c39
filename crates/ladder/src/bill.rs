//! What one turn costs on one tier.
//!
//! Before each request, the most that it can cost is set aside in the ledger, and only if all other turns together are
//! below the cap. So however many run at once, a cap is passed by no more than the cost of one turn.

use std::sync::{Mutex, MutexGuard, PoisonError};

use groundfloor_core::{Error, Meter, Usage};

use crate::ledger::Booking;
use crate::{Ledger, Prices, Tier};

#[derive(Debug)]
pub(crate) struct Bill {
    tier: String,
    prices: Prices,
    cap: Option<f64>,
    ledger: Option<Ledger>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    booking: Booking,
    /// The sum of its requests, if the tier told of any.
    charged: Option<f64>,
    has_met_cap: bool,
}

impl Bill {
    /// Nothing, for a tier without prices.
    pub fn new(tier: &Tier, ledger: Option<&Ledger>) -> Option<Self> {
        Some(Self {
            tier: tier.name.clone(),
            prices: tier.prices?,
            cap: tier.daily_cap,
            ledger: ledger.cloned(),
            state: Mutex::default(),
        })
    }

    pub fn has_met_cap(&self) -> bool {
        self.state().has_met_cap
    }

    /// Books the cost and gives it. A tier that sends no requests is charged for the usage of its `reply`.
    pub fn close(&self, reply: Option<Usage>) -> f64 {
        let mut state = self.state();
        let cost = state.charged.or(reply.map(|usage| self.prices.of(usage))).unwrap_or(0.0);
        if let Some(ledger) = &self.ledger
            && cost != state.booking.amount
            && let Err(error) = ledger.settle(&self.tier, &mut state.booking, cost)
        {
            tracing::warn!("a turn's cost could not be booked: {error}");
        }
        cost
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Meter for Bill {
    fn reserve(&self, most: Usage) -> Result<(), Error> {
        let (Some(cap), Some(ledger)) = (self.cap, &self.ledger) else { return Ok(()) };
        let mut state = self.state();
        let needed = state.charged.unwrap_or(0.0) + self.prices.of(most);
        if needed <= state.booking.amount {
            return Ok(());
        }
        let is_allowed = ledger.raise(&self.tier, &mut state.booking, needed, cap).map_err(|error| {
            Error::Backend(format!("tier {} is not used while its spending cannot be counted: {error}", self.tier))
        })?;
        if !is_allowed {
            state.has_met_cap = true;
            return Err(Error::Barred(format!("tier {} has reached its daily cap", self.tier)));
        }
        Ok(())
    }

    fn charge(&self, used: Usage) {
        *self.state().charged.get_or_insert(0.0) += self.prices.of(used);
    }
}
