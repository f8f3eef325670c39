//! Grounded tool calls from a small on-device model.
//!
//! [`Options::open`] gives a [`Floor`], which takes turns in this process. [`server`] puts it behind the OpenAI API.
//!
//! ```no_run
//! use groundfloor::{Cancel, Message, Options, Responder, Turn, wire};
//!
//! let tools = wire::tools::parse_tools(&wire::json::parse(&std::fs::read("examples/tools.json")?)?)?;
//! let turn = Turn::new(vec![Message::User("Turn off the kitchen lights".into())], tools);
//!
//! let opened = Options::default().open(&mut |_progress| {})?;
//! let reply = opened.floor.respond(&turn, &Cancel::default(), &mut |text| print!("{text}"))?;
//! for call in reply.calls {
//!     println!("{} {}", call.name, call.arguments);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calibration;
mod open;
pub mod server;

pub use calibration::{CalibrationError, CalibrationFile, Identity};
pub use groundfloor_core::{
    Call, Cancel, Decision, Error, Finish, Floor, FloorOptions, Format, Intent, Message, Reply, Report, Responder,
    Sampling, Screen, Strategy, Timings, Tool, ToolChoice, Turn, Usage, Work,
};
pub use groundfloor_llama::EngineOptions;
pub use groundfloor_models::{DEFAULT_MODEL, Progress};
pub use groundfloor_wire as wire;
pub use open::{OpenError, Opened, Options, Parts};
