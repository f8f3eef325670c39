//! The embedded backend: llama.cpp under our own decode loop.

mod cache;
mod chat;
mod decode;
mod draft;
mod embed;
mod engine;
mod grammar;
#[cfg(own_kernel)]
mod kernel;
mod load;
mod sample;
mod score;
mod sequence;
#[cfg(test)]
mod tests;
mod vocab;

pub use embed::SentenceModel;
pub use engine::{Engine, EngineOptions};
pub use load::LoadError;

use groundfloor_core::Error;

fn engine_error(cause: impl std::fmt::Display) -> Error {
    Error::Backend(format!("the engine failed: {cause}"))
}
