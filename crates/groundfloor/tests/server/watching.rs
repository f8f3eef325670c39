//! Metrics, the status page's guard, and recording.

use std::os::unix::fs::PermissionsExt;

use groundfloor::server::Settings;
use groundfloor::{Call, Error, Finish, Ladder, Prices, Reply, Tier, Usage};
use groundfloor_gate::{Exchange, Outcome, PlannerFiles, Row, Rules, load};
use serde_json::{Value, json};

use crate::harness::*;

fn lighting() -> Reply {
    let usage = Usage { prompt_tokens: 1000, ..Usage::default() };
    Reply { calls: vec![Call::new("light", r#"{"room": "hall"}"#)], finish: Finish::ToolCalls, usage, ..answer("") }
}

/// Takes an easy turn on the floor and a hard one above it.
fn after_two_turns(settings: Settings) -> Harness {
    let floor =
        scripted(|turn, _, _| if turn.messages[0].text() == "hard" { Err(Error::Unsure(0.1)) } else { Ok(lighting()) });
    let prices = Some(Prices { input: 2000.0, cached_input: 0.0, output: 0.0 });
    let tiers = vec![
        Tier::local("floor", "<small>", floor),
        Tier { prices, ..Tier::local("big", "large", scripted(|_, _, _| Ok(lighting()))) },
    ];
    let harness = Harness::of_ladder(settings, Ladder::new(tiers));
    for text in ["easy", "hard"] {
        let mut request = saying(text, false);
        request["tools"] = json!([{"name": "light", "parameters": {"properties": {"room": {}}}}]);
        assert_eq!(harness.post().bearer_auth("k").json(&request).send().unwrap().status(), 200);
    }
    harness
}

#[test]
fn metrics_and_the_page_count_turns_reasons_and_money_behind_the_key() {
    let harness = after_two_turns(Settings { key: Some("k".into()), ..settings() });
    let metrics = harness.get("/metrics").bearer_auth("k").send().unwrap().text().unwrap();
    let due = [
        r#"turns_total{tier="big",decision="call"} 1"#,
        r#"climbs_total{tier="floor",reason="unsure"} 1"#,
        r#"cost_total{tier="big"} 2"#,
        "saved_total 2",
    ];
    assert!(due.iter().all(|line| metrics.contains(line)), "{metrics}");
    assert!(["/", "/metrics"].iter().all(|path| harness.get(path).send().unwrap().status() == 401));
    let page = harness.get("/").basic_auth("anyone", Some("k")).send().unwrap().text().unwrap();
    assert!(page.contains("&lt;small&gt;") && page.contains("was unsure") && !page.contains("hard"), "{page}");
}

#[test]
fn recorded_turns_are_cases_that_their_replies_pass_even_after_a_torn_line() {
    let folder = tempfile::tempdir().unwrap();
    let cases = folder.path().join("cases.jsonl");
    after_two_turns(Settings { record: Some(folder.path().into()), ..settings() });
    std::fs::write(&cases, std::fs::read_to_string(&cases).unwrap() + "{\"torn").unwrap();
    after_two_turns(Settings { record: Some(folder.path().into()), ..settings() });
    let exchange = Exchange {
        outcome: Outcome::Reply(lighting().into()),
        cold: false,
        seconds: None,
        cpu_seconds: None,
        peak_bytes: None,
    };
    let loaded = load(std::slice::from_ref(&cases), &PlannerFiles::default()).unwrap();
    assert_eq!(loaded.iter().filter(|case| Row::judge(case, exchange.clone(), Rules::default()).passed()).count(), 4);
    assert_eq!(cases.metadata().unwrap().permissions().mode() & 0o077, 0);
    let climbed = std::fs::read_to_string(folder.path().join("climbed.jsonl")).unwrap();
    let example: Value = climbed.lines().next().unwrap().parse().unwrap();
    assert_eq!((climbed.lines().count(), &example["messages"][0]["content"]), (2, &json!("hard")));
    assert_eq!(example["messages"][1]["tool_calls"][0]["function"]["name"], example["tools"][0]["function"]["name"]);
}

#[test]
fn a_last_case_that_an_editor_saved_without_its_newline_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let cases = folder.path().join("cases.jsonl");
    let count = || load(std::slice::from_ref(&cases), &PlannerFiles::default()).unwrap().len();
    after_two_turns(Settings { record: Some(folder.path().into()), ..settings() });
    std::fs::write(&cases, std::fs::read_to_string(&cases).unwrap().trim_end()).unwrap();
    after_two_turns(Settings { record: Some(folder.path().into()), ..settings() });
    assert_eq!(count(), 4);
    std::fs::write(&cases, std::fs::read_to_string(&cases).unwrap() + "{\"torn").unwrap();
    assert_eq!(count(), 4);
}
