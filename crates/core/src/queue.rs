//! Admits turns in order, as many at once as the model has room for.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::{Cancel, Error};

pub struct Queue {
    most_running: usize,
    most_waiting: usize,
    capacity: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    tickets: u64,
    waiting: VecDeque<u64>,
    running: usize,
    load: usize,
}

/// A turn's place, given back when dropped.
pub struct Place<'a>(&'a Queue, usize);

impl Queue {
    pub fn new(most_running: usize, most_waiting: usize, capacity: usize) -> Self {
        Self { most_running, most_waiting, capacity, state: Mutex::default(), changed: Condvar::new() }
    }

    /// Waits until the turns that are running leave room for this `weight`.
    pub fn enter(&self, weight: usize, cancel: &Cancel) -> Result<Place<'_>, Error> {
        let has_room = |state: &State| {
            state.running == 0 || state.running < self.most_running && state.load + weight <= self.capacity
        };
        let mut state = self.state();
        if state.waiting.len() >= self.most_waiting && !(state.waiting.is_empty() && has_room(&state)) {
            return Err(Error::Busy);
        }
        state.tickets += 1;
        let ticket = state.tickets;
        state.waiting.push_back(ticket);
        while cancel.check().is_ok() && !(state.waiting[0] == ticket && has_room(&state)) {
            state = self.changed.wait_timeout(state, Cancel::POLL).unwrap_or_else(PoisonError::into_inner).0;
        }
        state.waiting.retain(|&other| other != ticket);
        self.changed.notify_all();
        cancel.check()?;
        (state.running, state.load) = (state.running + 1, state.load + weight);
        Ok(Place(self, weight))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        (state.running, state.load) = (state.running - 1, state.load - self.1);
        self.0.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_runs_waits_or_is_refused() {
        let (queue, cancel) = (Queue::new(3, 1, 100), Cancel::default());
        let running = [60, 30].map(|weight| queue.enter(weight, &cancel).unwrap());
        std::thread::scope(|scope| {
            let heavy = scope.spawn(|| queue.enter(500, &cancel).map(drop));
            while queue.state().waiting.is_empty() {
                std::thread::yield_now();
            }
            assert_eq!(queue.enter(1, &cancel).err(), Some(Error::Busy));
            drop(running);
            assert_eq!(heavy.join().unwrap(), Ok(()));
        });
        cancel.cancel();
        assert_eq!(queue.enter(1, &cancel).err(), Some(Error::Cancelled));
        let state = queue.state();
        assert_eq!((state.running, state.waiting.len()), (0, 0));
    }
}
