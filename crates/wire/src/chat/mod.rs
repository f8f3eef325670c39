//! OpenAI's Chat Completions, as a server speaks it and as a client does.

mod completion;
mod messages;
mod request;
mod stream;
mod upstream;

pub use completion::{Completion, error_body, model_body};
pub use messages::{message_body, parse_messages};
pub use request::parse_request;
pub use stream::Chunks;
pub use upstream::{parse_reply, request_body, upstream_body};

pub use crate::upstream_error::parse_error;
