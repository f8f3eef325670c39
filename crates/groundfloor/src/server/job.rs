//! A turn on a blocking thread, seen from async code.

use groundfloor_core::{Cancel, Error, Reply, Report};
use groundfloor_wire::{Failure, Request};
use tokio::sync::mpsc;

use super::Served;

pub(super) enum Update {
    Text(String),
    Done(Box<Reply>),
}

/// Dropping a job cancels its turn. A closed socket drops the handler or the stream that owns the job.
pub(super) struct Job {
    updates: mpsc::UnboundedReceiver<Result<Update, Error>>,
    cancel: Cancel,
}

impl Job {
    pub fn start(served: &Served, request: Request) -> Self {
        // Unbounded, so that a slow reader never holds up the model. The window bounds what can pile up.
        let (sender, updates) = mpsc::unbounded_channel();
        let job = Self { updates, cancel: Cancel::default() };
        let (responder, tier, cancel) = (served.responder.clone(), served.tier.clone(), job.cancel.clone());
        // A send fails only when the client has gone, and then the turn is being cancelled.
        tokio::task::spawn_blocking(move || {
            let mut on_text = |text: &str| {
                if request.stream && !text.is_empty() {
                    _ = sender.send(Ok(Update::Text(text.into())));
                }
            };
            let outcome = responder.respond(&request.turn, &cancel, &mut on_text);
            _ = sender.send(outcome.map(|reply| Update::Done(Box::new(conclude(reply, tier, request.notes)))));
        });
        job
    }

    /// The next piece of a streamed answer, or the outcome.
    pub async fn next(&mut self) -> Result<Update, Failure> {
        let crashed = || Err(Error::Backend("the turn crashed".into()));
        Ok(self.updates.recv().await.unwrap_or_else(crashed)?)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

/// Completes the reply's report, and logs its figures.
fn conclude(mut reply: Reply, tier: String, notes: Vec<String>) -> Reply {
    let report = reply.report.get_or_insert_with(|| Report { tier, ..Report::default() });
    report.notes.extend(notes);
    tracing::info!(
        tier = report.tier,
        decision = ?report.decision,
        prompt_tokens = reply.usage.prompt_tokens,
        cached_tokens = reply.usage.cached_tokens,
        completion_tokens = reply.usage.completion_tokens,
        ms = report.timings.total_ms as u64,
        "replied"
    );
    reply
}
