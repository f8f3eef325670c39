use groundfloor_core::*;
use serde_json::json;

use crate::script::*;

#[test]
fn a_tool_is_polled_until_its_result_stops_changing() {
    let model = Script { effect: "Read", ..Script::calling("list", json!({})).then("copy", json!({"to": "/a"})) };
    let next = |results: &[&str]| {
        let turn =
            results.iter().fold(asking("wait for /a"), |turn, result| having_called(turn, "list", json!({}), result));
        model.try_turn(&turn, certain(&[("go_on", 5.0)])).unwrap()
    };
    for results in [&["running"][..], &["running", "running"], &["10%", "20%", "30%", "40%"]] {
        assert_eq!(calls(&next(results)), json!([["list", {}]]));
    }
    let stuck = next(&["running"; 3]);
    assert!(stuck.calls.is_empty() && report(&stuck).notes[0].contains("same result"), "{stuck:?}");
    assert!(model.last_prompt().messages.last().unwrap().text().contains("what was not done"));
}

#[test]
fn a_failure_is_never_guessed_from_a_results_words() {
    let model = Script::calling("copy", json!({"to": "/a"}));
    let take = |status, go_on| {
        let mut turn = having_called(asking("copy it to /a"), "copy", json!({"to": "/a"}), "");
        let call_id = turn.messages[1].calls()[0].id.clone();
        turn.messages[2] = Message::ToolResult { call_id, text: "Copied: Login error".into(), status };
        model.prompts.lock().unwrap().clear();
        let reply = model.try_turn(&turn, certain(&[("go_on", go_on), ("right", 1.0)])).unwrap();
        (decision(&reply), model.was_told("what was not done"))
    };
    assert_eq!(take(Status::Unknown, -1.0), (Decision::Answer, false));
    assert_eq!(take(Status::Failed, -1.0), (Decision::Answer, true));
    assert!(model.was_told("Error: Copied"));
    assert_eq!(take(Status::Unknown, 3.0), (Decision::Confirm, false));
    assert_eq!(take(Status::Failed, 3.0), (Decision::Call, false));
}

#[test]
fn results_are_shown_in_the_order_of_their_calls_and_in_letters() {
    let made = vec![Call::new("list", "{}"), Call::new("list", "{}")];
    let results = [Message::result(&made[1].id, "second"), Message::result(&made[0].id, r#""caf\u00e9""#)];
    let mut turn = asking("list both");
    turn.messages.push(Message::Assistant { text: String::new(), calls: made });
    turn.messages.extend(results);
    let model = Script { urge: -16.0, ..Script::calling("list", json!({})) };
    model.take(&turn);
    let shown: Vec<String> = model.last_prompt().messages[2..4].iter().map(|result| result.text().into()).collect();
    assert_eq!(shown, ["\"café\"", "second"]);
}

#[test]
fn an_unsure_turn_ends_before_any_text_but_a_question_is_put() {
    let (model, heads) = (Script::calling("copy", json!({"to": "/a"})), || certain(&[("right", 0.0)]));
    let take = |said, least_confidence| model.try_turn(&Turn { least_confidence, ..asking(said) }, heads());
    assert_eq!(take("copy it to /a", 0.6), Err(Error::Unsure(0.5)));
    assert_eq!(take("copy it to /a", 0.5).unwrap().calls.len(), 1);
    assert_eq!(report(&take("copy it", 1.0).unwrap()).decision, Decision::Ask);
}

#[test]
fn an_explanation_says_where_each_value_came_from_and_gives_the_reasons() {
    let model = Script::calling("copy", json!({"to": "/a", "tries": 3}));
    let reply = model.take(&Turn { explain: true, ..asking("copy it to /a") });
    let Explanation { drafts, reasons, .. } = report(&reply).explanation.as_ref().unwrap();
    let said: Vec<_> = drafts[0].values.iter().map(|value| (&*value.argument, &*value.source, value.fate)).collect();
    assert_eq!(said, [("to", "the user's words", Fate::Kept), ("tries", "the model", Fate::Dropped)]);
    assert_eq!(drafts[1].arguments, json!({"to": "/a"}));
    assert!(reasons[0].contains("nobody asked for copy.tries") && reasons[1].contains("copy writes"), "{reasons:?}");
}
