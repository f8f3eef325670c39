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
fn several_calls_are_made_unless_the_client_wants_one() {
    let model = Script { parallel: 2, ..copying().then("copy", json!({"to": "/b"})) };
    let turn = asking("copy it to /a and /b");
    assert_eq!(model.take(&turn).calls.len(), 2);
    assert_eq!(model.take(&Turn { parallel_calls: false, ..turn }).calls.len(), 1);
}

#[test]
fn a_call_of_an_earlier_request_is_made_again_beside_a_new_one() {
    let earlier = having_called(asking("copy it to /b"), "copy", json!({"to": "/b"}), "ok");
    let turn = replying(earlier, "Done.", "now to /a and /b");
    let model = Script { parallel: 2, ..copying().then("copy", json!({"to": "/b"})) };
    assert_eq!(calls(&model.take(&turn)), json!([["copy", {"to": "/a"}], ["copy", {"to": "/b"}]]));
}

#[test]
fn a_write_can_be_made_twice_in_one_reply_and_a_read_cannot() {
    let count = |effect| Script { parallel: 2, effect, ..copying() }.take(&asking("copy it to /a twice")).calls.len();
    assert_eq!([count("Write"), count("Read")], [2, 1]);
}

#[test]
fn a_further_call_that_lacks_a_value_is_asked_about_or_noted() {
    let mut turn = asking("copy it to /a and set a timer");
    turn.tools.push(tool("timer", "Sets a timer.", json!({"minutes": {"type": "integer"}})));
    let reply = Script { parallel: 2, ..copying().then("timer", json!({"minutes": 5})) }.take(&turn);
    assert_eq!((decision(&reply), &report(&reply).missing[..]), (Decision::Ask, &["timer.minutes".to_owned()][..]));
    let reply = Script { parallel: 2, ..copying().then("copy", json!({"to": "/zzz"})) }
        .try_turn(&turn, certain(&[("right", 5.0)]));
    let reply = reply.unwrap();
    assert!(reply.calls.len() == 1 && report(&reply).notes[0].contains("copy.to"), "{reply:?}");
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
