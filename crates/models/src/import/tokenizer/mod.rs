//! Describes a `tokenizer.json` to llama.cpp.
//!
//! llama.cpp cannot be given a tokenizer's rules, only the name of a set that it has built in. So a tokenizer is
//! imported when its rules are exactly one of those sets, and refused otherwise.

mod bpe;
mod chat;
mod definition;
mod wordpiece;

pub use bpe::describe as describe_bpe;
pub use wordpiece::describe as describe_wordpiece;

pub const DEFINITION: &str = "tokenizer.json";
pub const SETTINGS: &str = "tokenizer_config.json";
pub const CHAT_TEMPLATE: &str = "chat_template.jinja";
pub const GENERATION_CONFIG: &str = "generation_config.json";
