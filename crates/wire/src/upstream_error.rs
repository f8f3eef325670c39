//! Other servers' errors.

use groundfloor_core::Error;
use serde_json::Value;

use crate::failure::{FILTERED, NO_VALID_OUTPUT, OVERFLOW};
use crate::json;

/// How groundfloor and OpenAI, llama-server, vLLM and Anthropic say that a prompt is too long.
const OVERFLOW_SIGNS: [&str; 5] = [
    OVERFLOW,
    "exceed_context_size_error",
    "exceeds the available context size",
    "maximum context length",
    "prompt is too long",
];

/// How much is quoted of a body that is not an API error, such as a proxy's page.
const QUOTED_CHARS: usize = 300;

pub(crate) fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::Backend(format!("the server's reply cannot be read: {cause}"))
}

pub(crate) fn broken_off() -> Error {
    Error::Unavailable("the server's stream ended before its reply did".into())
}

/// Reads another server's error. An overflow whose counts are not given has zero for both.
pub fn parse_error(status: u16, body: &[u8]) -> Error {
    let value = json::parse(body).unwrap_or_default();
    let error = value.get("error").unwrap_or(&value);
    let message = match error.as_str().or(error["message"].as_str()) {
        Some(message) => message.to_owned(),
        None => String::from_utf8_lossy(body).trim().chars().take(QUOTED_CHARS).collect(),
    };
    let code = error["code"].as_str().or(error["details"]["error_code"].as_str()).unwrap_or_default();
    let labels = [code, error["type"].as_str().unwrap_or_default(), &message];
    if labels.iter().any(|label| OVERFLOW_SIGNS.iter().any(|sign| label.contains(sign))) {
        return overflow(error, &message);
    }
    match status {
        422 if code == NO_VALID_OUTPUT => {
            let lead_in = Error::NoValidOutput(String::new()).to_string();
            Error::NoValidOutput(message.trim_start_matches(&lead_in).into())
        }
        400 if code == FILTERED => Error::Filtered(message),
        400 | 413 | 422 => Error::invalid(error["param"].as_str().unwrap_or_default(), message),
        // Waiting does not cure an empty account.
        429 if !["insufficient_quota", "enforced_spend_limit_reached"].contains(&code) => Error::Busy,
        529 => Error::Busy,
        // An error in mid-stream.
        200 if ["overloaded_error", "rate_limit_error"].contains(&labels[1]) => Error::Busy,
        200 => Error::Unavailable(format!("the server failed: {message}")),
        408 | 409 | 500.. => Error::Unavailable(format!("the server answered {status}: {message}")),
        _ => Error::Backend(format!("the server answered {status}: {message}")),
    }
}

fn overflow(error: &Value, message: &str) -> Error {
    let stated = |key: &str| error[key].as_u64().map(|count| count as usize);
    // Every wording gives the two counts first, in one order or the other.
    let mut numbers = message.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse::<usize>().ok());
    let counts = stated("n_prompt_tokens").zip(stated("n_ctx")).or_else(|| numbers.next().zip(numbers.next()));
    let (a, b) = counts.unwrap_or_default();
    Error::Overflow { needed: a.max(b), window: a.min(b) }
}
