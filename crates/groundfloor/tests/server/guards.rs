//! The safe defaults.

use std::time::Duration;

use groundfloor::Error;
use groundfloor::server::{Origin, Settings};
use reqwest::Method;
use serde_json::json;

use crate::harness::{CHAT, Harness, LOG, echo, raw_status, refusal, saying, settings};

const PAGE: &str = "http://localhost:3000";

#[test]
fn the_default_address_is_loopback() {
    assert_eq!(Settings::default().address.to_string(), "127.0.0.1:8765");
}

#[test]
fn a_key_is_taken_either_way_and_guards_all_but_health() {
    let harness = Harness::with(Settings { key: Some("sesame".into()), ..settings() }, echo);
    let send = |name: &str, value: &str| harness.post().header(name, value).json(&saying("Hi", false)).send().unwrap();
    for (name, value) in
        [("authorization", "Bearer sesame"), ("authorization", "bearer sesame"), ("x-api-key", "sesame")]
    {
        assert_eq!(send(name, value).status(), 200);
    }
    for (name, value) in [("authorization", "Bearer sesam"), ("authorization", "Basic sesame"), ("x-api-key", "")] {
        refusal(send(name, value), 401, "invalid_api_key");
    }
    refusal(harness.get("/v1/models").send().unwrap(), 401, "invalid_api_key");
    assert_eq!(harness.get("/health").send().unwrap().status(), 200);
}

#[test]
fn only_a_loopback_host_is_accepted_on_any_route() {
    let harness = Harness::serving(echo);
    for host in ["localhost", "LOCALHOST:1", "127.0.0.1:8765", "[::1]:8765"] {
        assert_eq!(harness.get("/health").header("host", host).send().unwrap().status(), 200, "{host}");
    }
    for host in ["app.example", "localhost.example", "127.0.0.1.example:8765", "notlocalhost", "app.example@localhost"]
    {
        for path in ["/health", "/v1/models", CHAT, "/unknown"] {
            refusal(harness.get(path).header("host", host).send().unwrap(), 403, "host_not_allowed");
        }
    }
}

#[test]
fn no_origin_is_allowed_by_default() {
    let harness = Harness::serving(|_, _, _| panic!("the turn ran"));
    for origin in [PAGE, "https://app.example", "null"] {
        for method in [Method::POST, Method::OPTIONS] {
            let request = harness.request(method, CHAT).header("origin", origin).json(&saying("Hi", false));
            let response = request.send().unwrap();
            assert!(!response.headers().contains_key("access-control-allow-origin"));
            refusal(response, 403, "origin_not_allowed");
        }
    }
}

#[test]
fn cors_opens_for_a_named_origin_alone() {
    let allowed_origins = vec!["http://LOCALHOST:3000/".parse().unwrap()];
    let harness = Harness::with(Settings { allowed_origins, key: Some("sesame".into()), ..settings() }, echo);
    let preflight = harness.request(Method::OPTIONS, CHAT).header("origin", PAGE);
    let preflight = preflight.header("access-control-request-headers", "authorization").send().unwrap();
    assert_eq!(preflight.status(), 200, "a preflight carries no key");
    assert_eq!(preflight.headers()["access-control-allow-headers"], "authorization");

    let send = |origin| harness.post().header("origin", origin).bearer_auth("sesame").json(&saying("Hi", false)).send();
    assert_eq!(send(PAGE).unwrap().headers()["access-control-allow-origin"], PAGE);
    refusal(send("http://localhost:3001").unwrap(), 403, "origin_not_allowed");
}

#[test]
fn an_origin_is_never_a_pattern() {
    for text in ["*", "null", "", "localhost:3000", "https://*.example", "https://app.example/page"] {
        assert!(text.parse::<Origin>().is_err(), "{text}");
    }
}

#[test]
fn the_body_is_capped_whether_or_not_its_length_is_stated() {
    let harness = Harness::with(Settings { max_body_bytes: 200, ..settings() }, echo);
    refusal(harness.chat(&saying(&"a".repeat(200), false)), 413, "request_too_large");
    assert_eq!(raw_status(&mut harness.raw("Content-Length: 201", "")), 413, "refused unread");
    let chunked = format!("c9\r\n{}\r\n0\r\n\r\n", " ".repeat(0xc9));
    assert_eq!(raw_status(&mut harness.raw("Transfer-Encoding: chunked", &chunked)), 413);
}

#[test]
fn the_default_cap_admits_a_large_catalog() {
    let mut request = saying("Hi", false);
    request["tools"] = json!([{"name": "f", "description": "a".repeat(3 << 20)}]);
    assert_eq!(Harness::serving(echo).chat(&request).status(), 200);
}

#[test]
fn a_late_deep_or_malformed_body_never_reaches_the_model() {
    let settings = Settings { read_timeout: Duration::from_millis(500), ..settings() };
    let harness = Harness::with(settings, |_, _, _| panic!("the turn ran"));
    assert_eq!(raw_status(&mut harness.raw("Content-Length: 100", "{")), 408);
    for (body, words) in [("[".repeat(10_000), "nested more than 64"), ("{\n\"messages\": ]".into(), "line 2")] {
        let error = refusal(harness.post().body(body).send().unwrap(), 400, "invalid_request");
        assert!(error["message"].as_str().unwrap().contains(words), "{error}");
    }
}

#[test]
fn logs_hold_no_content_and_no_keys() {
    let harness = Harness::with(Settings { key: Some("PRIVATE-key".into()), ..settings() }, |turn, cancel, on_text| {
        let reply = echo(turn, cancel, on_text)?;
        if reply.text.ends_with("fail") { Err(Error::Backend(reply.text)) } else { Ok(reply) }
    });
    let mut bad_field = saying("PRIVATE", false);
    bad_field["logit_bias"] = json!({"1": "PRIVATE"});
    let turns = [("PRIVATE", false), ("PRIVATE", true), ("PRIVATE fail", false), ("PRIVATE fail", true)];
    for mut request in turns.map(|(text, stream)| saying(text, stream)).into_iter().chain([bad_field]) {
        request["tools"] = json!([{"name": "PRIVATE", "parameters": {"title": "PRIVATE"}}]);
        request["PRIVATE"] = json!(1);
        for key in ["PRIVATE-key", "PRIVATE-wrong"] {
            harness.post().bearer_auth(key).json(&request).send().unwrap().text().unwrap();
        }
    }
    let log = String::from_utf8(LOG.lock().unwrap().clone()).unwrap();
    assert!(["replied", "backend_error", "invalid_api_key"].iter().all(|word| log.contains(word)), "{log}");
    assert!(!log.contains("PRIVATE"), "{log}");
}
