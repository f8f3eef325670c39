//! The framework's errors as ours.

use foundation_models::ffi::status;
use groundfloor_core::Error;

/// A build with Xcode 27 gets every error as an unknown one, with only these words to tell them apart.
const SIGNS: [(&str, i32); 6] = [
    ("context size", status::CONTEXT_WINDOW_EXCEEDED),
    ("maximum allowed context", status::CONTEXT_WINDOW_EXCEEDED),
    ("guardrail", status::GUARDRAIL_VIOLATION),
    ("unsupported generation guide", status::UNSUPPORTED_GUIDE),
    ("failed to parse generated content", status::DECODING_FAILURE),
    ("sensitivecontentanalysisml", status::ASSETS_UNAVAILABLE),
];

pub fn classify(code: i32, message: &str, window: usize) -> Error {
    let sign = SIGNS.iter().find(|(sign, _)| code == status::UNKNOWN && message.to_lowercase().contains(sign));
    match sign.map_or(code, |&(_, code)| code) {
        status::CONTEXT_WINDOW_EXCEEDED => Error::Overflow { needed: window + 1, window },
        status::GUARDRAIL_VIOLATION => Error::Filtered(message.into()),
        // Its explanation would take another request.
        status::REFUSAL => Error::Declined(String::new()),
        status::RATE_LIMITED => Error::Busy,
        status::MODEL_UNAVAILABLE | status::ASSETS_UNAVAILABLE => {
            Error::Unavailable(format!("Apple's model is unavailable: {message}"))
        }
        status::UNSUPPORTED_LANGUAGE => Error::Filtered(format!("the language is not supported: {message}")),
        status::UNSUPPORTED_GUIDE | status::INVALID_ARGUMENT => {
            Error::invalid("", format!("Apple's model refuses the request: {message}"))
        }
        status::CANCELLED => Error::Unavailable("the system cancelled the generation".into()),
        _ => Error::Backend(format!("Apple's model failed ({code}): {message}")),
    }
}
