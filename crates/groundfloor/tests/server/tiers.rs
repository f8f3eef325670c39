//! Remote tiers behind the server, against strict stand-ins.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use groundfloor::{Error, Ladder, Prices, Tier};
use groundfloor_core::Api;
use groundfloor_remote::{Endpoint, Remote};
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::*;
use crate::stand_in::{Act, StandIn};

const UPSTREAMS: [Api; 2] = [Api::OpenAi, Api::Anthropic];

/// Cargo sets this variable for every test, so it can stand for a key.
const KEY_VARIABLE: &str = "CARGO_PKG_DESCRIPTION";

pub fn remote(name: &str, api: Api, servers: &[&StandIn]) -> Tier {
    let endpoint =
        Endpoint::new(api, servers.iter().map(|server| server.url.parse().unwrap()).collect(), "large".into());
    let timeout = if name == "hasty" { Duration::from_millis(300) } else { PATIENCE };
    let remote =
        Remote::new(&Endpoint { key_variable: Some(KEY_VARIABLE.into()), timeout, retries: 1, ..endpoint }).unwrap();
    Tier { is_local: false, is_remote: true, ..Tier::local(name, "large", Arc::new(remote)) }
}

/// A floor that passes every turn on, below `above`.
pub fn below(above: impl IntoIterator<Item = Tier>) -> Harness {
    let floor = Tier::local("floor", "small", scripted(|_, _, _| Err(Error::Overflow { needed: 2, window: 1 })));
    Harness::of_ladder(settings(), Ladder::new([floor].into_iter().chain(above).collect()))
}

/// One awkward conversation in each API's form: odd ids used twice, a dotted name, a forced call and an image.
fn awkward(path: &str, stream: bool) -> Value {
    let (name, id, image) = ("files.list", "functions.ls:0", "data:image/png;base64,AAAA");
    let schema = json!({"oneOf": [{"properties": {"path": {"type": "string"}}, "required": ["path"]}]});
    let (history, mut body) = match path {
        CHAT => (
            json!([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": image}}]},
                {"role": "assistant", "content": null, "tool_calls": [{"id": id, "function": {"name": name, "arguments": ""}}]},
                {"role": "tool", "tool_call_id": id, "content": "a.txt"}, {"role": "system", "content": "Go on."}]),
            json!({"tools": [{"type": "function", "function": {"name": name, "parameters": schema}}], "tool_choice": "required"}),
        ),
        RESPONSES => (
            json!([{"role": "user", "content": [{"type": "input_image", "image_url": image}]},
                {"type": "function_call", "call_id": id, "name": name, "arguments": "{}"}, {"type": "function_call_output", "call_id": id, "output": "a.txt"}]),
            json!({"tools": [{"type": "function", "name": name, "parameters": schema}], "tool_choice": {"type": "function", "name": name}}),
        ),
        _ => (
            json!([{"role": "user", "content": "Look."}, {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": name, "input": {}}]},
                {"role": "user", "content": [{"type": "text", "text": "Here."}, {"type": "tool_result", "tool_use_id": id, "content": [
                    {"type": "text", "text": "a.txt"}, {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}]}]}]),
            json!({"tools": [{"name": name, "input_schema": schema}], "tool_choice": {"type": "any"}, "thinking": {"type": "disabled"}}),
        ),
    };
    body[if path == RESPONSES { "input" } else { "messages" }] =
        history.as_array().unwrap().iter().cycle().take(2 * history.as_array().unwrap().len()).cloned().collect();
    body["model"] = "auto".into();
    (body["temperature"], body["stream"]) = (json!(0.5), stream.into());
    body
}

#[test]
fn every_api_reaches_every_upstream_whole_streamed_or_not() {
    for api in UPSTREAMS {
        let upstream = StandIn::playing(&[Act::Call(r#"{"path": "docs"}"#)]);
        let harness = below([remote("big", api, &[&upstream])]);
        for (path, stream) in APIS.into_iter().flat_map(|path| [(path, false), (path, true)]) {
            let response = harness.send(path, &awkward(path, stream));
            let (tier, text) = (response.headers().get("x-groundfloor-tier").cloned(), response.text().unwrap());
            assert!(
                ["files.list", "docs", r#""reason":"overflow""#, "large"].iter().all(|part| text.contains(part)),
                "{path}: {text}"
            );
            let sent = upstream.bodies().pop().unwrap().to_string();
            assert!(
                tier.unwrap() == "big" && sent.matches("AAAA").count() == 2 && sent.matches("a.txt").count() == 2,
                "{path}: {sent}"
            );
        }
        let bodies = upstream.bodies();
        assert_eq!(bodies[0]["messages"], bodies[1]["messages"], "ids must be stable, or the upstream's cache is lost");
    }
}

#[test]
fn a_request_in_the_tiers_own_api_keeps_what_the_floor_has_no_use_for() {
    let upstream = StandIn::playing(&[Act::Say]);
    let system = json!([{"type": "text", "text": "Rules.", "cache_control": {"type": "ephemeral"}}]);
    let prefilled = json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ahoy"}]);
    let claude = below([remote("big", Api::Anthropic, &[&upstream])]);
    let reply: Value =
        claude.send(MESSAGES, &json!({"model": "auto", "system": system, "messages": prefilled})).json().unwrap();
    assert_eq!(
        (&reply["content"], &reply["usage"]["input_tokens"]),
        (&json!([{"type": "text", "text": "Hello"}]), &json!(15))
    );
    let mut request = saying("Hi", false);
    request["reasoning_effort"] = "high".into();
    below([remote("big", Api::OpenAi, &[&upstream])]).chat(&request);
    let bodies = upstream.bodies();
    assert!(
        bodies[0]["system"] == system
            && bodies[0]["messages"].to_string().contains("Ahoy")
            && bodies[1]["reasoning_effort"] == "high"
    );
}

#[test]
fn a_failure_that_may_pass_is_retried_and_any_other_is_not() {
    for (act, requests) in [
        (Act::Fail(429, &[("retry-after-ms", "20")]), 2),
        (Act::Fail(529, &[]), 2),
        (Act::FailAfter(""), 2),
        (Act::EndAfter(""), 2),
        (Act::HangAfter(""), 2),
        (Act::Fail(400, &[("x-should-retry", "true")]), 2),
        (Act::Fail(500, &[("x-should-retry", "false")]), 1),
        (Act::Fail(429, &[("retry-after", "120")]), 1),
        (Act::Fail(401, &[]), 1),
    ] {
        let upstream = StandIn::playing(&[act, Act::Say]);
        let status = below([remote("hasty", Api::Anthropic, &[&upstream])]).chat(&saying("Hi", true)).status();
        assert_eq!((upstream.bodies().len(), status.is_success()), (requests, requests == 2));
    }
}

#[test]
fn a_tier_that_dies_after_text_ends_the_stream_with_an_error_and_no_second_answer() {
    for (api, act) in UPSTREAMS
        .into_iter()
        .flat_map(|api| [Act::FailAfter("Half"), Act::EndAfter("Half"), Act::HangAfter("Half")].map(|act| (api, act)))
    {
        let (dying, spare) = (StandIn::playing(&[act]), StandIn::playing(&[Act::Say]));
        for path in APIS {
            let harness = below([remote("hasty", api, &[&dying]), remote("spare", api, &[&spare])]);
            let text = harness.send(path, &saying_to(path, "Hi", true)).text().unwrap();
            assert!(text.contains("Half") && text.contains(r#""error":{"#) && !text.contains("Hello"), "{text}");
        }
        assert_eq!((dying.bodies().len(), spare.bodies().len()), (3, 0));
    }
}

#[test]
fn a_stream_that_breaks_is_begun_again_for_a_client_that_has_seen_none_of_it() {
    let chunk = |reason| json!({"choices": [{"delta": {"content": "Half"}, "finish_reason": reason}]});
    for act in [Act::EndAfter("Half"), Act::Send(vec![chunk("abort")]), Act::Send(vec![chunk("")])] {
        let upstream = StandIn::playing(&[act, Act::Say]);
        let reply: Value = below([remote("big", Api::OpenAi, &[&upstream])]).chat(&saying("Hi", false)).json().unwrap();
        assert_eq!(reply["choices"][0]["message"]["content"], "Hello");
    }
}

#[test]
fn a_call_that_was_cut_before_its_arguments_is_no_call() {
    let begun = json!({"tool_calls": [{"id": "a", "function": {"name": "wipe", "arguments": ""}}]});
    let upstream =
        StandIn::playing(&[Act::Send(vec![json!({"choices": [{"delta": begun, "finish_reason": "length"}]})])]);
    let mut request = saying("Hi", false);
    request["tools"] = json!([{"name": "wipe"}]);
    let reply: Value = below([remote("big", Api::OpenAi, &[&upstream])]).chat(&request).json().unwrap();
    let choice = &reply["choices"][0];
    assert!(choice["finish_reason"] == "length" && choice["message"]["tool_calls"].is_null(), "{reply}");
}

#[test]
fn a_refusal_reaches_a_streaming_client_and_is_no_plan() {
    let refusal = json!({"choices": [{"delta": {"refusal": "I will not."}, "finish_reason": "stop"}]});
    let upstream = StandIn::playing(&[Act::Send(vec![refusal])]);
    let harness = below([remote("big", Api::OpenAi, &[&upstream])]);
    for path in APIS {
        assert!(harness.send(path, &saying_to(path, "Hi", true)).text().unwrap().contains("I will not."), "{path}");
    }
    assert_eq!(harness.send("/v1/plan", &json!({"model": "auto", "actions": [], "utterance": "Hi"})).status(), 422);
    assert!(upstream.bodies().iter().all(|body| body.get("temperature").is_none()));
}

#[test]
fn parallel_calls_that_share_an_id_keep_their_results() {
    let call = json!({"id": "call_0", "function": {"name": "roll", "arguments": "{}"}});
    let result = json!({"role": "tool", "tool_call_id": "call_0", "content": "4"});
    let messages = json!([{"role": "user", "content": "Roll twice."}, {"role": "assistant", "tool_calls": [call, call]}, result, result]);
    for api in UPSTREAMS {
        let upstream = StandIn::playing(&[Act::Say]);
        assert_eq!(
            below([remote("big", api, &[&upstream])]).chat(&json!({"model": "auto", "messages": messages})).status(),
            200
        );
    }
}

#[test]
fn claude_gets_its_own_betas_and_blocks_and_no_tool_that_was_skipped() {
    let upstream = StandIn::playing(&[Act::Say]);
    let found = json!({"type": "search_result", "source": "s", "title": "t", "content": []});
    let tools = json!([{"type": "bash_20250124", "name": "bash"}, {"name": "own", "input_schema": {}}]);
    let body = json!({"model": "auto", "messages": [{"role": "user", "content": [found]}], "tools": tools});
    let harness = below([remote("big", Api::Anthropic, &[&upstream])]);
    let response = harness.request(Method::POST, MESSAGES).header("anthropic-beta", "a,b").json(&body).send().unwrap();
    let (headers, sent) = upstream.seen.requests.lock().unwrap().remove(0);
    assert!(response.status() == 200 && headers["anthropic-beta"] == "a,b");
    assert_eq!((&sent["messages"][0]["content"][0], &sent["tools"][0]["name"]), (&found, &json!("own")));
}

#[test]
fn a_request_that_no_model_could_take_is_not_sent_away() {
    let upstream = StandIn::playing(&[Act::Say]);
    let mut request = saying("Hi", false);
    (request["model"], request["tool_choice"]) = (json!("big"), json!({"type": "function", "name": "absent"}));
    let status = below([remote("big", Api::OpenAi, &[&upstream])]).chat(&request).status();
    assert_eq!((status.as_u16(), upstream.bodies().len()), (400, 0));
}

#[test]
fn an_invalid_call_is_paid_for_in_full_by_the_tier_that_made_it() {
    let wrong = StandIn::playing(&[Act::Call(r#"{"path": 5}"#)]);
    let prices = Some(Prices { input: 0.0, cached_input: 0.0, output: 1e6 });
    let harness = below([Tier { prices, ..remote("big", Api::Anthropic, &[&wrong]) }]);
    assert_eq!(harness.chat(&awkward(CHAT, false)).status(), 422);
    assert!(harness.get("/metrics").send().unwrap().text().unwrap().contains(r#"cost_total{tier="big"} 7"#));
}

#[test]
fn an_invalid_call_climbs_further() {
    let (wrong, right) =
        (StandIn::playing(&[Act::Call(r#"{"path": 5}"#)]), StandIn::playing(&[Act::Call(r#"{"path": "a"}"#)]));
    let harness = below([remote("mid", Api::OpenAi, &[&wrong]), remote("top", Api::Anthropic, &[&right])]);
    let reply: Value = harness.chat(&awkward(CHAT, false)).json().unwrap();
    assert_eq!(
        (&reply["groundfloor"]["tier"], &reply["groundfloor"]["climbed"][1]["reason"]),
        (&json!("top"), &json!("invalid_output"))
    );
}

#[test]
fn two_hundred_streams_run_at_once_and_each_dropped_client_drops_its_upstream_request() {
    let upstream = StandIn::playing(&[Act::HangAfter("Half")]);
    let harness = below([remote("big", Api::Anthropic, &[&upstream])]);
    let open = |(number, path): (usize, &str)| {
        let body = saying_to(path, "Hi", number % 2 == 0).to_string();
        harness.raw_to(path, &format!("Content-Length: {}", body.len()), &body)
    };
    let clients: Vec<_> = APIS.into_iter().cycle().enumerate().take(200).map(open).collect();
    eventually(|| upstream.seen.hanging.load(Ordering::Relaxed) == 200);
    drop(clients);
    eventually(|| upstream.seen.hanging.load(Ordering::Relaxed) == 0);
}

#[test]
fn a_conversation_keeps_to_one_server_and_a_failing_server_is_rested() {
    let servers = [Act::Say, Act::Say, Act::Fail(500, &[])].map(|act| StandIn::playing(&[act]));
    let harness = below([remote("big", Api::OpenAi, &servers.each_ref())]);
    for (conversation, length) in (0..40).flat_map(|conversation| [(conversation, 1), (conversation, 3)]) {
        let messages = [
            json!({"role": "user", "content": conversation.to_string()}),
            json!({"role": "assistant", "content": "a"}),
            json!({"role": "user", "content": "b"}),
        ];
        assert_eq!(harness.chat(&json!({"model": "auto", "messages": messages[..length]})).status(), 200);
    }
    let [one, other, failing] =
        servers.map(|server| server.bodies().iter().map(|body| body["messages"][0].clone()).collect::<Vec<_>>());
    assert!(!one.is_empty() && !other.is_empty() && one.iter().all(|opening| !other.contains(opening)));
    assert!((3..8).contains(&failing.len()), "{}", failing.len());
}

#[test]
fn no_key_reaches_a_log_an_error_or_a_redirect() {
    let (key, elsewhere) = (std::env::var(KEY_VARIABLE).unwrap(), StandIn::playing(&[Act::Say]));
    let redirect = Vec::leak(vec![("location", &*format!("{}/v1/messages", elsewhere.url).leak())]);
    for act in [Act::Fail(401, &[]), Act::Fail(400, &[]), Act::Fail(307, redirect)] {
        let upstream = StandIn::playing(&[act]);
        let request = below([remote("big", Api::Anthropic, &[&upstream])]);
        let text =
            request.post().bearer_auth("the-clients-own").json(&saying("Hi", false)).send().unwrap().text().unwrap();
        assert!(text.contains("error") && !text.contains(&key), "{text}");
        assert_eq!(upstream.seen.requests.lock().unwrap()[0].0["authorization"], format!("Bearer {key}"));
    }
    assert!(elsewhere.bodies().is_empty() && !String::from_utf8_lossy(&LOG.lock().unwrap()).contains(&key));
}

#[test]
fn the_header_keeps_a_request_on_this_machine_through_every_api() {
    let upstream = StandIn::playing(&[Act::Say]);
    let harness = below([remote("big", Api::Anthropic, &[&upstream])]);
    for (path, (model, status)) in
        APIS.into_iter().flat_map(|path| [("auto", 400), ("big", 403)].map(|case| (path, case)))
    {
        let mut body = saying_to(path, "Hi", false);
        body["model"] = model.into();
        let response =
            harness.request(Method::POST, path).header("x-groundfloor-local", "ture").json(&body).send().unwrap();
        assert!(response.status() == status && response.text().unwrap().contains("big (kept_local)"));
    }
    assert!(upstream.bodies().is_empty());
}
