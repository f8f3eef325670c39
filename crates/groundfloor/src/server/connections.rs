//! Accepting connections, and dropping those that stall or that stand in the way of others.
//!
//! `axum::serve` has no deadline for headers, so one half-sent request would keep it from ever stopping.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};
use tokio_io_timeout::TimeoutWriter;

/// Twice the requests that may be in flight.
const MOST_CONNECTIONS: usize = 1024;

/// Descriptors for models, caches and the ledger.
const RESERVED_DESCRIPTORS: usize = 64;

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(20);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// Fires when the server stops or is dropped. The server has stopped once no copy of it is left.
pub(super) type StopSignal = watch::Receiver<()>;

/// The connections that wait for their client rather than for a reply.
#[derive(Default)]
struct Idle {
    /// What closes each, the one that has waited longest first.
    by_age: BTreeMap<u64, Arc<Notify>>,
    tickets: u64,
}

/// One open connection. Every request that comes on it carries this.
pub(super) struct Connection {
    idle: Arc<Mutex<Idle>>,
    ticket: Mutex<u64>,
    close: Arc<Notify>,
}

/// Keeps a connection from being closed to make room, for as long as it lives.
pub(super) struct Working(Arc<Connection>);

impl Connection {
    pub fn work(self: &Arc<Self>) -> Working {
        self.leave_idle();
        Working(self.clone())
    }

    fn become_idle(&self) {
        self.leave_idle();
        let mut idle = lock(&self.idle);
        idle.tickets += 1;
        let ticket = idle.tickets;
        idle.by_age.insert(ticket, self.close.clone());
        *lock(&self.ticket) = ticket;
    }

    fn leave_idle(&self) {
        lock(&self.idle).by_age.remove(&lock(&self.ticket));
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.leave_idle();
    }
}

impl Drop for Working {
    fn drop(&mut self) {
        self.0.become_idle();
    }
}

pub(super) async fn accept(listener: TcpListener, router: Router, patience: Duration, mut stop: StopSignal) {
    let (idle, most) = (Arc::<Mutex<Idle>>::default(), most_connections());
    let mut warned_at: Option<Instant> = None;
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = stop.changed() => return,
        };
        // Each open connection holds a copy of `idle`. An error mostly means that no descriptor is left.
        if accepted.is_err() || Arc::strong_count(&idle) > most {
            if warned_at.is_none_or(|warned_at| warned_at.elapsed() > WARNING_INTERVAL) {
                tracing::warn!("too many connections are open, so the one idle longest is closed for each new one");
                warned_at = Some(Instant::now());
            }
            let oldest = lock(&idle).by_age.pop_first();
            oldest.inspect(|(_, close)| close.notify_one());
            tokio::task::yield_now().await;
        }
        let Ok((socket, _)) = accepted else {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        let connection = Arc::new(Connection { idle: idle.clone(), ticket: Mutex::new(0), close: Arc::default() });
        connection.become_idle();
        let (router, stop) = (router.clone(), stop.clone());
        tokio::spawn(async move {
            tokio::select! {
                () = serve(socket, &connection, router, patience, stop) => {}
                () = connection.close.notified() => {}
            }
        });
    }
}

/// Each connection may need a second descriptor, to reach a remote tier.
fn most_connections() -> usize {
    let descriptors = sysinfo::System::open_files_limit().unwrap_or(usize::MAX);
    (descriptors.saturating_sub(RESERVED_DESCRIPTORS) / 2).clamp(8, MOST_CONNECTIONS)
}

/// A connection's errors are its client's business: it left, was too slow, or did not speak HTTP.
async fn serve(
    socket: TcpStream,
    connection: &Arc<Connection>,
    router: Router,
    patience: Duration,
    mut stop: StopSignal,
) {
    // A token is a tiny write, which Nagle's algorithm would hold back.
    _ = socket.set_nodelay(true);
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(patience));
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
        connection.become_idle();
        request.extensions_mut().insert(connection.clone());
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(patience);
    let mut serving = pin!(http.serve_connection(TokioIo::new(Box::pin(socket)), service));
    tokio::select! {
        _ = serving.as_mut() => return,
        _ = stop.changed() => serving.as_mut().graceful_shutdown(),
    }
    _ = serving.await;
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
