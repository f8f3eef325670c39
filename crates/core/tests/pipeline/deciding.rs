use groundfloor_core::*;
use serde_json::json;

use crate::script::*;

fn copying() -> Script {
    Script::calling("copy", json!({"to": "/a"}))
}

#[test]
fn plain_chat_is_answered_with_no_draft() {
    let model = Script { urge: -16.0, ..copying() };
    let reply = model.take(&asking("hello"));
    assert_eq!((reply.text.as_str(), report(&reply).decision), ("Some words.", Decision::Answer));
    assert!(model.prompts.lock().unwrap().iter().all(|prompt| prompt.next == Next::Anything));
}

#[test]
fn a_deed_that_no_tool_does_is_refused_or_answered_under_a_warning() {
    let (model, turn) = (Script { agrees_to: Vec::new(), ..copying() }, asking("order a pizza"));
    let refused = model.try_turn(&turn, certain(&[("refuse", 5.0)])).unwrap();
    assert_eq!((report(&refused).decision, refused.calls.len()), (Decision::Refuse, 0));
    let unsure = model.try_turn(&turn, certain(&[("refuse", 0.0)])).unwrap();
    assert_eq!(report(&unsure).decision, Decision::Answer);
    assert!(model.last_prompt().messages.last().unwrap().text().contains("do not say that you did"));
}

#[test]
fn parallel_calls_end_at_a_duplicate_an_unknown_value_or_the_clients_wish() {
    let turn = asking("copy it to /a and /b");
    let count = |second: &str, turn: &Turn| {
        Script { parallel: 2, ..copying().then("copy", json!({"to": second})) }.take(turn).calls.len()
    };
    assert_eq!([count("/b", &turn), count("/a", &turn), count("/zzz", &turn)], [2, 1, 1]);
    let mut later = having_called(turn.clone(), "copy", json!({"to": "/b"}));
    later.messages.push(Message::User("now /a".into()));
    assert_eq!(count("/b", &later), 1);
    assert_eq!(count("/b", &Turn { parallel_calls: false, ..turn }), 1);
}

#[test]
fn a_call_is_not_repeated_in_a_circle() {
    let (model, going_on) = (copying().then("list", json!({})), || certain(&[("go_on", 5.0)]));
    let next = |turn: &Turn| calls(&model.try_turn(turn, going_on()).unwrap());
    let failed = having_called(asking("copy it to /a"), "copy", json!({"to": "/a"}));
    assert_eq!(next(&failed), json!([["list", {}]]));
    let listed = having_called(failed, "list", json!({}));
    assert_eq!(next(&listed), json!([["copy", {"to": "/a"}]]));
    let twice = having_called(having_called(listed, "copy", json!({"to": "/a"})), "list", json!({}));
    assert_eq!(next(&twice), json!([]));

    let mut asked_again = twice;
    asked_again.messages.push(Message::User("try once more".into()));
    assert_eq!(next(&asked_again), json!([["copy", {"to": "/a"}]]));
}

#[test]
fn an_unsure_destructive_call_is_confirmed_once() {
    let mut turn = asking("copy it to /a");
    turn.tools[0].destructive = true;
    let take = |turn: &Turn, right| copying().try_turn(turn, certain(&[("right", right)])).unwrap();
    assert_eq!(take(&turn, 5.0).calls.len(), 1);
    let reply = take(&turn, 0.0);
    assert_eq!(
        (report(&reply).decision, reply.calls.len(), report(&reply).confidence),
        (Decision::Confirm, 0, Some(0.5))
    );
    turn.messages.extend([Message::Assistant { text: reply.text, calls: Vec::new() }, Message::User("yes".into())]);
    assert_eq!(take(&turn, 0.0).calls.len(), 1);
}

#[test]
fn a_question_keeps_to_the_response_format() {
    let format = Format::JsonSchema { schema: json!({"required": ["say"]}), strict: false };
    let reply = Script { json: json!({"say": "Where?"}), ..copying() }.take(&Turn { format, ..asking("copy it") });
    assert_eq!((reply.text.as_str(), report(&reply).decision), (r#"{"say":"Where?"}"#, Decision::Ask));
}

#[test]
fn a_cut_call_ends_in_length() {
    let reply = copying().take(&Turn { max_tokens: Some(2), ..asking("copy it to /a") });
    assert_eq!((reply.finish, reply.calls.len()), (Finish::Length, 0));
}
