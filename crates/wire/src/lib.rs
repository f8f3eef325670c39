//! API wire formats, to and from turns and replies. Nothing here does I/O.
//!
//! Each API is one module that parses a body into a [`Request`] and has an [`Encoder`] for the reply, so the server
//! is written once. Bodies are walked as JSON values rather than deserialized into structs: most fields have several
//! forms, and untagged enums cannot say which field was wrong.

pub mod chat;
mod encoder;
mod failure;
mod field;
pub mod json;
pub mod plan;
pub mod tools;

pub use encoder::{Encoder, Event};
pub use failure::Failure;

/// A turn, with the client's wishes for how the reply is delivered.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub turn: groundfloor_core::Turn,
    /// The model that the client named. Empty when it named none.
    pub model: String,
    pub stream: bool,
    pub include_usage: bool,
    /// What was accepted but has no effect here, for the reply's report.
    pub notes: Vec<String>,
}
