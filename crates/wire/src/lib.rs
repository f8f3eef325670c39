//! API wire formats, to and from turns and replies. Nothing here does I/O.
//!
//! Each API is one module that parses a body into a [`Request`] and has an [`Encoder`] for the reply, so the server
//! is written once. Bodies are walked as JSON values rather than deserialized into structs: most fields have several
//! forms, and untagged enums cannot say which field was wrong.

mod aliases;
pub mod chat;
mod conversation;
pub mod embeddings;
mod encoder;
mod failure;
mod field;
pub mod json;
pub mod messages;
mod options;
pub mod plan;
pub mod responses;
mod review;
mod sampling;
pub mod tools;
mod upstream_error;

pub use aliases::restore_calls;
pub use encoder::{Decoder, Encoder, Event};
pub use failure::Failure;
use groundfloor_core::{Error, Turn};

/// A turn, with the client's wishes for how the reply is delivered.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub turn: Turn,
    /// The model that the client named. Empty when it named none.
    pub model: String,
    /// The turn must stay on this machine, because it continues one that had to.
    pub local_only: bool,
    pub stream: bool,
    pub include_usage: bool,
    /// What was accepted but has no effect here, for the reply's report.
    pub notes: Vec<String>,
}

impl Request {
    fn read(mut turn: Turn, body: &field::Field, notes: Vec<String>) -> Result<Self, Error> {
        let (model, stream) = (body.get("model").str_or("")?.into(), body.get("stream").bool_or(false)?);
        turn.asked.omits_temperature = !body.get("temperature").is_set();
        Ok(Self { turn, model, local_only: false, stream, include_usage: false, notes })
    }
}
