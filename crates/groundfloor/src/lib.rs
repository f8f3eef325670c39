//! Grounded tool calls from a small on-device model.
//!
//! [`Config::open`] gives a [`Ladder`]: the floor, and any tiers that the configuration puts above it. It takes turns
//! in this process, with no server. [`typed`] makes tools and answers of Rust types, and [`server`] serves a ladder.
//!
//! ```no_run
//! use groundfloor::{Cancel, Config, Message, Responder, Turn, typed};
//!
//! /// Switches the lights of one room.
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct SetLights {
//!     room: String,
//!     on: bool,
//! }
//!
//! let ladder = Config::default().open(&mut |_progress| {})?;
//! let request = Message::User("Turn off the kitchen lights".into());
//! let turn = Turn::new(vec![request], vec![typed::tool::<SetLights>("set_lights")]);
//! let reply = ladder.respond(&turn, &Cancel::default(), &mut |text| print!("{text}"))?;
//! for call in &reply.calls {
//!     let SetLights { room, on } = typed::arguments(call)?;
//!     println!("{room}: {on}");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calibration;
mod config;
pub mod files;
mod open;
mod resident;
pub mod server;
mod sharing;
mod stack;
pub mod typed;

pub use calibration::{CalibrationFile, Identity};
pub use config::{Config, TierApi, TierConfig, parse_host};
pub use groundfloor_core::{
    CacheWrites, Call, Cancel, Climb, Confirm, Decision, Effect, Embedder, Error, Explanation, Finish, Floor,
    FloorOptions, Format, Intent, Message, Reason, Reply, Report, Responder, Sampling, Screen, Status, Strategy,
    Timings, Tool, ToolChoice, Turn, Usage, Work,
};
pub use groundfloor_ladder::{AUTO, Ladder, Ledger, Prices, Route, Stuck, Tier, ToolRules};
pub use groundfloor_llama::EngineOptions;
pub use groundfloor_models::{DEFAULT_MODEL, Progress};
pub use groundfloor_wire as wire;
pub use open::{APPLE, FASTER_BUILD, OpenError, Options, Parts, Profile};
pub use sharing::Lending;
pub use stack::{Sharing, Stack, ledger};
