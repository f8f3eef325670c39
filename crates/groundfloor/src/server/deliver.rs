//! Runs a turn and sends its reply, whole or streamed, in any API's format.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, Request};
use axum::http::HeaderName;
use axum::http::request::Parts;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use groundfloor_wire::{self as wire, Encoder, Event, Failure};

use super::body::{self, Allowance};
use super::connections::{Connection, Working};
use super::job::{Job, Update, crashed};
use super::{App, Refusal};

pub(super) const TIER_HEADER: HeaderName = HeaderName::from_static("x-groundfloor-tier");

/// Keeps a request on this machine. Some clients write a header's name with underscores.
const LOCAL_HEADERS: [&str; 2] = ["x-groundfloor-local", "x_groundfloor_local"];

/// A larger body is parsed on a thread of its own, so that other requests are answered meanwhile.
const QUICKLY_PARSED_BYTES: usize = 256 << 10;

/// A request whose body has been read.
pub(super) struct Posted {
    pub app: Arc<App>,
    pub local_only: bool,
    body: Vec<u8>,
    betas: Vec<String>,
    allowance: Allowance,
    working: Option<Working>,
}

impl FromRequest<Arc<App>> for Posted {
    type Rejection = Refusal;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Refusal> {
        let (Parts { headers, extensions, .. }, body) = request.into_parts();
        // Any value that is not plainly a no counts as a yes: a typo must not send data away.
        let is_no = |value: &[u8]| [&b"0"[..], b"false", b"no"].iter().any(|no| value.eq_ignore_ascii_case(no));
        let mut wishes = LOCAL_HEADERS.iter().flat_map(|&name| headers.get_all(name));
        let local_only = wishes.any(|value| !is_no(value.as_bytes()));
        let betas = headers.get_all(wire::messages::BETA_HEADER).iter();
        let betas = betas.filter_map(|beta| beta.to_str().ok().map(String::from)).collect();
        let (body, allowance) = body::read(body, app).await?;
        let working = extensions.get::<Arc<Connection>>().map(Connection::work);
        Ok(Self { app: app.clone(), local_only, body, betas, allowance, working })
    }
}

impl Posted {
    pub fn take_body(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.body)
    }

    pub async fn parse<T: Send + 'static, E: Into<Failure>>(
        &mut self,
        parse: impl FnOnce(&[u8]) -> Result<T, E> + Send + 'static,
    ) -> Result<T, Failure> {
        let body = self.take_body();
        if body.len() < QUICKLY_PARSED_BYTES {
            return parse(&body).map_err(Into::into);
        }
        tokio::task::spawn_blocking(move || parse(&body).map_err(Into::into)).await.map_err(|_| crashed())?
    }

    /// `encoder` is given the name of the model that answers.
    pub async fn deliver<E: Encoder + 'static>(
        self,
        mut request: wire::Request,
        encoder: impl FnOnce(&str) -> E,
    ) -> Result<Response, Refusal> {
        let Self { app, local_only, betas, mut allowance, working, .. } = self;
        // A short request can refer to a long stored conversation.
        let said: usize = request.turn.messages.iter().map(|message| message.text().len()).sum();
        allowance.raise_to(said * body::MEMORY_A_BYTE)?;
        request.turn.asked.betas = betas;
        request.local_only |= local_only;
        let streamed = request.stream;
        let mut job = Job::start(&app, request, allowance, working)?;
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
