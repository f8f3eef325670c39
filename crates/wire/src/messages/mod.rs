//! Anthropic's Messages, as a server speaks it and as a client does.

mod reply;
mod request;
mod stream;
mod upstream;

pub use reply::{MessageEncoder, error_body, model_body};
pub use request::parse_request;
pub use stream::Events;
pub use upstream::{BETA_HEADER, VERSION, upstream_body};
