//! Takes turns only as far as their evidence and their verdicts, for teaching.

use crate::catalog::Shelf;
use crate::model::{Account, Model};
use crate::request::Request;
use crate::{Backend, Calibration, Cancel, Embedder, Error, Observation, Turn, Verdict, pipeline};

pub struct Observer {
    backend: Box<dyn Backend>,
    embedder: Option<Box<dyn Embedder>>,
    shelf: Shelf,
}

impl Observer {
    pub fn new(backend: Box<dyn Backend>, embedder: Option<Box<dyn Embedder>>) -> Self {
        Self { backend, embedder, shelf: Shelf::default() }
    }

    /// The heads only say when a reply has enough calls. All other evidence is gathered regardless.
    pub fn observe(&self, turn: &Turn, heads: &Calibration) -> Result<Observation, Error> {
        self.run(turn, |request, model| match (&request.offered[..], &request.screen) {
            ([], None) => Err(Error::invalid("tools", "a turn with no tools has nothing to decide")),
            _ => pipeline::observe(request, model, heads),
        })
    }

    /// What these heads decide about a turn that was observed. The model is asked only what is not known yet.
    pub fn decide(&self, turn: &Turn, seen: &Observation, heads: &Calibration) -> Result<Verdict, Error> {
        self.run(turn, |request, model| pipeline::decide(request, model, seen, heads))
    }

    fn run<T>(&self, turn: &Turn, work: impl FnOnce(&Request, Model) -> Result<T, Error>) -> Result<T, Error> {
        turn.check()?;
        let (cancel, account) = (Cancel::default(), Account::new());
        let catalog = self.shelf.catalog(&turn.tools, &*self.backend, &cancel)?;
        let request = Request::new(turn, catalog, jiff::Zoned::now().date())?;
        work(&request, Model::new(&*self.backend, self.embedder.as_deref(), &cancel, &account))
    }
}
