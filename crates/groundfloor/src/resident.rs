//! A floor that is loaded when it is first needed, and may be unloaded when it has been idle.

use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, SystemTime};

use groundfloor_core::{Cancel, Embedder, Error, Floor, Reply, Responder, Turn};

use crate::OpenError;
use crate::open::{Fetched, boxed};

pub(crate) struct Resident {
    fetched: Fetched,
    retriever: Option<Arc<dyn Embedder>>,
    floor: Mutex<Option<Arc<Floor>>>,
    failed_load: Mutex<Option<FailedLoad>>,
    /// Tells the unloading thread that the model was just used.
    used: SyncSender<()>,
}

struct FailedLoad {
    cause: String,
    /// When the model's file had last changed. A file that has changed since may well load.
    changed_at: Option<SystemTime>,
}

impl Resident {
    pub fn new(fetched: Fetched, retriever: Option<Arc<dyn Embedder>>, unload_after: Option<Duration>) -> Arc<Self> {
        let (used, uses) = mpsc::sync_channel(1);
        let resident =
            Arc::new(Self { fetched, retriever, floor: Mutex::new(None), failed_load: Mutex::new(None), used });
        if let Some(patience) = unload_after {
            let resident = Arc::downgrade(&resident);
            std::thread::spawn(move || unload_when_idle(&resident, &uses, patience));
        }
        resident
    }

    /// The floor, which is loaded afresh if it has broken down.
    pub fn floor(&self) -> Result<Arc<Floor>, OpenError> {
        let mut held = self.held();
        let floor = match held.take().filter(|floor| floor.fault().is_none()) {
            Some(floor) => floor,
            None => Arc::new(self.load()?),
        };
        _ = self.used.try_send(());
        Ok(held.insert(floor).clone())
    }

    fn load(&self) -> Result<Floor, OpenError> {
        let Fetched { calibration, options, .. } = &self.fetched;
        let changed_at = self.file_changed_at();
        let loaded = self.fetched.load();
        *self.failed_load() = loaded.as_ref().err().map(|error| FailedLoad { cause: public_cause(error), changed_at });
        Ok(Floor::new(loaded?, boxed(self.retriever.clone()), calibration.heads.clone(), options.floor.clone()))
    }

    fn file_changed_at(&self) -> Option<SystemTime> {
        self.fetched.path()?.metadata().ok()?.modified().ok()
    }

    fn held(&self) -> MutexGuard<'_, Option<Arc<Floor>>> {
        self.floor.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn failed_load(&self) -> MutexGuard<'_, Option<FailedLoad>> {
        self.failed_load.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A turn that fails here may still be answered by a higher tier, so the cause is logged as well as returned.
    fn with_floor<T>(&self, work: impl FnOnce(&Floor) -> Result<T, Error>) -> Result<T, Error> {
        let tier = &self.fetched.options.floor.tier;
        let floor = self.floor().map_err(|error| {
            tracing::error!("tier {tier} cannot load its model: {error}");
            Error::Backend(error.to_string())
        })?;
        let outcome = work(&floor);
        if let Some(fault) = floor.fault() {
            tracing::error!("tier {tier} has broken down, and is loaded again at its next turn: {fault}");
        }
        _ = self.used.try_send(());
        outcome
    }
}

/// `/health` needs no key, so what it says names no path.
fn public_cause(error: &OpenError) -> String {
    match error {
        OpenError::Load(error) => format!("its model cannot be loaded: {}", error.reason()),
        OpenError::Fetch(groundfloor_models::Error::Changed(_)) => "its weights are damaged".into(),
        _ => "its model cannot be loaded; the log says why".into(),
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

    fn fault(&self) -> Option<String> {
        // The lock is held while the model loads, which is not waited for.
        if let Some(floor) = self.floor.try_lock().ok().and_then(|held| held.clone()) {
            return floor.fault();
        }
        if self.fetched.path().is_some_and(|path| !path.exists()) {
            return Some("its weights are missing".into());
        }
        let failed_load = self.failed_load();
        let still_failing = failed_load.as_ref().filter(|failed| failed.changed_at == self.file_changed_at());
        still_failing.map(|failed| failed.cause.clone())
    }
}
