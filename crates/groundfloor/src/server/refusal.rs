//! The one place where a failure becomes an HTTP response.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use groundfloor_wire::{Failure, chat, messages};

use super::App;

pub(super) const ANTHROPIC_HEADER: &str = "anthropic-version";

/// It travels as an empty response until `write` gives it the shape of the caller's API.
pub(super) struct Refusal(Failure);

impl<E: Into<Failure>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::from_u16(self.0.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), Extension(self.0))
            .into_response()
    }
}

pub(super) async fn write(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let is_anthropic =
        request.uri().path().starts_with("/v1/messages") || request.headers().contains_key(ANTHROPIC_HEADER);
    // A browser can give the key only as the password of a basic login.
    let challenge = if request.uri().path() == "/" { "Basic realm=\"groundfloor\"" } else { "Bearer" };
    let (mut parts, body) = next.run(request).await.into_parts();
    let Some(failure) = parts.extensions.remove::<Failure>() else { return Response::from_parts(parts, body) };
    app.metrics.count_failure(&failure);
    parts.headers.remove(axum::http::header::CONTENT_LENGTH);
    match failure.status {
        _ if failure.is_passing() => parts.headers.insert(RETRY_AFTER, HeaderValue::from_static("1")),
        401 => parts.headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static(challenge)),
        // The SDKs would retry it twice, though it will recur.
        500.. => parts.headers.insert("x-should-retry", HeaderValue::from_static("false")),
        _ => None,
    };
    (parts, Json(if is_anthropic { messages::error_body(&failure) } else { chat::error_body(&failure) }))
        .into_response()
}

pub(super) async fn unknown_route(method: Method, uri: Uri) -> Refusal {
    let message = format!(
        "there is no {method} {}; turns go to POST /v1/chat/completions, /v1/responses or /v1/messages",
        uri.path()
    );
    Failure::new(404, "unknown_route", message).into()
}

pub(super) async fn unknown_method(method: Method, uri: Uri) -> Refusal {
    Failure::new(405, "method_not_allowed", format!("{} does not take {method}", uri.path())).into()
}
