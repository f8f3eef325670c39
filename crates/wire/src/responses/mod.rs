//! OpenAI's Responses, as a server speaks it.

mod reply;
mod request;
mod store;

pub use reply::ResponseEncoder;
pub use request::parse_request;
pub use store::Store;
