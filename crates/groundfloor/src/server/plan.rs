//! The planner's route.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use groundfloor_wire::plan;

use super::deliver::TIER_HEADER;
use super::job::{Job, Update};
use super::{App, Refusal, body};

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new().route("/v1/plan", post(plan))
}

async fn plan(State(app): State<Arc<App>>, request: Request) -> Result<Response, Refusal> {
    let request = plan::parse_request(&body::read(request, &app.settings).await?)?;
    let served = app.served()?;
    let mut job = Job::start(served, request);
    loop {
        if let Update::Done(reply) = job.next().await? {
            return Ok(([(TIER_HEADER, served.tier.clone())], Json(plan::reply_body(&reply))).into_response());
        }
    }
}
