//! The embedded backend: llama.cpp under our own decode loop.

mod chat;
mod cpu;
mod decode;
mod disk;
mod draft;
mod embed;
mod engine;
mod grammar;
#[cfg(own_kernels)]
mod kernel;
mod load;
mod memory;
mod reader;
mod sample;
mod scheduler;
mod slots;
#[cfg(test)]
mod tests;
mod vocab;

pub use cpu::Kernels;
pub use disk::DiskOptions;
pub use embed::SentenceModel;
pub use engine::{Engine, EngineOptions};
pub use load::LoadError;

use groundfloor_core::Error;

fn engine_error(cause: impl std::fmt::Display) -> Error {
    Error::Backend(format!("the engine failed: {cause}"))
}
