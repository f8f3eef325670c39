use groundfloor_core::Reply;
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

/// One server-sent event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub data: String,
}

impl Event {
    pub(crate) fn new(data: impl ToString) -> Self {
        Self { data: data.to_string() }
    }
}
