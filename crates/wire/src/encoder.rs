use std::time::UNIX_EPOCH;

use groundfloor_core::{Error, Reply, Usage};
use serde_json::Value;

use crate::Failure;

/// Writes one reply in one API's format, whole or as a stream.
///
/// A stream is any number of calls to `text`, then one to `finish` or `fail`.
pub trait Encoder: Send {
    fn whole(&self, reply: &Reply) -> Value;

    fn text(&mut self, piece: &str) -> Vec<Event>;

    /// Sends everything in `reply` but its text, which has been sent already.
    fn finish(&mut self, reply: &Reply) -> Vec<Event>;

    fn fail(&mut self, failure: &Failure) -> Vec<Event>;
}

/// Reads another server's reply.
pub trait Decoder: Send {
    /// Takes the data of one event, and gives the text that it adds. None means that the stream is over.
    fn event(&mut self, data: &str) -> Result<Option<String>, Error>;

    /// The reply, if the stream gave its stop reason.
    fn finish(&mut self) -> Result<Reply, Error>;

    /// What the stream has used so far, for one that breaks off. Its prompt has no tokens if the server has not said.
    fn usage(&self) -> Usage;

    /// Reads a reply that came whole.
    fn whole(&self, bytes: &[u8]) -> Result<Reply, Error>;
}

/// One server-sent event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub name: Option<String>,
    pub data: String,
}

impl Event {
    pub(crate) fn new(data: impl ToString) -> Self {
        Self { name: None, data: data.to_string() }
    }

    /// An event named after its `type`. Anthropic's SDK drops any that has no name.
    pub(crate) fn typed(data: Value) -> Self {
        Self { name: data["type"].as_str().map(String::from), data: data.to_string() }
    }
}

/// An id opens a stored conversation, so it comes from the system's randomness and cannot be guessed from others.
pub(crate) fn fresh_id(prefix: &str) -> String {
    let [high, low] = [(); 2].map(|()| getrandom::u64().expect("the system has a source of randomness"));
    format!("{prefix}{high:016x}{low:016x}")
}

pub(crate) fn now() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}

pub(crate) fn with_report(mut body: Value, reply: &Reply) -> Value {
    if let Some(report) = &reply.report {
        body["groundfloor"] = serde_json::json!(report);
    }
    body
}
