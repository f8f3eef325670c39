//! Getting replies, and keeping them with their verdicts.

mod file;
mod meter;
mod recording;
mod row;
mod runner;

pub use file::{Run, RunFile, Settings};
pub use meter::Meter;
pub use recording::Recording;
pub use row::{Exchange, Fingerprint, Outcome, Place, Row};
pub use runner::Runner;
