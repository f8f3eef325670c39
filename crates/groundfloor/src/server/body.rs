//! Reading a body, within a cap and a deadline.

use axum::body::{Bytes, HttpBody};
use axum::extract::{DefaultBodyLimit, FromRequest, Request};
use axum::http::StatusCode;
use groundfloor_wire::Failure;

use super::Settings;

/// The layer from which `read` takes the cap on a body of unstated length.
pub(super) fn limit(settings: &Settings) -> DefaultBodyLimit {
    DefaultBodyLimit::max(settings.max_body_bytes)
}

pub(super) async fn read(request: Request, settings: &Settings) -> Result<Bytes, Failure> {
    let Settings { max_body_bytes, read_timeout, .. } = *settings;
    let too_large = || Failure::new(413, "request_too_large", format!("the body is over {max_body_bytes} bytes"));
    if request.body().size_hint().lower() > max_body_bytes as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(read_timeout, Bytes::from_request(request, &())).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(rejection)) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => Err(too_large()),
        Ok(Err(rejection)) => Err(Failure::new(400, "unreadable_body", rejection.body_text())),
        Err(_) => Err(Failure::new(408, "request_timeout", format!("the body did not arrive in {read_timeout:?}"))),
    }
}
