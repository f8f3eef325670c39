//! The crate as its users see it. One binary, because llama.cpp is slow to link and starts only once.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests are tests too")]

mod downloads;
mod engine;
mod folders;
mod fuzzing;
mod logits;
mod mock_hub;
mod refusals;
mod tiny;
mod tokenization;

use std::fmt::Debug;

use groundfloor_models::Error;

#[track_caller]
fn assert_fails<T: Debug>(outcome: Result<T, Error>, words: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(words), "expected `{words}` in: {message}");
}
