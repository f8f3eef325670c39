//! The HTTP server.
//!
//! It listens before it has a model, so that a busy port fails at once and `/health` can say "not yet".
//! Nothing that a request or a reply holds is ever logged: only fixed words, counts and times.

mod body;
mod connections;
mod deliver;
mod guard;
mod job;
mod metrics;
mod record;
mod refusal;
mod routes;
mod settings;
mod status;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use axum::extract::State;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use axum::{Json, Router};
use groundfloor_core::{Embedder, Responder};
use groundfloor_ladder::Ladder;
use groundfloor_wire::{Failure, responses};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};

use metrics::Metrics;
use record::Recorder;
use refusal::Refusal;
pub use settings::{BadOrigin, Origin, Settings};

const LOADING: &str = "model_loading";
const BROKEN: &str = "model_broken";

/// Each request in progress holds a thread, of which the runtime has 512.
const MOST_IN_FLIGHT: usize = 500;

/// What answers the server's requests.
pub struct Served {
    pub ladder: Ladder,
    /// For `/v1/embeddings`.
    pub retriever: Option<Arc<dyn Embedder>>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("refusing to listen on {0} without an API key, since other machines could reach it")]
    Exposed(SocketAddr),
    #[error("cannot listen on {address}")]
    Listen { address: SocketAddr, source: io::Error },
    #[error("cannot record in {}", folder.display())]
    Record { folder: PathBuf, source: io::Error },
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
        let recorder = |folder: &PathBuf| {
            Recorder::open(folder).map_err(|source| StartError::Record { folder: folder.clone(), source })
        };
        let app = Arc::new(App {
            served: OnceLock::new(),
            in_flight: Arc::new(Semaphore::new(MOST_IN_FLIGHT)),
            budget: body::Budget::default(),
            responses: Arc::new(responses::Store::new(settings.max_stored_bytes)),
            metrics: Metrics::new(),
            recorder: settings.record.as_ref().map(recorder).transpose()?,
            settings,
        });
        let (stop, signal) = watch::channel(());
        tokio::spawn(connections::accept(listener, router(app.clone()), app.settings.read_timeout, signal));
        Ok(Self { address, app, stop })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Makes the server ready. Only the first call counts.
    pub fn offer(&self, served: Served) {
        self.app.served.get_or_init(|| Arc::new(served));
    }

    /// Takes no more requests, and waits for those that it has.
    pub async fn stop(self) {
        self.stop.send_replace(());
        self.stop.closed().await;
    }
}

struct App {
    settings: Settings,
    served: OnceLock<Arc<Served>>,
    in_flight: Arc<Semaphore>,
    budget: body::Budget,
    responses: Arc<responses::Store>,
    metrics: Metrics,
    recorder: Option<Recorder>,
}

impl App {
    fn served(&self) -> Result<&Arc<Served>, Failure> {
        self.served.get().ok_or_else(|| Failure::new(503, LOADING, "the model is still loading"))
    }
}

/// A layer covers what was added before it, so a request meets these from the bottom up.
fn router(app: Arc<App>) -> Router {
    routes::all()
        .merge(status::routes())
        .route_layer(from_fn_with_state(app.clone(), guard::require_key))
        .route("/health", get(health))
        .fallback(refusal::unknown_route)
        .method_not_allowed_fallback(refusal::unknown_method)
        .layer(guard::cors(&app.settings))
        .layer(from_fn_with_state(app.clone(), guard::refuse_strangers))
        .layer(from_fn_with_state(app.clone(), refusal::write))
        .with_state(app)
}

async fn health(State(app): State<Arc<App>>) -> Result<Json<Value>, Refusal> {
    match app.served()?.ladder.fault() {
        Some(fault) => Err(Failure::new(503, BROKEN, fault).into()),
        None => Ok(Json(json!({"status": "ok"}))),
    }
}
