//! Replies, whole and streamed.

use groundfloor_core::{Call, Finish, Reply, Usage};
use serde_json::{Value, json};

use crate::encoder::{fresh_id, with_report};
use crate::{Encoder, Event, Failure, json};

/// The encoder of one message.
pub struct MessageEncoder {
    id: String,
    model: String,
    has_text: bool,
}

impl MessageEncoder {
    pub fn new(model: &str) -> Self {
        Self { id: fresh_id("msg_"), model: model.into(), has_text: false }
    }

    fn message(&self, content: Vec<Value>, usage: Usage) -> Value {
        json!({
            "id": self.id, "type": "message", "role": "assistant", "model": self.model, "content": content,
            "stop_reason": null, "stop_sequence": null, "usage": usage_body(usage),
        })
    }

    fn start(&self, usage: Usage) -> Value {
        json!({"type": "message_start", "message": self.message(Vec::new(), Usage { completion_tokens: 0, ..usage })})
    }
}

impl Encoder for MessageEncoder {
    fn whole(&self, reply: &Reply) -> Value {
        let text = (!reply.text.is_empty()).then(|| json!({"type": "text", "text": reply.text}));
        let mut message =
            self.message(text.into_iter().chain(reply.calls.iter().map(call_block)).collect(), reply.usage);
        [message["stop_reason"], message["stop_sequence"]] = ending(reply);
        with_report(message, reply)
    }

    fn text(&mut self, piece: &str) -> Vec<Event> {
        let mut events = Vec::new();
        if !std::mem::replace(&mut self.has_text, true) {
            let block =
                json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}});
            events.extend([self.start(Usage::default()), block]);
        }
        events.push(json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}));
        events.into_iter().map(Event::typed).collect()
    }

    fn finish(&mut self, reply: &Reply) -> Vec<Event> {
        // A refusal's words are held back, in case another tier takes the turn.
        let held = if self.has_text || reply.text.is_empty() { Vec::new() } else { self.text(&reply.text) };
        let stop = |index: usize| json!({"type": "content_block_stop", "index": index});
        let mut events = vec![if self.has_text { stop(0) } else { self.start(reply.usage) }];
        for (index, call) in (usize::from(self.has_text)..).zip(&reply.calls) {
            let mut block = call_block(call);
            let delta = json!({"type": "input_json_delta", "partial_json": std::mem::replace(&mut block["input"], json!({})).to_string()});
            events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            events.extend([json!({"type": "content_block_delta", "index": index, "delta": delta}), stop(index)]);
        }
        let [reason, sequence] = ending(reply);
        let last = json!({"type": "message_delta", "delta": {"stop_reason": reason, "stop_sequence": sequence}, "usage": usage_body(reply.usage)});
        events.extend([with_report(last, reply), json!({"type": "message_stop"})]);
        held.into_iter().chain(events.into_iter().map(Event::typed)).collect()
    }

    fn fail(&mut self, failure: &Failure) -> Vec<Event> {
        vec![Event::typed(error_body(failure))]
    }
}

/// The stop reason and the stop sequence.
fn ending(reply: &Reply) -> [Value; 2] {
    let sequence = reply.report.as_ref().and_then(|report| report.stop.as_ref());
    let reason = match reply.finish {
        Finish::Stop if sequence.is_some() => "stop_sequence",
        Finish::Stop => "end_turn",
        Finish::ToolCalls => "tool_use",
        Finish::Length => "max_tokens",
        Finish::ContentFilter => "refusal",
    };
    [reason.into(), json!(sequence)]
}

/// This API has no place for arguments that are not an object, as a baseline may write.
pub(super) fn call_block(call: &Call) -> Value {
    let input = json::parse(call.arguments.as_bytes()).ok().filter(Value::is_object);
    let input = input.unwrap_or_else(|| json!({"unparsed_arguments": call.arguments}));
    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
}

fn usage_body(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.prompt_tokens.saturating_sub(usage.cached_tokens),
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.completion_tokens,
    })
}

pub fn error_body(failure: &Failure) -> Value {
    let kind = match failure.status {
        404 => "not_found_error",
        413 => "request_too_large",
        503 => "overloaded_error",
        500.. => "api_error",
        _ => failure.kind(),
    };
    json!({"type": "error", "error": {"type": kind, "message": failure.message, "details": {"error_code": failure.code}}})
}

pub fn model_body(id: &str, window: Option<usize>) -> Value {
    json!({"type": "model", "id": id, "display_name": id, "created_at": "1970-01-01T00:00:00Z", "max_input_tokens": window})
}
