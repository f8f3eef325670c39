//! Claude's streamed reply, put together again. Thinking is left out: no other API could carry it back.

use groundfloor_core::{CacheWrites, Call, Error, Finish, Reply, Report, Usage, estimate_tokens};
use serde_json::{Map, Value};

use crate::conversation::keep_finished;
use crate::upstream_error::{broken_off, parse_error, unreadable};
use crate::{Decoder, json};

#[derive(Default)]
pub struct Events {
    text: String,
    thinking_tokens: usize,
    /// Each with the index of its block.
    calls: Vec<(Value, Call)>,
    usage: Map<String, Value>,
    /// The last `message_delta`.
    ending: Value,
}

impl Decoder for Events {
    fn event(&mut self, data: &str) -> Result<Option<String>, Error> {
        let event = json::parse(data.as_bytes()).map_err(unreadable)?;
        let usage = event.get("message").unwrap_or(&event)["usage"].as_object().into_iter().flatten();
        self.usage.extend(usage.filter(|(_, count)| !count.is_null()).map(|(key, count)| (key.clone(), count.clone())));
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (block, delta, mut piece) = (&event["content_block"], &event["delta"], String::new());
        match event["type"].as_str().unwrap_or_default() {
            "error" => return Err(parse_error(200, data.as_bytes())),
            "message_stop" => return Ok(None),
            "message_delta" => self.ending = delta.clone(),
            "content_block_start" if block["type"] == "tool_use" => {
                let call = Call { id: text(&block["id"]), name: text(&block["name"]), arguments: String::new() };
                self.calls.push((event["index"].clone(), call));
            }
            "content_block_start" => piece = text(&block["text"]),
            "content_block_delta" => match self.calls.iter_mut().rfind(|(index, _)| *index == event["index"]) {
                Some((_, call)) => call.arguments += &text(&delta["partial_json"]),
                None => piece = text(&delta["text"]),
            },
            _ => {}
        }
        self.thinking_tokens += estimate_tokens(&text(&delta["thinking"]));
        self.text += &piece;
        Ok(Some(piece))
    }

    fn finish(&mut self) -> Result<Reply, Error> {
        let mut calls: Vec<Call> = self.calls.drain(..).map(|(_, call)| call).collect();
        let finish = match self.ending["stop_reason"].as_str().ok_or_else(broken_off)? {
            "schema_enforcement_failed" => return Err(Error::NoValidOutput("it could not keep to the schema".into())),
            "refusal" => Finish::ContentFilter,
            "max_tokens" | "model_context_window_exceeded" | "pause_turn" => Finish::Length,
            _ if calls.is_empty() => Finish::Stop,
            _ => Finish::ToolCalls,
        };
        calls.iter_mut().filter(|call| call.arguments.is_empty()).for_each(|call| call.arguments = "{}".into());
        keep_finished(&mut calls, finish);
        let usage = self.stated_usage();
        let report =
            self.ending["stop_sequence"].as_str().map(|stop| Report { stop: Some(stop.into()), ..Report::default() });
        Ok(Reply { text: std::mem::take(&mut self.text), calls, finish, usage, report })
    }

    fn usage(&self) -> Usage {
        let calls = self.calls.iter().map(|(_, call)| &call.arguments);
        let written: usize = calls.chain([&self.text]).map(|text| estimate_tokens(text)).sum();
        let stated = self.stated_usage();
        Usage { completion_tokens: stated.completion_tokens.max(written + self.thinking_tokens), ..stated }
    }

    fn whole(&self, _: &[u8]) -> Result<Reply, Error> {
        Err(unreadable("it is not a stream"))
    }
}

impl Events {
    fn stated_usage(&self) -> Usage {
        let count = |key| self.usage.get(key).map_or(0, json::count);
        let (cached_tokens, written) = (count("cache_read_input_tokens"), count("cache_creation_input_tokens"));
        let by_lifetime = self.usage.get("cache_creation").unwrap_or_default();
        let for_an_hour = json::count(&by_lifetime["ephemeral_1h_input_tokens"]).min(written);
        Usage {
            prompt_tokens: count("input_tokens") + written + cached_tokens,
            cached_tokens,
            completion_tokens: count("output_tokens"),
            cache_writes: CacheWrites { for_minutes: written - for_an_hour, for_an_hour },
        }
    }
}
