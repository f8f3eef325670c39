//! Another server's streamed reply, put together again.

use groundfloor_core::{Error, Reply, Usage, estimate_tokens};
use serde_json::{Value, json};

use super::upstream::reply_of;
use crate::{Decoder, json, upstream_error};

#[derive(Default)]
pub struct Chunks {
    text: String,
    thinking_tokens: usize,
    is_refusal: bool,
    /// Each call's `index`, id, name and arguments.
    calls: Vec<(Value, [String; 3])>,
    finish_reason: Value,
    /// The latest of the fields that come beside the choices.
    beside: serde_json::Map<String, Value>,
}

impl Decoder for Chunks {
    fn event(&mut self, data: &str) -> Result<Option<String>, Error> {
        if data.trim() == "[DONE]" {
            return Ok(None);
        }
        let chunk = json::parse(data.as_bytes()).map_err(upstream_error::unreadable)?;
        if !chunk["error"].is_null() {
            return Err(upstream_error::parse_error(200, data.as_bytes()));
        }
        let beside = ["usage", "timings", "groundfloor"].into_iter().filter(|key| chunk[key].is_object());
        self.beside.extend(beside.map(|key| (key.into(), chunk[key].clone())));
        let (choice, delta) = (&chunk["choices"][0], &chunk["choices"][0]["delta"]);
        if choice["finish_reason"].as_str().is_some_and(|reason| !reason.is_empty()) {
            self.finish_reason = choice["finish_reason"].clone();
        }
        delta["tool_calls"].as_array().into_iter().flatten().for_each(|part| self.add_to_call(part));
        let thinking = delta["reasoning_content"].as_str().or(delta["reasoning"].as_str());
        self.thinking_tokens += estimate_tokens(thinking.unwrap_or_default());
        let refusal = delta["refusal"].as_str().unwrap_or_default();
        self.is_refusal |= !refusal.is_empty();
        self.text += refusal;
        let piece = delta["content"].as_str().unwrap_or_default();
        self.text += piece;
        Ok(Some(piece.into()))
    }

    fn finish(&mut self) -> Result<Reply, Error> {
        if self.finish_reason.is_null() {
            return Err(upstream_error::broken_off());
        }
        let call = |(_, [id, name, arguments]): &(Value, [String; 3])| json!({"id": id, "function": {"name": name, "arguments": arguments}});
        let message = json!({if self.is_refusal { "refusal" } else { "content" }: self.text, "tool_calls": Value::from_iter(self.calls.iter().map(call))});
        let mut body = Value::Object(std::mem::take(&mut self.beside));
        body["choices"] = json!([{"message": message, "finish_reason": self.finish_reason}]);
        reply_of(&body)
    }

    fn usage(&self) -> Usage {
        let calls = self.calls.iter().flat_map(|(_, parts)| parts);
        let written: usize = calls.chain([&self.text]).map(|text| estimate_tokens(text)).sum();
        Usage { completion_tokens: written + self.thinking_tokens, ..Usage::default() }
    }

    fn whole(&self, bytes: &[u8]) -> Result<Reply, Error> {
        super::parse_reply(bytes)
    }
}

impl Chunks {
    /// Some servers leave out `index`, or give every call the same one. A new id, or a second name, begins a new call.
    fn add_to_call(&mut self, part: &Value) {
        let arguments = &part["function"]["arguments"];
        let [id, name] = [&part["id"], &part["function"]["name"]].map(|text| text.as_str().unwrap_or_default());
        let continues = |(index, [known_id, known_name, _]): &(Value, [String; 3])| {
            *index == part["index"]
                && if id.is_empty() { name.is_empty() || known_name.is_empty() } else { known_id == id }
        };
        let at = self.calls.iter().rposition(continues).unwrap_or_else(|| {
            self.calls.push((part["index"].clone(), [id.into(), String::new(), String::new()]));
            self.calls.len() - 1
        });
        let [_, known_name, written] = &mut self.calls[at].1;
        if known_name.is_empty() {
            *known_name = name.into();
        }
        match arguments {
            Value::String(more) => *written += more,
            Value::Object(_) => *written = arguments.to_string(),
            _ => {}
        }
    }
}
