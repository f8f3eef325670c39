//! Responses, whole and streamed.

use std::sync::Arc;

use groundfloor_core::{Finish, Reply};
use serde_json::{Value, json};

use super::Store;
use crate::encoder::{fresh_id, now, with_report};
use crate::{Encoder, Event, Failure};

/// The encoder of one response.
pub struct ResponseEncoder {
    /// The response before it has any output.
    opening: Value,
    /// What the ids of the response and of its items have in common.
    stem: String,
    kept: Option<Keeping>,
    sequence: usize,
    has_text: bool,
}

/// Where a response is kept, and after which items.
pub(super) struct Keeping {
    pub store: Arc<Store>,
    pub history: Vec<Value>,
    pub local_only: bool,
}

impl ResponseEncoder {
    pub(super) fn new(echo: Value, kept: Option<Keeping>) -> Self {
        let stem = fresh_id("");
        let own = json!({
            "id": format!("resp_{stem}"), "object": "response", "created_at": now(), "status": "in_progress", "model": "",
            "output": [], "error": null, "incomplete_details": null, "usage": null,
        });
        Self { opening: merged(own, echo), stem, kept, sequence: 0, has_text: false }
    }

    /// Names the model that answers.
    pub fn of_model(mut self, model: &str) -> Self {
        self.opening["model"] = model.into();
        self
    }

    fn message(&self, status: &str, content: &[Value]) -> Value {
        json!({"type": "message", "id": format!("msg_{}", self.stem), "role": "assistant", "status": status, "content": content})
    }

    /// An event about the text.
    fn of_text(&self, kind: &str, fields: Value) -> Value {
        merged(
            json!({"type": kind, "item_id": format!("msg_{}", self.stem), "output_index": 0, "content_index": 0}),
            fields,
        )
    }

    /// Numbers the events, after those that open a stream if these are its first.
    fn send(&mut self, events: Vec<Value>) -> Vec<Event> {
        let kinds = ["response.created", "response.in_progress"].into_iter().filter(|_| self.sequence == 0);
        let all: Vec<Value> = kinds.map(|kind| json!({"type": kind, "response": self.opening})).chain(events).collect();
        let first = self.sequence;
        self.sequence += all.len();
        (first..)
            .zip(all)
            .map(|(number, event)| Event::typed(merged(event, json!({"sequence_number": number}))))
            .collect()
    }
}

impl Encoder for ResponseEncoder {
    fn whole(&self, reply: &Reply) -> Value {
        let (status, details) = match reply.finish {
            Finish::Stop | Finish::ToolCalls => ("completed", Value::Null),
            Finish::Length => ("incomplete", json!({"reason": "max_output_tokens"})),
            Finish::ContentFilter => ("incomplete", json!({"reason": "content_filter"})),
        };
        let message =
            (!reply.text.is_empty() || reply.calls.is_empty()).then(|| self.message(status, &[text_part(&reply.text)]));
        let calls = reply.calls.iter().enumerate().map(|(number, call)| {
            let id = format!("fc_{}{number}", self.stem);
            json!({"type": "function_call", "id": id, "call_id": call.id, "name": call.name, "arguments": call.arguments, "status": "completed"})
        });
        let output: Vec<Value> = message.into_iter().chain(calls).collect();
        if let Some(Keeping { store, history, local_only }) = &self.kept {
            output.iter().for_each(|item| store.put(item["id"].as_str().unwrap_or_default(), item, *local_only));
            store.put(&format!("resp_{}", self.stem), &history.iter().chain(&output).cloned().collect(), *local_only);
        }
        let usage = json!({
            "input_tokens": reply.usage.prompt_tokens,
            "input_tokens_details": {"cached_tokens": reply.usage.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": reply.usage.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.usage.prompt_tokens + reply.usage.completion_tokens,
        });
        let ending = json!({"status": status, "incomplete_details": details, "output": output, "usage": usage});
        with_report(merged(self.opening.clone(), ending), reply)
    }

    fn text(&mut self, piece: &str) -> Vec<Event> {
        let mut events = Vec::new();
        if !std::mem::replace(&mut self.has_text, true) {
            events.push(json!({"type": "response.output_item.added", "output_index": 0, "item": self.message("in_progress", &[])}));
            events.push(self.of_text("response.content_part.added", json!({"part": text_part("")})));
        }
        events.push(self.of_text("response.output_text.delta", json!({"delta": piece, "logprobs": []})));
        self.send(events)
    }

    fn finish(&mut self, reply: &Reply) -> Vec<Event> {
        let response = self.whole(reply);
        let mut sent = if self.has_text || response["output"][0]["type"] != "message" {
            Vec::new()
        } else {
            self.text(&reply.text)
        };
        let mut events = Vec::new();
        for (index, item) in response["output"].as_array().into_iter().flatten().enumerate() {
            if item["type"] == "message" {
                events.push(self.of_text("response.output_text.done", json!({"text": reply.text, "logprobs": []})));
                events.push(self.of_text("response.content_part.done", json!({"part": item["content"][0]})));
            } else {
                let begun = merged(item.clone(), json!({"arguments": "", "status": "in_progress"}));
                let place = json!({"item_id": item["id"], "output_index": index});
                events.extend([
                    json!({"type": "response.output_item.added", "output_index": index, "item": begun}),
                    merged(json!({"type": "response.function_call_arguments.delta", "delta": item["arguments"]}), place.clone()),
                    merged(json!({"type": "response.function_call_arguments.done", "name": item["name"], "arguments": item["arguments"]}), place),
                ]);
            }
            events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
        }
        events.push(json!({"type": format!("response.{}", response["status"].as_str().unwrap_or_default()), "response": response}));
        sent.extend(self.send(events));
        sent
    }

    fn fail(&mut self, failure: &Failure) -> Vec<Event> {
        let error = json!({"code": failure.code, "message": failure.message, "param": failure.param});
        let response = merged(self.opening.clone(), json!({"status": "failed", "error": error}));
        // The Python SDK raises only on an `error` key, and other clients read the flat fields.
        let event = merged(json!({"type": "error", "error": crate::chat::error_body(failure)["error"]}), error);
        self.send(vec![event, json!({"type": "response.failed", "response": response})])
    }
}

fn text_part(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []})
}

fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut object, more) {
        fields.extend(more);
    }
    object
}
