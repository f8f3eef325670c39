//! Accepting connections.
//!
//! `axum::serve` has no deadline for headers, so one half-sent request would keep it from ever stopping.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// Fires when the server stops or is dropped. The server has stopped once no copy of it is left.
pub(super) type StopSignal = watch::Receiver<()>;

pub(super) async fn accept(mut listener: TcpListener, router: Router, read_timeout: Duration, mut stop: StopSignal) {
    loop {
        tokio::select! {
            // The trait's `accept` waits out errors, such as having no file descriptor to spare.
            (socket, _) = Listener::accept(&mut listener) => {
                tokio::spawn(serve(socket, router.clone(), read_timeout, stop.clone()));
            }
            _ = stop.changed() => return,
        }
    }
}

/// A connection's errors are its client's business: it left, was too slow, or did not speak HTTP.
async fn serve(socket: TcpStream, router: Router, read_timeout: Duration, mut stop: StopSignal) {
    // A token is a tiny write, which Nagle's algorithm would hold back.
    _ = socket.set_nodelay(true);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(read_timeout);
    let mut connection = pin!(http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router)));
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = stop.changed() => connection.as_mut().graceful_shutdown(),
    }
    _ = connection.await;
}
