//! Replies, whole and streamed.

use groundfloor_core::{Finish, Reply, Usage};
use serde_json::{Value, json};

use super::messages::{assistant_body, call_body};
use crate::encoder::{fresh_id, now, with_report};
use crate::{Encoder, Event, Failure};

/// The encoder of one chat completion.
pub struct Completion {
    id: String,
    created: u64,
    model: String,
    include_usage: bool,
    opened: bool,
}

impl Completion {
    /// `model` is the one that answers. `include_usage` ends a stream with a chunk that holds the token counts.
    pub fn new(model: &str, include_usage: bool) -> Self {
        Self { id: fresh_id("chatcmpl-"), created: now(), model: model.into(), include_usage, opened: false }
    }

    fn envelope(&self, object: &str, choices: Value) -> Value {
        json!({"id": self.id, "object": object, "created": self.created, "model": self.model, "choices": choices})
    }

    fn chunk(&self, choices: Value) -> Value {
        self.envelope("chat.completion.chunk", choices)
    }

    fn delta(&mut self, mut delta: Value, finish_reason: Value) -> Value {
        if !std::mem::replace(&mut self.opened, true) {
            delta["role"] = json!("assistant");
        }
        self.chunk(json!([{"index": 0, "delta": delta, "logprobs": null, "finish_reason": finish_reason}]))
    }
}

impl Encoder for Completion {
    fn whole(&self, reply: &Reply) -> Value {
        let mut message = assistant_body(&reply.text, &reply.calls);
        message["refusal"] =
            if reply.finish == Finish::ContentFilter { message["content"].take() } else { Value::Null };
        let choice = json!({"index": 0, "message": message, "logprobs": null, "finish_reason": reply.finish});
        let mut body = self.envelope("chat.completion", json!([choice]));
        body["usage"] = usage_body(reply.usage);
        with_report(body, reply)
    }

    fn text(&mut self, piece: &str) -> Vec<Event> {
        vec![Event::new(self.delta(json!({"content": piece}), Value::Null))]
    }

    fn finish(&mut self, reply: &Reply) -> Vec<Event> {
        let mut chunks = Vec::new();
        if !self.opened && reply.calls.is_empty() {
            // So that an empty answer adds up to "" as it does unstreamed, and not to null.
            let mut delta = json!({"content": ""});
            if reply.finish == Finish::ContentFilter {
                delta["refusal"] = json!(reply.text);
            }
            chunks.push(self.delta(delta, Value::Null));
        }
        for (index, call) in reply.calls.iter().enumerate() {
            let mut call = call_body(call);
            call["index"] = json!(index);
            chunks.push(self.delta(json!({"tool_calls": [call]}), Value::Null));
        }
        let mut last = self.delta(json!({}), json!(reply.finish));
        if self.include_usage {
            chunks.push(std::mem::replace(&mut last, self.chunk(json!([]))));
            last["usage"] = usage_body(reply.usage);
        }
        chunks.into_iter().chain([with_report(last, reply)]).map(Event::new).chain([Event::new("[DONE]")]).collect()
    }

    // No `[DONE]` follows, so that a client which skips this event still sees a broken stream.
    fn fail(&mut self, failure: &Failure) -> Vec<Event> {
        vec![Event::new(error_body(failure))]
    }
}

pub fn error_body(failure: &Failure) -> Value {
    json!({"error": {"message": failure.message, "type": failure.kind(), "param": failure.param, "code": failure.code}})
}

fn usage_body(usage: Usage) -> Value {
    json!({
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    })
}

/// The body of `GET /v1/models/{id}`.
pub fn model_body(id: &str, window: Option<usize>) -> Value {
    json!({"id": id, "object": "model", "created": 0, "owned_by": "groundfloor", "context_window": window})
}
