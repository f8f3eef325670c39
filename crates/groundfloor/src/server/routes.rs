//! The routes of the APIs. Each is a thin translation to and from one turn.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use groundfloor_ladder::{AUTO, Ladder, Route};
use groundfloor_models::RETRIEVER;
use groundfloor_wire::{Failure, chat, embeddings, messages, plan, responses};
use serde_json::{Value, json};

use super::deliver::Posted;
use super::refusal::ANTHROPIC_HEADER;
use super::{App, Refusal, job};

pub(super) fn all() -> Router<Arc<App>> {
    Router::new()
        .route("/v1/chat/completions", post(chat_completions))
        .route("/v1/responses", post(response))
        .route("/v1/messages", post(message))
        .route("/v1/messages/count_tokens", post(count_tokens))
        .route("/v1/plan", post(plan))
        .route("/v1/embeddings", post(embed))
        .route("/v1/models", get(models))
        .route("/v1/models/{*id}", get(model))
}

async fn chat_completions(mut posted: Posted) -> Result<Response, Refusal> {
    let request = posted.parse(chat::parse_request).await?;
    let include_usage = request.include_usage;
    posted.deliver(request, |model| chat::Completion::new(model, include_usage)).await
}

async fn response(mut posted: Posted) -> Result<Response, Refusal> {
    let (store, local_only) = (posted.app.responses.clone(), posted.local_only);
    let (request, encoder) = posted.parse(move |body| responses::parse_request(body, &store, local_only)).await?;
    posted.deliver(request, |model| encoder.of_model(model)).await
}

async fn message(mut posted: Posted) -> Result<Response, Refusal> {
    let request = posted.parse(messages::parse_request).await?;
    posted.deliver(request, messages::MessageEncoder::new).await
}

async fn plan(mut posted: Posted) -> Result<Response, Refusal> {
    let request = posted.parse(plan::parse_request).await?;
    posted.deliver(request, |_| plan::PlanEncoder).await
}

/// Counted here, even for a remote tier: nothing is sent away to be counted.
async fn count_tokens(mut posted: Posted) -> Result<Json<Value>, Refusal> {
    let request = posted.parse(messages::parse_request).await?;
    let count = job::run(&posted.app, move |served, _| {
        served.ladder.tiers_for(&request.model)[0].responder.count(&request.turn)
    });
    Ok(Json(json!({"input_tokens": count.await?})))
}

async fn embed(mut posted: Posted) -> Result<Json<Value>, Refusal> {
    let (app, body) = (posted.app.clone(), posted.take_body());
    let lacking = || Failure::new(404, "no_embedding_model", "no embedding model is loaded, as no tier is grounded");
    let retriever = app.served()?.retriever.clone().ok_or_else(lacking)?;
    Ok(Json(job::run(&app, move |_, cancel| embeddings::respond(&body, &*retriever, RETRIEVER, cancel)).await?))
}

async fn models(State(app): State<Arc<App>>, headers: HeaderMap) -> Result<Json<Value>, Refusal> {
    let ladder = &app.served()?.ladder;
    let pinned = ladder.tiers().iter().map(|tier| tier.name.as_str()).filter(|_| ladder.tiers().len() > 1);
    let aliases = ladder.aliases.iter().map(String::as_str);
    let ids: Vec<&str> = [ladder.tiers()[0].model.as_str(), AUTO].into_iter().chain(pinned).chain(aliases).collect();
    let data: Vec<Value> = ids.iter().map(|id| describe(id, ladder, &headers)).collect();
    Ok(Json(json!({"object": "list", "data": data, "has_more": false, "first_id": ids.first(), "last_id": ids.last()})))
}

/// A name that means nothing here is described as the floor's model.
async fn model(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Value>, Refusal> {
    let ladder = &app.served()?.ladder;
    Ok(Json(describe(if ladder.knows(&id) { &id } else { &ladder.tiers()[0].model }, ladder, &headers)))
}

fn describe(id: &str, ladder: &Ladder, headers: &HeaderMap) -> Value {
    let route = Route { model: id.into(), ..Route::default() };
    let window = ladder
        .tiers_for(id)
        .iter()
        .filter(|tier| ladder.allows(&route, tier))
        .map(|tier| tier.window)
        .collect::<Option<Vec<_>>>()
        .and_then(|all| all.into_iter().max());
    if headers.contains_key(ANTHROPIC_HEADER) { messages::model_body(id, window) } else { chat::model_body(id, window) }
}
