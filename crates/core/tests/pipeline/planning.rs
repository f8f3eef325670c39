use groundfloor_core::*;
use serde_json::{Value, json};

use crate::script::*;

fn planning(elements: &[&str], utterance: &str) -> Turn {
    let screen =
        Screen { elements: elements.iter().map(|line| line.to_string()).collect(), utterance: utterance.into() };
    let press =
        tool("press", "Presses an element.", json!({"target": {"type": "string"}, "times?": {"type": "integer"}}));
    Turn { format: Format::Plan, ..Turn::new(vec![Message::User(screen.message())], vec![press]) }
}

fn writing(plan: Value) -> Script {
    Script { json: plan, ..Script::calling("press", json!({})) }
}

fn plan_for(turn: &Turn, name: &'static str, arguments: Value, heads: &[(&str, f32)]) -> Value {
    let json = json!({"intent": "action", "spokenText": "ok"});
    let model = Script { json, agrees_to: vec!["07:00"], ..Script::calling(name, arguments) };
    let reply = model.try_turn(turn, certain(heads)).unwrap();
    assert!(reply.calls.is_empty());
    serde_json::from_str(&reply.text).unwrap()
}

#[test]
fn an_action_is_written_again_without_what_was_not_said() {
    let plan =
        plan_for(&planning(&["[0] button|1,1|Save|"], "save it"), "press", json!({"target": "Save", "times": 2}), &[]);
    let payload = json!({"name": "press", "args": {"target": "Save"}});
    assert_eq!(plan, json!({"spokenText": "ok", "intent": "action", "payload": payload}));
}

#[test]
fn a_converted_value_stays_and_a_bare_target_is_no_element() {
    let alarm = tool("alarm", "Sets an alarm.", json!({"time?": {"type": "string"}}));
    let turn = Turn { tools: vec![alarm], ..planning(&[], "wake me at seven") };
    assert_eq!(plan_for(&turn, "alarm", json!({"time": "07:00"}), &[])["payload"]["args"], json!({"time": "07:00"}));

    let translate = tool("translate", "", json!({"text": {"type": "string"}, "target": {"type": "string"}}));
    let turn = Turn { tools: vec![translate], ..planning(&[], "say Hello in French") };
    let arguments = json!({"text": "Hello", "target": "French"});
    assert_eq!(plan_for(&turn, "translate", arguments.clone(), &[])["payload"]["args"], arguments);
}

#[test]
fn an_action_that_lacks_a_value_or_is_too_risky_becomes_a_question() {
    let erase =
        Tool { effect: Some(Effect::Destroys), ..tool("erase", "Erases.", json!({"path": {"type": "string"}})) };
    let turn = Turn { tools: vec![erase], ..planning(&[], "erase /tmp") };
    let intent = |path, right| plan_for(&turn, "erase", json!({"path": path}), &[("right", right)])["intent"].clone();
    assert_eq!(
        [intent("/home", 9.0), intent("/tmp", 1.0), intent("/tmp", 9.0)],
        ["clarify", "confirm_destructive", "action"]
    );
}

#[test]
fn heads_overrule_the_models_own_intent_and_a_question_is_spoken() {
    let model = writing(json!({"intent": "action", "payload": {"question": "Which?", "topic": "target"}}));
    let reply =
        model.try_turn(&planning(&["[0] button|1,1|Save|"], "do it"), certain(&[("plan_clarify", 5.0)])).unwrap();
    let plan: Value = serde_json::from_str(&reply.text).unwrap();
    assert_eq!(
        (&plan["intent"], &plan["spokenText"], report(&reply).decision),
        (&json!("clarify"), &json!("Which?"), Decision::Ask)
    );
}

#[test]
fn nothing_is_pressed_on_an_empty_screen() {
    let reply = writing(json!({"intent": "action", "payload": {}, "spokenText": "ok"})).take(&planning(&[], "save it"));
    assert!(!reply.text.contains("\"action\"") && report(&reply).considered.is_empty(), "{reply:?}");
}
