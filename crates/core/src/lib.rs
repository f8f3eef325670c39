//! The turn, the backend contract and the grounded pipeline. Nothing here does I/O, but for reading the clock.

mod answer;
mod backend;
mod baseline;
mod calendar;
mod calibration;
mod cancel;
mod catalog;
mod error;
mod explain;
mod floor;
pub mod json;
mod meter;
mod model;
mod observer;
mod opaque;
mod phrases;
mod pipeline;
mod planner;
mod queue;
mod reply;
mod request;
mod schema;
mod stop;
pub mod text;
mod tool;
mod turn;
mod verify;
mod words;

pub use backend::{Backend, Choice, Cost, Embedder, Generated, Generation, Next, Output, Prompt, Scored};
pub use calibration::{Calibration, Evidence, Example, Fitted, Head, Question, fit};
pub use cancel::Cancel;
pub use error::Error;
pub use explain::{ExplainedDraft, ExplainedValue, Explanation, Fate};
pub use floor::{Floor, FloorOptions};
pub use meter::Meter;
pub use observer::Observer;
pub use opaque::{FRAMING_TOKENS, Opaque, Task, Writer};
pub use pipeline::{Argument, Draft, Observation, Seen, Verdict, recipe};
pub use planner::{Intent, Screen, action_payload, plan_schema};
pub use reply::{
    CacheWrites, Climb, Decision, Finish, Reason, Reply, Report, Responder, Strategy, Timings, Usage, Work,
};
pub use schema::{count_schemas, required_keys, schema_at};
pub use stop::StopFilter;
pub use tool::{Confirm, Effect, Tool};
pub use turn::{Api, Asked, Attachment, Call, Format, Message, Original, Sampling, Status, ToolChoice, Turn};
pub use words::{estimate_tokens, spoken};
