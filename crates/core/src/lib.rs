//! The turn, the backend contract and the grounded pipeline. Nothing here does I/O.

mod cancel;
mod error;
mod reply;
mod turn;

pub use cancel::Cancel;
pub use error::Error;
pub use reply::{Decision, Finish, Reply, Report, Responder, Strategy, Timings, Usage, Work};
pub use turn::{Call, Format, Message, Sampling, Tool, ToolChoice, Turn};
