//! Runs a turn and sends its reply, whole or streamed, in any API's format.

use std::convert::Infallible;

use axum::Json;
use axum::http::HeaderName;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use groundfloor_wire::{Encoder, Event, Failure, Request};

use super::job::{Job, Update};
use super::{Served, refusal};

pub(super) const TIER_HEADER: HeaderName = HeaderName::from_static("x-groundfloor-tier");

pub(super) async fn deliver(
    served: &Served,
    request: Request,
    encoder: impl Encoder + 'static,
) -> Result<Response, Failure> {
    let streamed = request.stream;
    let mut job = Job::start(served, request);
    // Even a stream sends no status until it has content, so that clients can tell failures apart and retry them.
    let first = job.next().await?;
    let report = match &first {
        Update::Done(reply) => reply.report.as_ref(),
        Update::Text(_) => None,
    };
    let tier = [(TIER_HEADER, report.map_or(&served.tier, |report| &report.tier).clone())];
    Ok(match first {
        Update::Done(reply) if !streamed => (tier, Json(encoder.whole(&reply))).into_response(),
        first => {
            let events = events(first, job, encoder).map(|event| sse::Event::default().data(event.data));
            (tier, Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default())).into_response()
        }
    })
}

fn events(first: Update, job: Job, mut encoder: impl Encoder) -> impl Stream<Item = Event> {
    let is_text = |update: &Result<_, _>| matches!(update, Ok(Update::Text(_)));
    let first = Ok(first);
    let rest = stream::unfold(is_text(&first).then_some(job), move |job| async move {
        let mut job = job?;
        let update = job.next().await;
        let job = is_text(&update).then_some(job);
        Some((update, job))
    });
    stream::iter([first]).chain(rest).flat_map(move |update| {
        stream::iter(match update {
            Ok(Update::Text(piece)) => encoder.text(&piece),
            Ok(Update::Done(reply)) => encoder.finish(&reply),
            Err(failure) => {
                refusal::log(&failure);
                encoder.fail(&failure)
            }
        })
    })
}
