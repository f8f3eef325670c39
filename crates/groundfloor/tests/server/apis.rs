//! Responses and Messages, and what all three APIs must do alike.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use groundfloor::server::Settings;
use groundfloor::{Call, Cancel, Error, Finish, Reply, Turn};
use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};

use crate::harness::*;

/// Says the whole conversation back.
fn recite(turn: &Turn, _: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
    let text =
        turn.messages.iter().map(|message| message.text()).chain([turn.opening.as_str()]).collect::<Vec<_>>().join("|");
    on_text(&text);
    Ok(answer(&text))
}

/// The code of an error, which must have the shape of the API at `path`.
#[track_caller]
fn code(path: &str, response: Response, status: u16) -> Value {
    assert_eq!(response.status(), status, "{path}");
    let body: Value = response.json().unwrap();
    assert!(
        body["error"]["message"].is_string()
            && body["error"]["type"].is_string()
            && (body["type"] == "error") == (path == MESSAGES),
        "{body}"
    );
    if path == MESSAGES { &body["error"]["details"]["error_code"] } else { &body["error"]["code"] }.clone()
}

#[test]
fn every_guard_and_limit_answers_in_each_apis_own_shape() {
    let limits = Settings { key: Some("k".into()), max_body_bytes: 3 << 20, ..settings() };
    let harness = Harness::with(limits, |_, _, _| Err(Error::Busy));
    for path in APIS {
        let post = || harness.request(Method::POST, path).header("x-api-key", "k");
        let cases = [
            (harness.request(Method::POST, path), 401, "invalid_api_key"),
            (post().header("host", "evil.example"), 403, "host_not_allowed"),
            (post().header("origin", "http://evil.example"), 403, "origin_not_allowed"),
            (post().body("[".repeat(65)), 400, "invalid_request"),
            (post().body(format!("[{}0]", "0,".repeat(1 << 20))), 400, "invalid_request"),
            (post().json(&saying_to(path, "Hi", true)), 429, "queue_full"),
        ];
        for (request, status, due) in cases {
            let response = request.send().unwrap();
            assert_eq!(response.headers().contains_key("retry-after"), status == 429);
            assert_eq!(code(path, response, status), due);
        }
        assert_eq!(raw_status(&mut harness.raw_to(path, "x-api-key: k\r\nContent-Length: 4000000", "")), 413);
    }
}

#[test]
fn a_cut_or_declined_reply_says_so_in_each_apis_own_words_streamed_or_not() {
    for (finish, words) in [
        (Finish::Length, ["\"length\"", "max_output_tokens\"}", "\"max_tokens\""]),
        (Finish::ContentFilter, ["content_filter", "content_filter", "\"refusal\""]),
    ] {
        let harness = Harness::serving(move |_, _, _| Ok(Reply { finish, ..answer("") }));
        for ((path, word), stream) in APIS.into_iter().zip(words).flat_map(|case| [(case, false), (case, true)]) {
            assert!(harness.send(path, &saying_to(path, "Hi", stream)).text().unwrap().contains(word), "{path}");
        }
    }
}

#[test]
fn two_calls_stream_as_numbered_named_events() {
    let calls = vec![Call::new("weather", r#"{"city":"Oslo"}"#), Call::new("weather", r#"{"city":"Lima"}"#)];
    let harness = Harness::serving(move |_, _, on_text| {
        (on_text("So."), Ok(Reply { calls: calls.clone(), finish: Finish::ToolCalls, ..answer("So.") })).1
    });
    let mut request = saying_to(RESPONSES, "Hi", true);
    request["tools"] = json!([{"type": "web_search"}, {"type": "function", "name": "weather"}]);
    let sent = events(harness.send(RESPONSES, &request));
    assert!(sent.iter().enumerate().all(|(number, event)| event["sequence_number"] == number));
    let done: Vec<&Value> =
        sent.iter().filter(|event| event["type"] == "response.output_item.done").map(|event| &event["item"]).collect();
    let whole = &sent.last().unwrap()["response"];
    assert!(
        done.len() == 3
            && json!(done) == whole["output"]
            && whole["groundfloor"]["notes"][0].as_str().unwrap().contains("skipped")
    );

    let text = harness.send(MESSAGES, &saying("Hi", true)).text().unwrap();
    assert_eq!(text.matches("event: ").count(), text.matches("data: ").count());
    assert!(
        [r#""index":1,"content_block":{"type":"tool_use""#, r#""index":2,"delta""#, r#""stop_reason":"tool_use""#]
            .iter()
            .all(|part| text.contains(part)),
        "{text}"
    );
}

#[test]
fn a_response_and_its_items_can_be_referred_to_unless_it_was_not_stored() {
    let harness = Harness::serving(recite);
    let respond = |body: Value| harness.send(RESPONSES, &body).json::<Value>().unwrap();
    let text = |reply: &Value| reply["output"][0]["content"][0]["text"].clone();
    let first = respond(json!({"instructions": "rules", "input": "one"}));
    assert_eq!(text(&respond(json!({"previous_response_id": first["id"], "input": "two"}))), "one|rules|one||two|");
    assert_eq!(
        text(&respond(json!({"input": [{"type": "item_reference", "id": first["output"][0]["id"]}]}))),
        "rules|one||"
    );
    let unstored = respond(json!({"input": "one", "store": false}));
    for (body, due) in [
        (json!({"previous_response_id": unstored["id"], "input": "two"}), "previous_response_not_found"),
        (json!({"input": [{"type": "item_reference", "id": unstored["output"][0]["id"]}]}), "item_not_found"),
    ] {
        assert_eq!(code(RESPONSES, harness.send(RESPONSES, &body), 400), due);
    }
    assert_eq!(harness.get(&format!("{RESPONSES}/{}", first["id"].as_str().unwrap())).send().unwrap().status(), 404);
}

#[test]
fn messages_keep_a_late_system_message_in_place_drop_the_billing_line_and_refuse_threads() {
    let harness = Harness::serving(recite);
    let system =
        json!([{"type": "text", "text": "x-anthropic-billing-header: cch=123;"}, {"type": "text", "text": "rules"}]);
    let messages = json!([{"role": "user", "content": "one"}, {"role": "system", "content": "late"}, {"role": "assistant", "content": "So"}]);
    let reply: Value =
        harness.send("/v1/messages?beta=true", &json!({"system": system, "messages": messages})).json().unwrap();
    assert_eq!(reply["content"][0]["text"], "rules|one|late|So");
    let threaded = harness.send(MESSAGES, &json!({"messages": messages, "thread": {"type": "create"}}));
    assert_eq!(code(MESSAGES, threaded, 400), "thread_unsupported_request");
}

#[test]
fn a_closed_socket_cancels_the_turn_through_every_api() {
    let running = Arc::new(AtomicUsize::new(0));
    let count = running.clone();
    let harness = Harness::serving(move |_, cancel, on_text| {
        on_text("So");
        count.fetch_add(1, Ordering::Relaxed);
        eventually(|| cancel.check().is_err());
        count.fetch_sub(1, Ordering::Relaxed);
        Err(Error::Cancelled)
    });
    for (path, stream) in APIS.into_iter().flat_map(|path| [(path, false), (path, true)]) {
        let body = saying_to(path, "Hi", stream).to_string();
        let socket = harness.raw_to(path, &format!("Content-Length: {}", body.len()), &body);
        eventually(|| running.load(Ordering::Relaxed) == 1);
        drop(socket);
        eventually(|| running.load(Ordering::Relaxed) == 0);
    }
}
