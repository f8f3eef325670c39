//! Counts what a turn uses of a paid server, where one turn can take many requests.

use crate::{Error, Usage};

/// Told of each request that a turn sends to a server: every retry, and every prompt of a grounded turn.
pub trait Meter: Send + Sync + std::fmt::Debug {
    /// Sets aside the most that the next request can use. An error means that it must not be sent.
    fn reserve(&self, most: Usage) -> Result<(), Error>;

    /// Books what a request used, or probably used if the server never said.
    fn charge(&self, used: Usage);
}
