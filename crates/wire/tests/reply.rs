//! Replies and errors, as we write them and as other servers do.

use groundfloor_core::{Call, Error, Finish, Reply, Report, Usage};
use groundfloor_wire::{Encoder, Failure, chat};
use serde_json::{Value, json};

fn two_calls() -> Reply {
    Reply {
        text: String::new(),
        calls: vec![Call::new("weather", r#"{"city": "Oslo"}"#), Call::new("weather", r#"{"city": "Lima"}"#)],
        finish: Finish::ToolCalls,
        usage: Usage { prompt_tokens: 30, cached_tokens: 20, completion_tokens: 10, ..Usage::default() },
        report: Some(Report { tier: "local".into(), considered: vec!["weather".into()], ..Report::default() }),
    }
}

#[test]
fn a_whole_reply_reads_back() {
    let reply = two_calls();
    let body = chat::Completion::new("m", false).whole(&reply);
    assert_eq!(body["choices"][0]["message"]["content"], Value::Null);
    assert_eq!(body["usage"]["total_tokens"], 40);
    assert_eq!(chat::parse_reply(body.to_string().as_bytes()), Ok(reply));
}

#[test]
fn streamed_calls_are_numbered_and_the_report_comes_last() {
    let reply = two_calls();
    for include_usage in [false, true] {
        let mut events = chat::Completion::new("m", include_usage).finish(&reply);
        assert_eq!(events.pop().unwrap().data, "[DONE]");
        let chunks: Vec<Value> = events.iter().map(|event| event.data.parse().unwrap()).collect();
        assert_eq!(chunks[0]["choices"][0]["delta"]["role"], "assistant");
        for (index, call) in reply.calls.iter().enumerate() {
            let function = json!({"name": "weather", "arguments": call.arguments});
            let expected = json!([{"index": index, "id": call.id, "type": "function", "function": function}]);
            assert_eq!(chunks[index]["choices"][0]["delta"]["tool_calls"], expected);
        }
        assert_eq!(chunks[2]["choices"][0]["finish_reason"], "tool_calls");
        let last = chunks.last().unwrap();
        assert_eq!(last["groundfloor"]["tier"], "local");
        assert_eq!(last["choices"] == json!([]), include_usage);
        assert_eq!(last["usage"]["prompt_tokens_details"]["cached_tokens"] == 20, include_usage);
    }
}

#[test]
fn sloppy_replies_are_read() {
    let read = |finish: &str, arguments: Value| {
        let message = json!({"tool_calls": [{"function": {"name": "f", "arguments": arguments}}]});
        let body = json!({"choices": [{"message": message, "finish_reason": finish}]});
        chat::parse_reply(body.to_string().as_bytes()).unwrap()
    };
    let reply = read("stop", json!({"a": 1}));
    assert_eq!((reply.finish, reply.calls[0].arguments.as_str()), (Finish::ToolCalls, r#"{"a":1}"#));
    assert!(!reply.calls[0].id.is_empty() && reply.report.is_none());
    assert_eq!(read("tool_calls", json!("")).calls[0].arguments, "{}");
    let cut = read("length", json!(r#"{"a": "unfin"#));
    assert_eq!((cut.finish, cut.calls), (Finish::Length, vec![]));
}

#[test]
fn what_is_no_reply_is_the_servers_fault() {
    for body in ["<html>", "[]", r#"{"choices": []}"#] {
        assert!(matches!(chat::parse_reply(body.as_bytes()), Err(Error::Backend(_))), "{body}");
    }
    assert!(matches!(chat::parse_reply(br#"{"error": {"message": "overloaded"}}"#), Err(Error::Unavailable(_))));
}

#[test]
fn our_errors_read_back() {
    let cases = [
        (Error::invalid("tools[0]", "bad"), 400),
        (Error::Overflow { needed: 5000, window: 4096 }, 400),
        (Error::NoValidOutput("too short".into()), 422),
        (Error::Busy, 429),
    ];
    for (error, status) in cases {
        let failure = Failure::from(error.clone());
        assert_eq!(failure.status, status);
        assert_eq!(chat::parse_error(status, chat::error_body(&failure).to_string().as_bytes()), error);
    }
}

#[test]
fn overflows_of_other_servers_are_recognised() {
    let openai = "This model's maximum context length is 4096 tokens. However, your messages resulted in 5000 tokens.";
    let bodies = [
        json!({"error": {"message": openai, "code": "context_length_exceeded"}}),
        json!({"object": "error", "message": openai, "code": 400}),
        json!({"error": {"code": 400, "type": "exceed_context_size_error", "n_prompt_tokens": 5000, "n_ctx": 4096}}),
    ];
    for body in bodies {
        let error = chat::parse_error(400, body.to_string().as_bytes());
        assert_eq!(error, Error::Overflow { needed: 5000, window: 4096 }, "{body}");
    }
}

#[test]
fn other_failures_keep_their_status_and_words() {
    assert_eq!(
        chat::parse_error(502, b"Bad Gateway\n"),
        Error::Unavailable("the server answered 502: Bad Gateway".into())
    );
    let broke = br#"{"error": {"message": "no credit", "code": "insufficient_quota"}}"#;
    assert_eq!(chat::parse_error(429, broke), Error::Backend("the server answered 429: no credit".into()));
}
