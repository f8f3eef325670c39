//! The floor: one model, a bounded queue of turns for it, and the strategy that takes them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::catalog::Shelf;
use crate::run::{Models, Run};
use crate::{Backend, Calibration, Cancel, Embedder, Error, Format, Reply, Responder, Strategy, Turn};
use crate::{baseline, grounded, planner};

/// How soon a turn that is still in the queue notices that it was cancelled.
const CANCEL_POLL: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub struct FloorOptions {
    /// The name that replies give for this floor.
    pub tier: String,
    pub strategy: Strategy,
    /// Turns that may wait behind the running one. One more is refused as `Error::Busy`.
    pub queue: usize,
}

impl Default for FloorOptions {
    fn default() -> Self {
        Self { tier: "floor".into(), strategy: Strategy::default(), queue: 32 }
    }
}

/// Takes turns one at a time, in order, on a thread of its own: a model's worker threads belong to their caller.
pub struct Floor {
    worker: Option<(Sender<Job>, JoinHandle<()>)>,
    admitted: AtomicUsize,
    queue: usize,
    window: usize,
}

struct Job {
    turn: Turn,
    cancel: Cancel,
    queued_at: Instant,
    events: Sender<Event>,
}

enum Event {
    Text(String),
    Done(Box<Result<Reply, Error>>),
}

impl Floor {
    /// Without an embedder, large catalogs are narrowed by words alone.
    /// The calibration must have been fitted on this backend's weights, or be the default.
    pub fn new(
        backend: Box<dyn Backend>,
        embedder: Option<Box<dyn Embedder>>,
        calibration: Calibration,
        options: FloorOptions,
    ) -> Self {
        let (window, queue) = (backend.window(), options.queue);
        let (jobs, waiting) = mpsc::channel::<Job>();
        let worker = std::thread::spawn(move || {
            let models = Models { backend, embedder, calibration, shelf: Shelf::default() };
            for job in waiting {
                let outcome = catch_unwind(AssertUnwindSafe(|| take_turn(&job, &models, &options)));
                let outcome = outcome.unwrap_or_else(|_| Err(Error::Backend("the turn met an internal fault".into())));
                // Nobody is listening if the turn was cancelled.
                let _ = job.events.send(Event::Done(Box::new(outcome)));
            }
        });
        Self { worker: Some((jobs, worker)), admitted: AtomicUsize::new(0), queue, window }
    }

    /// The most tokens that a conversation and its reply may hold.
    pub fn window(&self) -> usize {
        self.window
    }
}

fn take_turn(job: &Job, models: &Models, options: &FloorOptions) -> Result<Reply, Error> {
    job.cancel.check()?;
    let mut on_text = |text: &str| drop(job.events.send(Event::Text(text.into())));
    let mut run = Run::start(&job.turn, models, options, &job.cancel, job.queued_at, &mut on_text)?;
    let outcome = match options.strategy {
        _ if job.turn.format == Format::Plan => planner::take_turn(&mut run),
        _ if run.offered.is_empty() => run.answer(&run.bare_prompt()),
        Strategy::Grounded => grounded::take_turn(&mut run),
        Strategy::Full | Strategy::Compact => baseline::guided(&mut run),
        Strategy::Native => baseline::native(&mut run),
    }?;
    Ok(run.finish(outcome))
}

/// A place in the queue, given back when dropped.
struct Place<'a>(&'a AtomicUsize);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Responder for Floor {
    fn respond(&self, turn: &Turn, cancel: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
        let ahead = self.admitted.fetch_add(1, Ordering::Relaxed);
        let _place = Place(&self.admitted);
        if ahead > self.queue {
            return Err(Error::Busy);
        }
        let stopped = || Error::Backend("the model's thread has stopped".into());
        let (events, received) = mpsc::channel();
        let job = Job { turn: turn.clone(), cancel: cancel.clone(), queued_at: Instant::now(), events };
        self.worker.as_ref().and_then(|(jobs, _)| jobs.send(job).ok()).ok_or_else(stopped)?;
        loop {
            match received.recv_timeout(CANCEL_POLL) {
                Ok(Event::Text(text)) => on_text(&text),
                Ok(Event::Done(outcome)) => return *outcome,
                Err(RecvTimeoutError::Timeout) => cancel.check()?,
                Err(RecvTimeoutError::Disconnected) => return Err(stopped()),
            }
        }
    }
}

impl Drop for Floor {
    /// Waits for the model to be freed, which must not race with the process's exit.
    fn drop(&mut self) {
        if let Some((jobs, worker)) = self.worker.take() {
            drop(jobs);
            let _ = worker.join();
        }
    }
}
