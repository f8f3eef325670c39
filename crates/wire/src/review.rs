//! What becomes of each top-level field. None that could change the answer is dropped without a word.

use groundfloor_core::Error;
use serde_json::{Value, json};

use crate::field::Field;

/// Bounds the note about unknown fields, which repeats their names.
const MAX_NAMED: usize = 16;

enum Treatment {
    /// Honoured, or without effect on the answer.
    Accept,
    /// Refused, unless it has the value that asks for nothing.
    Refuse { neutral: Value, advice: &'static str },
    /// A hint or a stranger. Clients send these unasked, so a refusal would lock them out.
    Note,
}

fn treatment(key: &str) -> Treatment {
    let refuse = |neutral, advice| Treatment::Refuse { neutral, advice };
    match key {
        "model" | "tools" | "tool_choice" | "stream" | "stream_options" => Treatment::Accept,
        "temperature" | "top_p" | "top_k" | "seed" | "frequency_penalty" | "presence_penalty" | "logit_bias" => {
            Treatment::Accept
        }
        "user"
        | "metadata"
        | "store"
        | "service_tier"
        | "safety_identifier"
        | "prediction"
        | "prompt_cache_key"
        | "prompt_cache_retention" => Treatment::Accept,
        "n" | "best_of" => refuse(json!(1), "send one request for each choice"),
        "logprobs" => refuse(json!(false), "replies carry no token probabilities"),
        "top_logprobs" => refuse(json!(0), "replies carry no token probabilities"),
        "functions" => refuse(json!([]), "use `tools`"),
        "function_call" => refuse(Value::Null, "use `tool_choice`"),
        "modalities" => refuse(json!(["text"]), "the model writes only text"),
        "audio" => refuse(Value::Null, "the model writes only text"),
        "web_search_options" => refuse(Value::Null, "offer a search function in `tools`"),
        "min_p" => refuse(json!(0), "use `top_p` or `top_k`"),
        "typical_p" => refuse(json!(1), "use `top_p` or `top_k`"),
        "repeat_penalty" | "repetition_penalty" => refuse(json!(1), "use `frequency_penalty` or `presence_penalty`"),
        "grammar" | "json_schema" | "structured_outputs" | "guided_json" | "guided_regex" | "guided_choice"
        | "guided_grammar" => refuse(Value::Null, "use `response_format`"),
        "background" => refuse(json!(false), "wait for the reply, or stream it"),
        "conversation" | "prompt" => refuse(Value::Null, "send the messages themselves"),
        "truncation" => refuse(json!("disabled"), "a conversation is never cut; shorten it"),
        "mcp_servers" => refuse(json!([]), "offer their tools in `tools`"),
        _ => Treatment::Note,
    }
}

/// Refuses what cannot be honoured, and returns notes on what has no effect. `honoured` are one API's own fields.
pub(crate) fn review(body: &Field, honoured: &[&str]) -> Result<Vec<String>, Error> {
    let mut unused = Vec::new();
    for (key, value) in body
        .value
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| !value.is_null() && !honoured.contains(&key.as_str()))
    {
        match treatment(key) {
            Treatment::Refuse { neutral, advice } if !same(value, &neutral) => {
                return Err(body.get(key).invalid(format!("is not supported; {advice}")));
            }
            Treatment::Note if *value != json!([]) => unused.push(key.as_str()),
            _ => {}
        }
    }
    let mut messages = body.value["messages"].as_array().into_iter().flatten();
    if messages.any(|message| message["role"] != "tool" && message["name"].is_string()) {
        unused.push("messages[].name");
    }
    if unused.len() > MAX_NAMED {
        unused.truncate(MAX_NAMED);
        unused.push("and more");
    }
    Ok(Vec::from_iter((!unused.is_empty()).then(|| format!("request fields without effect: {}", unused.join(", ")))))
}

/// Equality under which `1` and `1.0` are the same.
fn same(a: &Value, b: &Value) -> bool {
    a == b || (a.is_number() && a.as_f64() == b.as_f64())
}
