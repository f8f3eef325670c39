//! OpenAI's Chat Completions, as a server speaks it and as a client does.

mod completion;
mod error;
mod fields;
mod messages;
mod request;
mod sampling;
mod upstream;

pub use completion::{Completion, model_body, models_body};
pub use error::{error_body, parse_error};
pub use messages::{message_body, parse_messages};
pub use request::parse_request;
pub use upstream::{parse_reply, request_body};
