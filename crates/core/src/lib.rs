//! The turn, the backend contract and the grounded pipeline. Nothing here does I/O.

mod backend;
mod baseline;
mod calibration;
mod cancel;
mod catalog;
mod error;
mod floor;
mod grounded;
pub mod json;
mod observer;
mod planner;
mod reply;
mod run;
mod schema;
mod stop;
mod turn;
mod words;

pub use backend::{Backend, Choice, Cost, Embedder, Generated, Generation, Next, Output, Prompt, Scored};
pub use calibration::{Calibration, Evidence, Example, Fitted, Head, Question, fit};
pub use cancel::Cancel;
pub use error::Error;
pub use floor::{Floor, FloorOptions};
pub use grounded::{Argument, Draft, Observation, Standing, Verdict};
pub use observer::Observer;
pub use planner::{Intent, PlanObservation, Screen, plan_schema};
pub use reply::{Decision, Finish, Reply, Report, Responder, Strategy, Timings, Usage, Work};
pub use stop::StopFilter;
pub use turn::{Call, Format, Message, Sampling, Tool, ToolChoice, Turn};
pub use words::spoken;
