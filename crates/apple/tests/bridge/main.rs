//! The real `foundation-models` crate and our backend, linked against a fake bridge. `scripts/check-apple` runs it.

#![allow(clippy::unwrap_used, clippy::undocumented_unsafe_blocks, unsafe_op_in_unsafe_fn)]

#[path = "../checker/mod.rs"]
mod checker;
mod fake;

use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use fake::{Act, LIVE, Script, script};
use groundfloor_core::*;
use serde_json::json;

fn writes(texts: &[&str]) -> Act {
    Act::Write(texts.iter().map(ToString::to_string).collect())
}

fn saying(text: &str) -> Turn {
    Turn::new(vec![Message::User(text.into())], Vec::new())
}

fn as_json(turn: Turn) -> Turn {
    let schema = json!({"type": "object", "properties": {"note": {"type": ["string", "null"]}}, "required": ["note"]});
    Turn { format: Format::JsonSchema { schema, strict: false }, ..turn }
}

/// Runs `test` on a floor under this script, and checks that every handle is released afterwards.
fn under<T>(given: Script, test: impl FnOnce(&Floor) -> T) -> (T, Script) {
    static BRIDGE: Mutex<()> = Mutex::new(());
    let _bridge = BRIDGE.lock().unwrap_or_else(PoisonError::into_inner);
    *script() = given;
    let outcome =
        test(&Floor::new(groundfloor_apple::system().unwrap(), None, Calibration::default(), FloorOptions::default()));
    eventually(|| LIVE.load(Ordering::SeqCst) == 0);
    (outcome, std::mem::take(&mut script()))
}

fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(10), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn take(turn: &Turn, acts: impl IntoIterator<Item = Act>) -> (Result<Reply, Error>, Script) {
    under(Script { acts: acts.into_iter().collect(), ..Script::default() }, |floor| {
        let mut sent = String::new();
        floor.respond(turn, &Cancel::default(), &mut |text| sent += text).inspect(|reply| assert_eq!(sent, reply.text))
    })
}

#[test]
fn text_streams_up_to_a_stop_string_with_the_history_in_a_transcript() {
    let history = vec![
        Message::System("Be brief.".into()),
        Message::User("Hi".into()),
        Message::Assistant { text: "Hello".into(), calls: Vec::new() },
        Message::User("Count".into()),
    ];
    let (reply, played) = take(
        &Turn { stop: vec!["3, 4".into()], ..Turn::new(history, Vec::new()) },
        [writes(&["1, 2", "1, 2, 3", "1, 2, 3, 4, 5"])],
    );
    assert_eq!(reply.map(|reply| (reply.text, reply.finish)), Ok(("1, 2, ".into(), Finish::Stop)));
    let entries = played.transcripts.last().unwrap()["transcript"]["entries"].as_array().unwrap().clone();
    assert_eq!(
        entries.iter().map(|entry| entry["role"].as_str().unwrap()).collect::<Vec<_>>(),
        ["instructions", "user", "response"]
    );
    let options = &played.requests[0]["options"];
    assert!(options["sampling"]["mode"] == "greedy" && options["maximumResponseTokens"].is_u64(), "{options}");
}

#[test]
fn a_grounded_call_takes_a_new_session_and_a_schema_of_the_dialect_at_each_step() {
    let parameters = json!({"properties": {"city": {"type": "string"}, "days": {"type": ["integer", "null"]}}, "required": ["city", "days"]});
    let tool = |name: &str| Tool {
        name: name.into(),
        description: name.into(),
        parameters: parameters.clone(),
        strict: true,
        effect: Some(Effect::Reads),
        ..Tool::default()
    };
    let turn = Turn {
        tools: vec![tool("weather"), tool("time")],
        tool_choice: ToolChoice::Required,
        ..saying("weather in Oslo")
    };
    let (reply, played) = take(&turn, [writes(&[r#"{"function": "weather"}"#]), writes(&[r#"{"city": "Oslo"}"#])]);
    assert_eq!(reply.unwrap().calls[0].arguments, r#"{"city": "Oslo", "days": null}"#);
    // One more was made to warm the model up.
    assert_eq!((played.requests.len(), played.transcripts.len()), (2, 3));
}

#[test]
fn every_error_is_mapped_by_its_code_or_by_its_words() {
    let cases = [
        (-5, "", "Overflow"),
        (-4, "", "Filtered"),
        (-10, "", "ContentFilter"),
        (-8, "", "Busy"),
        (-11, "", "Backend"),
        (-2, "", "Unavailable"),
        (-7, "", "Unavailable"),
        (-6, "", "Filtered"),
        (-12, "", "Invalid"),
        (-1, "", "Invalid"),
        (-9, "", "Backend"),
        (-3, "", "Unavailable"),
        (-13, "", "Backend"),
        (-99, "Exceeded the Context Size", "Overflow"),
        (-99, "A Guardrail was triggered", "Filtered"),
        (-99, "unsupported generation guide", "Invalid"),
        (-99, "SensitiveContentAnalysisML error 15", "Unavailable"),
        (-99, "who knows", "Backend"),
    ];
    for ((code, message, due), turn) in
        cases.into_iter().flat_map(|case| [(case, saying("Hi")), (case, as_json(saying("Hi")))])
    {
        let found = take(&turn, [Act::Fail(Vec::new(), code, message)])
            .0
            .map_or_else(|error| format!("{error:?}"), |reply| format!("{:?}", reply.finish));
        assert!(found.starts_with(due), "{code} {message}: {found}");
    }
}

#[test]
fn a_failure_after_some_text_ends_the_reply_and_a_rewrite_fails_it() {
    let finish = |code| take(&saying("Hi"), [Act::Fail(vec!["So".into()], code, "")]).0.unwrap().finish;
    assert_eq!([finish(-5), finish(-4)], [Finish::Length, Finish::ContentFilter]);
    assert!(matches!(take(&saying("Hi"), [writes(&["One two", "Other words"])]).0, Err(Error::Backend(_))));
}

#[test]
fn json_that_reaches_the_cap_is_cut_though_it_parses() {
    let junk = writes(&[&json!({"note": "la ".repeat(9)}).to_string()]);
    assert_eq!(take(&Turn { max_tokens: Some(10), ..as_json(saying("Hi")) }, [junk]).0.unwrap().finish, Finish::Length);
}

#[test]
fn the_window_is_the_largest_ever_reported_and_an_oversized_prompt_is_never_sent() {
    for cannot_count in [false, true] {
        let (windows, played) = under(Script { cannot_count, ..Script::default() }, |floor| {
            let overflow = floor.respond(&saying(&"word ".repeat(5000)), &Cancel::default(), &mut |_| {});
            assert!(matches!(overflow, Err(Error::Overflow { window: 4096, .. })), "{overflow:?}");
            [0, 8192, 0].map(|window| {
                script().window = window;
                floor.window()
            })
        });
        assert_eq!((windows, played.requests.len()), ([4096, 8192, 8192], 0));
    }
}

#[test]
fn a_cancelled_turn_cancels_its_task_streamed_or_guided() {
    for turn in [saying("Hi"), as_json(saying("Hi"))] {
        under(Script { acts: [Act::Endless].into(), ..Script::default() }, |floor| {
            let cancel = Cancel::default();
            std::thread::scope(|scope| {
                scope.spawn(|| (eventually(|| !script().requests.is_empty()), cancel.cancel()));
                assert_eq!(floor.respond(&turn, &cancel, &mut |_| {}), Err(Error::Cancelled));
            });
            eventually(|| script().cancelled == 1);
        });
    }
}

#[test]
fn an_unavailable_model_gives_its_reason_and_its_cure() {
    for (availability, words) in
        [(1, "embedded engine"), (2, "System Settings"), (3, "few minutes"), (-1, "macOS 26"), (77, "no reason")]
    {
        let (outcome, _) = under(Script { availability, ..Script::default() }, |floor| {
            floor.respond(&saying("Hi"), &Cancel::default(), &mut |_| {})
        });
        assert!(matches!(&outcome, Err(Error::Unavailable(message)) if message.contains(words)), "{outcome:?}");
    }
}
