//! Replies and errors.

use groundfloor::{Call, Error, Finish, Reply, Report};
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{CHAT, Harness, answer, echo, events, refusal, saying};

#[test]
fn a_reply_names_its_model_its_tier_and_what_was_ignored() {
    let mut request = saying("Hello there", false);
    request["verbosity"] = json!("low");
    let harness = Harness::serving(echo);
    let response = harness.chat(&request);
    assert_eq!(response.headers()["x-groundfloor-tier"], "local");
    let body: Value = response.json().unwrap();
    assert_eq!(body["model"], "scripted");
    assert_eq!(body["choices"][0]["message"]["content"], "Hello there");
    assert_eq!(body["groundfloor"]["tier"], "local");
    assert_eq!(body["groundfloor"]["notes"], json!(["request fields without effect: verbosity"]));
}

#[test]
fn a_stream_ends_with_its_report() {
    let harness = Harness::serving(echo);
    let response = harness.chat(&saying("🦔 two\r\nlines", true));
    assert_eq!(response.headers()["x-groundfloor-tier"], "local");
    let [first, second, last, done] = &events(response)[..] else { panic!("not four events") };
    assert_eq!(first["choices"][0]["delta"], json!({"role": "assistant", "content": "🦔 "}));
    assert_eq!(second["choices"][0]["delta"], json!({"content": "two\r\nlines"}));
    assert_eq!(last["choices"][0]["finish_reason"], "stop");
    assert_eq!(last["groundfloor"]["tier"], "local");
    assert_eq!(first["id"], last["id"]);
    assert_eq!(done, "[DONE]");
}

#[test]
fn calls_are_the_same_streamed_and_not() {
    let calls = vec![Call::new("weather", r#"{"city": "Oslo"}"#), Call::new("weather", r#"{"city": "Lima"}"#)];
    let report = Some(Report { tier: "upstairs".into(), ..Report::default() });
    let reply = Reply { calls, finish: Finish::ToolCalls, report, ..answer("") };
    let harness = Harness::serving(move |_, _, _| Ok(reply.clone()));
    let whole: Value = harness.chat(&saying("Oslo and Lima", false)).json().unwrap();
    let response = harness.chat(&saying("Oslo and Lima", true));
    assert_eq!(response.headers()["x-groundfloor-tier"], "local");
    let chunks = events(response);
    for (index, chunk) in chunks[..2].iter().enumerate() {
        let mut expected = whole["choices"][0]["message"]["tool_calls"][index].clone();
        expected["index"] = json!(index);
        assert_eq!(chunk["choices"][0]["delta"]["tool_calls"], json!([expected]));
    }
    assert_eq!(chunks[2]["choices"][0]["finish_reason"], "tool_calls");
}

#[test]
fn an_error_before_any_content_is_a_status_streamed_or_not() {
    let cases = [
        (Error::invalid("tool_choice", "no such tool"), 400, "invalid_request"),
        (Error::Overflow { needed: 5000, window: 4096 }, 400, "context_length_exceeded"),
        (Error::NoValidOutput("no".into()), 422, "no_valid_output"),
        (Error::Busy, 429, "queue_full"),
        (Error::Backend("broken".into()), 500, "backend_error"),
    ];
    for (error, status, code) in cases {
        let words = error.to_string();
        let harness = Harness::serving(move |_, _, on_text| {
            on_text("");
            Err(error.clone())
        });
        for stream in [false, true] {
            let response = harness.chat(&saying("Hi", stream));
            assert_eq!(response.headers().contains_key("retry-after"), status == 429);
            assert!(refusal(response, status, code)["message"].as_str().unwrap().contains(&words));
        }
    }
}

#[test]
fn an_error_after_content_ends_the_stream_with_an_error_event() {
    let harness = Harness::serving(|_, _, on_text| {
        on_text("Half");
        Err(Error::Backend("broken".into()))
    });
    let [text, end] = &events(harness.chat(&saying("Hi", true)))[..] else { panic!("not two events") };
    assert_eq!(text["choices"][0]["delta"]["content"], "Half");
    assert_eq!(end["error"]["message"], "broken");
    refusal(harness.chat(&saying("Hi", false)), 500, "backend_error");
}

#[test]
fn the_server_outlives_a_crashed_turn() {
    let harness = Harness::serving(|turn, cancel, on_text| {
        assert_ne!(turn.messages[0].text(), "crash");
        echo(turn, cancel, on_text)
    });
    refusal(harness.chat(&saying("crash", false)), 500, "backend_error");
    assert_eq!(harness.chat(&saying("Hi", false)).status(), 200);
}

#[test]
fn a_lone_surrogate_is_answered() {
    let harness = Harness::serving(echo);
    let response = harness.post().body(r#"{"messages": [{"role": "user", "content": "done \ud83e"}]}"#).send().unwrap();
    assert_eq!(response.json::<Value>().unwrap()["choices"][0]["message"]["content"], "done \u{fffd}");
}

#[test]
fn models_are_listed_and_any_name_finds_the_default() {
    let harness = Harness::serving(echo);
    let list: Value = harness.get("/v1/models").send().unwrap().json().unwrap();
    assert_eq!([&list["data"][0]["id"], &list["data"][1]["id"]], ["scripted", "auto"]);
    assert_eq!(harness.get("/v1/models/some/name").send().unwrap().json::<Value>().unwrap(), list["data"][0]);
}

#[test]
fn unknown_routes_and_methods_get_api_errors() {
    let harness = Harness::serving(echo);
    refusal(harness.request(Method::POST, "/chat/completions").send().unwrap(), 404, "unknown_route");
    refusal(harness.get(CHAT).send().unwrap(), 405, "method_not_allowed");
    refusal(harness.request(Method::DELETE, "/health").send().unwrap(), 405, "method_not_allowed");
}
