//! Daily caps and costs, against stand-ins that break, hang and cache.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use groundfloor::{Floor, FloorOptions, Ladder, Ledger, Prices, Tier};
use groundfloor_core::{Api, Calibration, Opaque};
use groundfloor_remote::{Endpoint, Remote, RemoteWriter};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::*;
use crate::stand_in::{Act, StandIn};
use crate::tiers::remote;

const PRICES: Prices = Prices { input: 3.0, cached_input: 0.3, output: 15.0 };

/// The price of the prompt of `long_request`.
const LONG_PROMPT: f64 = 0.12;

struct Paid {
    harness: Harness,
    ledger: Ledger,
    tier: String,
    _folder: TempDir,
}

impl Paid {
    fn new(tier: Tier, daily_cap: Option<f64>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (ledger, name) = (Ledger::at(folder.path().join("spending.json")), tier.name.clone());
        let mut ladder = Ladder::new(vec![Tier { prices: Some(PRICES), daily_cap, ..tier }]);
        ladder.ledger = Some(ledger.clone());
        Self { harness: Harness::of_ladder(settings(), ladder), ledger, tier: name, _folder: folder }
    }

    #[track_caller]
    fn assert_spent(&self, due: f64) {
        let spent = self.ledger.spent(&self.tier).unwrap();
        assert!((spent - due).abs() <= due / 100.0, "{spent} is not {due}");
    }
}

fn long_request() -> Value {
    saying(&"word".repeat(40_000), false)
}

#[test]
fn a_hundred_requests_at_once_pass_the_cap_by_one_turn_at_most() {
    for (max_tokens, most_tokens, admitted) in [(json!(8192), 8192, 1), (json!(null), 8192, 1), (json!(1000), 1000, 7)]
    {
        let upstream = StandIn::playing(&[Act::HangAfter("Half")]);
        let paid = Paid::new(remote("big", Api::OpenAi, &[&upstream]), Some(0.10));
        let mut body = saying("Hi", true);
        body["max_tokens"] = max_tokens;
        let mut clients: Vec<_> = (0..100).map(|_| paid.harness.raw_chat(&body)).collect();
        assert_eq!(clients.iter_mut().map(raw_status).filter(|&status| status == 200).count(), admitted);
        assert!(upstream.bodies().iter().all(|body| body["max_tokens"] == most_tokens));
        drop(clients);
        eventually(|| upstream.seen.hanging.load(Ordering::Relaxed) == 0);
        eventually(|| paid.ledger.spent("big").unwrap() < 0.001);
    }
}

#[test]
fn every_try_that_a_model_worked_on_is_booked_and_then_the_cap_bars_the_tier() {
    let arguments = json!({"tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "word".repeat(2000)}}]});
    let broken_call = Act::Send(vec![json!({"choices": [{"delta": arguments}]})]);
    for (acts, due) in [
        (vec![broken_call], 2.0 * (LONG_PROMPT + 0.03)),
        (vec![Act::HangAfter("")], 2.0 * LONG_PROMPT),
        (vec![Act::Fail(504, &[])], 2.0 * LONG_PROMPT),
        (vec![Act::EndAfter(""), Act::Say], 2.0 * LONG_PROMPT),
        (vec![Act::Fail(429, &[("retry-after-ms", "1")]), Act::Say], LONG_PROMPT),
    ] {
        let upstream = StandIn::playing(&acts);
        let paid = Paid::new(remote("hasty", Api::OpenAi, &[&upstream]), Some(0.10));
        paid.harness.chat(&long_request());
        paid.assert_spent(due);
        refusal(paid.harness.chat(&long_request()), 403, "tier_not_allowed");
        assert_eq!(upstream.bodies().len(), 2);
    }
}

#[test]
fn a_tier_without_a_cap_is_counted_and_a_refused_request_is_free() {
    let upstream = StandIn::playing(&[Act::Fail(400, &[]), Act::Say]);
    let paid = Paid::new(remote("big", Api::OpenAi, &[&upstream]), None);
    for due in [0.0, LONG_PROMPT] {
        paid.harness.chat(&long_request());
        paid.assert_spent(due);
    }
    assert!(upstream.bodies().iter().all(|body| body.get("max_tokens").is_none()));
}

#[test]
fn writing_to_the_cache_costs_more_than_plain_input() {
    let by_lifetime = json!({"ephemeral_5m_input_tokens": 400_000, "ephemeral_1h_input_tokens": 100_000});
    let usage = json!({"input_tokens": 0, "cache_creation_input_tokens": 500_000, "cache_creation": by_lifetime});
    let upstream = StandIn::playing(&[Act::Send(vec![
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
    ])]);
    let paid = Paid::new(remote("big", Api::Anthropic, &[&upstream]), None);
    paid.harness.chat(&saying("Hi", false));
    paid.assert_spent(0.4 * 3.75 + 0.1 * 6.0);
}

#[test]
fn every_prompt_of_a_grounded_tier_is_booked() {
    let writing = |json: &str| {
        let usage = json!({"prompt_tokens": 10_000, "completion_tokens": 0});
        Act::Send(vec![json!({"choices": [{"delta": {"content": json}, "finish_reason": "stop"}], "usage": usage})])
    };
    let upstream = StandIn::playing(&[writing(r#"{"function": "light"}"#), writing(r#"{"room": "hall"}"#)]);
    let endpoint = Endpoint::new(Api::OpenAi, vec![upstream.url.parse().unwrap()], "m".into());
    let backend = Opaque(RemoteWriter { remote: Remote::new(&endpoint).unwrap(), window: 4096 });
    let floor = Floor::new(Box::new(backend), None, Calibration::default(), FloorOptions::default());
    let paid = Paid::new(Tier::local("served", "m", Arc::new(floor)), Some(5.0));

    let mut request = saying("Light the hall", false);
    let parameters = json!({"properties": {"room": {"type": "string"}}, "required": ["room"]});
    request["tools"] = json!([{"name": "light", "parameters": parameters}, {"name": "lock"}]);
    request["tool_choice"] = "required".into();
    paid.harness.chat(&request);
    assert!(upstream.bodies().len() > 1);
    paid.assert_spent(0.03 * upstream.bodies().len() as f64);
}
