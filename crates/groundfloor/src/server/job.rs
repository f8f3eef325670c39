//! A turn on a blocking thread, seen from async code.

use std::sync::Arc;

use groundfloor_core::{Cancel, Climb, Error, Reply};
use groundfloor_ladder::{Route, Stuck};
use groundfloor_wire::{Failure, Request};
use tokio::sync::mpsc;

use super::body::Allowance;
use super::connections::Working;
use super::{App, Served};

pub(super) enum Update {
    /// A piece of text, and the tier that it is from.
    Text(String, String),
    Done(Box<Reply>),
}

impl Update {
    pub fn tier(&self) -> &str {
        match self {
            Self::Text(_, tier) => tier,
            Self::Done(reply) => reply.report.as_ref().map_or("", |report| &report.tier),
        }
    }
}

/// Dropping a job cancels its turn. A closed socket drops the handler or the stream that owns the job.
pub(super) struct Job {
    updates: mpsc::UnboundedReceiver<Result<Update, Failure>>,
    _cancel: CancelOnDrop,
    _working: Option<Working>,
}

#[derive(Default)]
struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Job {
    pub fn start(
        app: &Arc<App>,
        request: Request,
        allowance: Allowance,
        working: Option<Working>,
    ) -> Result<Self, Failure> {
        // Unbounded, so that a slow reader never holds up the model. The length of a reply bounds what can pile up.
        let ((sender, updates), guard) = (mpsc::unbounded_channel(), CancelOnDrop::default());
        // A send fails only when the client has gone, and then the turn is being cancelled.
        spawn(app, guard.0.clone(), move |app, served, cancel| {
            let _allowance = allowance;
            let Request { turn, model, local_only, stream, notes, .. } = request;
            let recorded = app.recorder.as_ref().map(|recorder| (recorder, turn.clone()));
            let route = Route { model, local_only, streams: stream };
            let outcome = served.ladder.take(turn, &route, cancel, &mut |tier, text| {
                _ = sender.send(Ok(Update::Text(text.into(), tier.name.clone())))
            });
            app.metrics.count(&served.ladder, &outcome);
            _ = sender.send(outcome.map_err(|stuck| failure(stuck, served.ladder.note_on_name(&route))).map(
                |mut reply| {
                    recorded.iter().for_each(|(recorder, turn)| recorder.record(turn, &reply));
                    reply.report.iter_mut().for_each(|report| report.notes.extend_from_slice(&notes));
                    Update::Done(Box::new(reply))
                },
            ));
        })?;
        Ok(Self { updates, _cancel: guard, _working: working })
    }

    /// The next piece of a streamed answer, or the outcome.
    pub async fn next(&mut self) -> Result<Update, Failure> {
        self.updates.recv().await.unwrap_or_else(|| Err(crashed()))
    }
}

/// Runs other blocking work under the same limit as turns, and cancels it if the client leaves.
pub(super) async fn run<T: Send + 'static>(
    app: &Arc<App>,
    work: impl FnOnce(&Served, &Cancel) -> Result<T, Error> + Send + 'static,
) -> Result<T, Failure> {
    let guard = CancelOnDrop::default();
    Ok(spawn(app, guard.0.clone(), |_, served, cancel| work(served, cancel))?.await.map_err(|_| crashed())??)
}

fn spawn<T: Send + 'static>(
    app: &Arc<App>,
    cancel: Cancel,
    work: impl FnOnce(&App, &Served, &Cancel) -> T + Send + 'static,
) -> Result<tokio::task::JoinHandle<T>, Failure> {
    let (served, permit) = (app.served()?.clone(), app.in_flight.clone().try_acquire_owned().map_err(|_| Error::Busy)?);
    let app = app.clone();
    Ok(tokio::task::spawn_blocking(move || {
        let _permit = permit;
        work(&app, &served, &cancel)
    }))
}

pub(super) fn crashed() -> Failure {
    Error::Backend("the turn crashed".into()).into()
}

/// Where more than one tier had a part, or a rule did, the message says which.
fn failure(Stuck { error, climbed }: Stuck, note_on_name: Option<String>) -> Failure {
    let is_plain = climbed.len() <= 1 && !matches!(error, Error::Barred(_));
    let mut failure = Failure::from(error);
    if !is_plain {
        failure.message += &format!(" [tiers: {}]", Climb::list(&climbed));
        failure.message.extend(note_on_name.map(|note| format!("; {note}")));
    }
    failure
}
