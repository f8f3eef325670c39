//! The routes of OpenAI's API.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use groundfloor_wire::chat;
use serde_json::Value;

use super::deliver::deliver;
use super::{App, Refusal, body};

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/v1/chat/completions", post(chat_completions))
        .route("/v1/models", get(models))
        .route("/v1/models/{*id}", get(model))
}

async fn chat_completions(State(app): State<Arc<App>>, request: Request) -> Result<Response, Refusal> {
    let request = chat::parse_request(&body::read(request, &app.settings).await?)?;
    let served = app.served()?;
    let encoder = chat::Completion::new(&served.model, request.include_usage);
    Ok(deliver(served, request, encoder).await?)
}

async fn models(State(app): State<Arc<App>>) -> Result<Json<Value>, Refusal> {
    let served = app.served()?;
    Ok(Json(chat::models_body(&[&served.model, "auto"], served.window)))
}

/// Every name means the model that is served.
async fn model(State(app): State<Arc<App>>) -> Result<Json<Value>, Refusal> {
    let served = app.served()?;
    Ok(Json(chat::model_body(&served.model, served.window)))
}
