//! Runs a turn and sends its reply, whole or streamed, in any API's format.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::HeaderName;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use groundfloor_wire::{self as wire, Encoder, Event, Failure};

use super::job::{Job, Update};
use super::{App, Refusal, body};

pub(super) const TIER_HEADER: HeaderName = HeaderName::from_static("x-groundfloor-tier");

/// Keeps a request on this machine.
const LOCAL_HEADER: &str = "x-groundfloor-local";

/// A request whose body has been read.
pub(super) struct Posted {
    pub app: Arc<App>,
    pub body: Bytes,
    local_only: bool,
    betas: Vec<String>,
}

impl FromRequest<Arc<App>> for Posted {
    type Rejection = Refusal;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Refusal> {
        // Any value that is not plainly a no counts as a yes: a typo must not send data away.
        let is_no = |value: &[u8]| [&b"0"[..], b"false", b"no"].iter().any(|no| value.eq_ignore_ascii_case(no));
        let local_only = request.headers().get_all(LOCAL_HEADER).iter().any(|value| !is_no(value.as_bytes()));
        let betas = request.headers().get_all(wire::messages::BETA_HEADER).iter();
        let betas = betas.filter_map(|beta| beta.to_str().ok().map(String::from)).collect();
        Ok(Self { app: app.clone(), body: body::read(request, &app.settings).await?, local_only, betas })
    }
}

impl Posted {
    /// `encoder` is given the name of the model that answers.
    pub async fn deliver<E: Encoder + 'static>(
        self,
        mut request: wire::Request,
        encoder: impl FnOnce(&str) -> E,
    ) -> Result<Response, Refusal> {
        let (Self { app, body, local_only, betas }, streamed) = (self, request.stream);
        request.turn.asked.betas = betas;
        drop(body);
        let mut job = Job::start(&app, request, local_only)?;
        // Even a stream sends no status until it has content, so that clients can tell failures apart and retry them.
        let first = job.next().await?;
        let encoder = encoder(&app.served()?.ladder.tier(first.tier()).model);
        let tier = [(TIER_HEADER, first.tier().to_owned())];
        Ok(match first {
            Update::Done(reply) if !streamed => (tier, Json(encoder.whole(&reply))).into_response(),
            first => {
                let named = |event: Event| {
                    event.name.into_iter().fold(sse::Event::default(), sse::Event::event).data(event.data)
                };
                let events = events(app, first, job, encoder).map(named).map(Ok::<_, Infallible>);
                (tier, Sse::new(events).keep_alive(KeepAlive::default())).into_response()
            }
        })
    }
}

fn events(app: Arc<App>, first: Update, job: Job, mut encoder: impl Encoder) -> impl Stream<Item = Event> {
    let is_text = |update: &Result<_, Failure>| matches!(update, Ok(Update::Text(..)));
    let first = Ok(first);
    let rest = stream::unfold(is_text(&first).then_some(job), move |job| async move {
        let mut job = job?;
        let update = job.next().await;
        let job = is_text(&update).then_some(job);
        Some((update, job))
    });
    stream::iter([first]).chain(rest).flat_map(move |update| {
        stream::iter(match update {
            Ok(Update::Text(piece, _)) => encoder.text(&piece),
            Ok(Update::Done(reply)) => encoder.finish(&reply),
            Err(failure) => {
                app.metrics.count_failure(&failure);
                encoder.fail(&failure)
            }
        })
    })
}
