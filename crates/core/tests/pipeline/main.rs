//! The pipeline's logic, on a scripted backend and with no calibration.

// Clippy allows these in `#[test]` functions, but not in the helpers that they share.
#![allow(clippy::unwrap_used)]

mod arguments;
mod confirming;
mod deciding;
mod fitting;
mod indexing;
mod looping;
mod opaque;
mod planning;
mod script;
