//! Takes turns only as far as their evidence, for teaching.

use std::time::Instant;

use crate::catalog::Shelf;
use crate::run::{Models, Run};
use crate::{Backend, Calibration, Cancel, Embedder, Error, FloorOptions, Observation, PlanObservation, Turn};
use crate::{grounded, planner};

pub struct Observer {
    models: Models,
}

impl Observer {
    /// The calibration only says when a reply has enough calls. All other evidence is gathered regardless.
    pub fn new(backend: Box<dyn Backend>, embedder: Option<Box<dyn Embedder>>, calibration: Calibration) -> Self {
        Self { models: Models { backend, embedder, calibration, shelf: Shelf::default() } }
    }

    pub fn observe(&self, turn: &Turn) -> Result<Observation, Error> {
        self.run(turn, |run| match run.offered[..] {
            [] => Err(Error::invalid("tools", "a turn with no tools has nothing to decide")),
            _ => grounded::observe(run),
        })
    }

    pub fn observe_plan(&self, turn: &Turn, with_action: bool) -> Result<PlanObservation, Error> {
        self.run(turn, |run| planner::observe(run, with_action))
    }

    fn run<T>(&self, turn: &Turn, work: impl FnOnce(&mut Run) -> Result<T, Error>) -> Result<T, Error> {
        work(&mut Run::start(
            turn,
            &self.models,
            &FloorOptions::default(),
            &Cancel::default(),
            Instant::now(),
            &mut |_| {},
        )?)
    }
}
