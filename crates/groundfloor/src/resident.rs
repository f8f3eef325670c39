//! A floor that is loaded when it is first needed, and may be unloaded when it has been idle.

use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use groundfloor_core::{Cancel, Embedder, Error, Floor, Reply, Responder, Turn};

use crate::OpenError;
use crate::open::{Fetched, boxed};

pub(crate) struct Resident {
    fetched: Fetched,
    retriever: Option<Arc<dyn Embedder>>,
    floor: Mutex<Option<Arc<Floor>>>,
    /// Tells the unloading thread that the model was just used.
    used: SyncSender<()>,
}

impl Resident {
    pub fn new(fetched: Fetched, retriever: Option<Arc<dyn Embedder>>, unload_after: Option<Duration>) -> Arc<Self> {
        let (used, uses) = mpsc::sync_channel(1);
        let resident = Arc::new(Self { fetched, retriever, floor: Mutex::new(None), used });
        if let Some(patience) = unload_after {
            let resident = Arc::downgrade(&resident);
            std::thread::spawn(move || unload_when_idle(&resident, &uses, patience));
        }
        resident
    }

    pub fn floor(&self) -> Result<Arc<Floor>, OpenError> {
        let mut held = self.held();
        let Fetched { calibration, options, .. } = &self.fetched;
        let floor = match held.take() {
            Some(floor) => floor,
            None => Arc::new(Floor::new(
                self.fetched.load()?,
                boxed(self.retriever.clone()),
                calibration.heads.clone(),
                options.floor.clone(),
            )),
        };
        _ = self.used.try_send(());
        Ok(held.insert(floor).clone())
    }

    fn held(&self) -> MutexGuard<'_, Option<Arc<Floor>>> {
        self.floor.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_floor<T>(&self, work: impl FnOnce(&Floor) -> Result<T, Error>) -> Result<T, Error> {
        let outcome = work(&*self.floor().map_err(|error| Error::Backend(error.to_string()))?);
        _ = self.used.try_send(());
        outcome
    }
}

fn unload_when_idle(resident: &Weak<Resident>, uses: &mpsc::Receiver<()>, patience: Duration) {
    while uses.recv().is_ok() {
        if std::iter::repeat_with(|| uses.recv_timeout(patience)).find(Result::is_err)
            == Some(Err(RecvTimeoutError::Timeout))
            && let Some(resident) = resident.upgrade()
            && resident.held().take_if(|floor| Arc::strong_count(floor) == 1).is_some()
        {
            tracing::info!("unloaded the idle model");
        }
    }
}

impl Responder for Resident {
    fn respond(&self, turn: &Turn, cancel: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
        // A turn that will climb anyway is not worth loading the model for.
        turn.check_is_text()?;
        self.with_floor(|floor| floor.respond(turn, cancel, on_text))
    }

    fn count(&self, turn: &Turn) -> Result<usize, Error> {
        self.with_floor(|floor| floor.count(turn))
    }
}
