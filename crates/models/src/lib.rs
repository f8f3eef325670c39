//! Turns the name of a model into a GGUF file on this machine.
//!
//! A name is a preset, a hub repository, a GGUF file or a folder of safetensors. The [`Store`] downloads and imports
//! whatever is missing, and touches no network for what it already holds.
//!
//! ```no_run
//! use groundfloor_models::{DEFAULT_MODEL, Store};
//!
//! let model = Store::open()?.fetch(DEFAULT_MODEL, &mut |_progress| {})?;
//! println!("{}", model.path.display());
//! # Ok::<(), groundfloor_models::Error>(())
//! ```

mod entry;
mod error;
mod files;
mod gguf;
mod hub;
mod import;
mod presets;
mod progress;
mod pull;
mod spec;
mod store;

pub use error::Error;
pub use hub::Hub;
pub use import::{Precision, import};
pub use presets::{DEFAULT_MODEL, PRESETS, Preset, RETRIEVER, Source, TEST_MODEL};
pub use progress::{Progress, Stage};
pub use store::{Model, Store, Stored};
