//! Reading a body, within a cap, a deadline, and the memory that all requests share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::{Body, HttpBody};
use futures_util::StreamExt;
use groundfloor_wire::{Failure, json};

use super::App;

/// What the requests in flight may take in all. The largest body that is allowed fits in what large ones may take.
const MOST_BYTES: usize = 512 << 20;
const MOST_BYTES_WITH_LARGE: usize = 384 << 20;
const LARGE_REQUEST: usize = 2 << 20;

/// A request this small is always let in, since the number of connections bounds what all such take.
const TINY_REQUEST: usize = 128 << 10;

/// A body is parsed, read into a turn and copied for a tier. It is taken to need this much memory.
pub(super) const MEMORY_A_BYTE: usize = 5;
const MEMORY_A_VALUE: usize = 200;

/// The memory that the requests in flight are estimated to take.
#[derive(Clone, Default)]
pub(super) struct Budget(Arc<AtomicUsize>);

/// One request's part of the budget, which is given back when this is dropped.
pub(super) struct Allowance {
    budget: Budget,
    bytes: usize,
}

impl Allowance {
    pub fn raise_to(&mut self, bytes: usize) -> Result<(), Failure> {
        // A request that is alone always fits, whatever cap on bodies is set.
        let bytes = bytes.min(MOST_BYTES_WITH_LARGE).max(self.bytes);
        let most = match bytes {
            ..TINY_REQUEST => usize::MAX,
            TINY_REQUEST..LARGE_REQUEST => MOST_BYTES,
            _ => MOST_BYTES_WITH_LARGE,
        };
        let raised = |total: usize| Some(total - self.bytes + bytes).filter(|&total| total <= most);
        if bytes > self.bytes && self.budget.0.try_update(Ordering::Relaxed, Ordering::Relaxed, raised).is_err() {
            return Err(Failure::new(429, "queue_full", "too many large requests are in flight; try again shortly"));
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.budget.0.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

pub(super) async fn read(body: Body, app: &App) -> Result<(Vec<u8>, Allowance), Failure> {
    let patience = app.settings.read_timeout;
    let late = |_| Failure::new(408, "request_timeout", format!("the body did not arrive in {patience:?}"));
    tokio::time::timeout(patience, collect(body, app)).await.map_err(late)?
}

async fn collect(body: Body, app: &App) -> Result<(Vec<u8>, Allowance), Failure> {
    let most = app.settings.max_body_bytes;
    let too_large = || Failure::new(413, "request_too_large", format!("the body is over {most} bytes"));
    if body.size_hint().lower() > most as u64 {
        return Err(too_large());
    }
    let mut kept = Ok((Vec::new(), Allowance { budget: app.budget.clone(), bytes: 0 }));
    let (mut chunks, mut length, mut values) = (body.into_data_stream(), 0, 0);
    // A body that there is no room for is still read to its end, or its client might not see the refusal.
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| Failure::new(400, "unreadable_body", error.to_string()))?;
        length += chunk.len();
        if length > most {
            return Err(too_large());
        }
        values += chunk.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
        kept = kept.and_then(|(mut bytes, mut allowance)| {
            allowance.raise_to(length * MEMORY_A_BYTE + values.min(json::MAX_VALUES) * MEMORY_A_VALUE)?;
            bytes.extend_from_slice(&chunk);
            Ok((bytes, allowance))
        });
    }
    kept
}
