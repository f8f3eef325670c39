//! The HTTP server.
//!
//! It listens before it has a model, so that a busy port fails at once and `/health` can say "not yet".
//! Nothing that a request or a reply holds is ever logged: only fixed words, counts and times.

mod body;
mod connections;
mod deliver;
mod guard;
mod job;
mod openai;
mod plan;
mod refusal;
mod settings;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use axum::extract::State;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use axum::{Json, Router};
use groundfloor_core::Responder;
use groundfloor_wire::Failure;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;

use refusal::Refusal;
pub use settings::{BadOrigin, Origin, Settings};

/// What answers the server's requests.
pub struct Served {
    pub responder: Arc<dyn Responder>,
    pub model: String,
    pub window: usize,
    /// The tier that a reply names until its own report is known.
    pub tier: String,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("refusing to listen on {0} without an API key, since other machines could reach it")]
    Exposed(SocketAddr),
    #[error("cannot listen on {address}")]
    Listen { address: SocketAddr, source: io::Error },
}

/// A listening server. Dropping it stops it as [`Server::stop`] does, without waiting.
pub struct Server {
    address: SocketAddr,
    app: Arc<App>,
    stop: watch::Sender<()>,
}

impl Server {
    /// Starts listening, and answers 503 until [`Server::offer`] is called.
    pub async fn start(settings: Settings) -> Result<Self, StartError> {
        let wanted = settings.address;
        if !settings.is_local() && settings.key().is_none() {
            return Err(StartError::Exposed(wanted));
        }
        let cannot_listen = |source| StartError::Listen { address: wanted, source };
        let listener = TcpListener::bind(wanted).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let app = Arc::new(App { settings, served: OnceLock::new() });
        let (stop, signal) = watch::channel(());
        tokio::spawn(connections::accept(listener, router(app.clone()), app.settings.read_timeout, signal));
        Ok(Self { address, app, stop })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Makes the server ready. Only the first call counts.
    pub fn offer(&self, served: Served) {
        self.app.served.get_or_init(|| served);
    }

    /// Takes no more requests, and waits for those that it has.
    pub async fn stop(self) {
        self.stop.send_replace(());
        self.stop.closed().await;
    }
}

struct App {
    settings: Settings,
    served: OnceLock<Served>,
}

impl App {
    fn served(&self) -> Result<&Served, Failure> {
        self.served.get().ok_or_else(|| Failure::new(503, "model_loading", "the model is still loading"))
    }
}

/// A layer covers what was added before it, so a request meets these from the bottom up.
fn router(app: Arc<App>) -> Router {
    openai::routes()
        .merge(plan::routes())
        .route_layer(from_fn_with_state(app.clone(), guard::require_key))
        .route("/health", get(health))
        .fallback(refusal::unknown_route)
        .method_not_allowed_fallback(refusal::unknown_method)
        .layer(body::limit(&app.settings))
        .layer(guard::cors(&app.settings))
        .layer(from_fn_with_state(app.clone(), guard::refuse_strangers))
        .with_state(app)
}

async fn health(State(app): State<Arc<App>>) -> Result<Json<Value>, Refusal> {
    app.served()?;
    Ok(Json(json!({"status": "ok"})))
}
