use groundfloor_core::*;
use serde_json::{Value, json};

use crate::script::*;

fn planning(elements: &[&str], utterance: &str) -> Turn {
    let screen =
        Screen { elements: elements.iter().map(|line| line.to_string()).collect(), utterance: utterance.into() };
    let press = tool("press", "Presses.", json!({"target": {"type": "string"}, "times?": {"type": "integer"}}));
    Turn { format: Format::Plan, ..Turn::new(vec![Message::User(screen.message())], vec![press]) }
}

fn writing(plan: Value) -> Script {
    Script { json: plan, ..Script::calling("press", json!({})) }
}

#[test]
fn an_action_loses_the_arguments_that_were_not_said() {
    let payload = |args| json!({"name": "press", "args": args});
    let model = writing(
        json!({"intent": "action", "payload": payload(json!({"target": "Save", "times": 2})), "spokenText": "ok"}),
    );
    let reply = model.take(&planning(&["[0] button|1,1|Save|"], "save it"));
    let due = json!({"spokenText": "ok", "intent": "action", "payload": payload(json!({"target": "Save"}))});
    assert_eq!((reply.text, reply.calls.len()), (due.to_string(), 0));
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
