//! The one place where a failure becomes an HTTP response.

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use groundfloor_wire::{Failure, chat};

pub(super) struct Refusal(Failure);

impl<E: Into<Failure>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(failure) = self;
        log(&failure);
        let status = StatusCode::from_u16(failure.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, Json(chat::error_body(&failure))).into_response();
        if failure.is_passing() {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        } else if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

/// Leaves out the message, which may quote the request.
pub(super) fn log(failure: &Failure) {
    let Failure { status, code, .. } = *failure;
    match status {
        // Whatever waits for the server asks many times a second.
        503 => tracing::debug!(status, code, "refused"),
        500.. => tracing::error!(status, code, "failed"),
        _ => tracing::info!(status, code, "refused"),
    }
}

pub(super) async fn unknown_route(method: Method, uri: Uri) -> Refusal {
    let message = format!("there is no {method} {}; chat is at POST /v1/chat/completions", uri.path());
    Failure::new(404, "unknown_route", message).into()
}

pub(super) async fn unknown_method(method: Method, uri: Uri) -> Refusal {
    Failure::new(405, "method_not_allowed", format!("{} does not take {method}", uri.path())).into()
}
