//! Who may call: checks of the host, the origin and the key.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, RETRY_AFTER};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use base64::prelude::*;
use groundfloor_wire::Failure;
use subtle::ConstantTimeEq;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::deliver::TIER_HEADER;
use super::{App, Refusal, Settings};

/// Keeps web pages out.
///
/// A page's POST runs even when the page cannot read the reply, so withholding CORS is not enough. And a page whose
/// name was rebound to 127.0.0.1 may send no `Origin` at all: only its `Host` gives it away.
pub(super) async fn refuse_strangers(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let headers = request.headers();
    if app.settings.is_local() && !headers.get(HOST).is_some_and(names_loopback) {
        let message = "the Host header must be localhost or a loopback address";
        return Err(Failure::new(403, "host_not_allowed", message).into());
    }
    let is_allowed = |origin| app.settings.allowed_origins.iter().any(|allowed| allowed.0 == origin);
    if !headers.get_all(ORIGIN).iter().all(is_allowed) {
        let message = "this origin may not call the server; name it in --allow-origin or `allowed_origins`";
        return Err(Failure::new(403, "origin_not_allowed", message).into());
    }
    Ok(next.run(request).await)
}

fn names_loopback(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes())
        .is_ok_and(|authority| !authority.as_str().contains('@') && groundfloor_remote::is_loopback(authority.host()))
}

pub(super) fn cors(settings: &Settings) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::list(settings.allowed_origins.iter().map(|origin| origin.0.clone())))
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([TIER_HEADER, RETRY_AFTER])
}

pub(super) async fn require_key(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    if let Some(key) = app.settings.key()
        && !offered_keys(request.headers()).any(|offered| offered.as_bytes().ct_eq(key.as_bytes()).into())
    {
        let message = "the API key is missing or wrong; send it as a bearer token or in x-api-key";
        return Err(Failure::new(401, "invalid_api_key", message).into());
    }
    Ok(next.run(request).await)
}

fn offered_keys(headers: &HeaderMap) -> impl Iterator<Item = String> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let password =
        |login: &str| Some(String::from_utf8(BASE64_STANDARD.decode(login).ok()?).ok()?.split_once(':')?.1.to_owned());
    let authorized =
        header(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' ')).and_then(|(scheme, token)| match scheme
            .to_ascii_lowercase()
            .as_str()
        {
            "bearer" => Some(token.trim().into()),
            "basic" => password(token.trim()),
            _ => None,
        });
    authorized.into_iter().chain(header("x-api-key").map(String::from))
}
