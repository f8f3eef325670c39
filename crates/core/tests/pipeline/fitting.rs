use groundfloor_core::*;
use serde_json::json;

use crate::script::*;

fn among_a_thousand(request: &str) -> Turn {
    let mut turn = asking(request);
    let filler = |n| {
        tool(&format!("gadget_{n}"), &format!("Reads gauge {n} of the plant."), json!({"unit": {"type": "string"}}))
    };
    turn.tools.extend((0..997).map(filler).chain([tool("final_result", "Ends the run.", json!({}))]));
    turn
}

#[test]
fn a_thousand_tools_fit_and_those_used_or_listed_last_stay_on_offer() {
    let turn = having_called(among_a_thousand("copy the file to /a"), "gadget_500", json!({"unit": "bar"}), "4");
    let turn = Turn { tool_choice: ToolChoice::Required, ..turn };
    let reply = Script::calling("copy", json!({"to": "/a"})).take(&turn);
    assert_eq!(calls(&reply), json!([["copy", {"to": "/a"}]]));
    let considered = &report(&reply).considered;
    assert!(
        considered.len() < 20
            && ["gadget_500", "final_result"].iter().all(|name| considered.contains(&name.to_string()))
    );
}

#[test]
fn a_follow_up_finds_the_tool_of_the_request_before_it() {
    let mut turn = among_a_thousand("copy the file");
    turn.tools.reverse();
    turn.messages.extend([Message::Assistant { text: "Where?".into(), calls: Vec::new() }, Message::User("/a".into())]);
    assert_eq!(calls(&Script::calling("copy", json!({"to": "/a"})).take(&turn)), json!([["copy", {"to": "/a"}]]));
}

#[test]
fn a_model_that_would_not_call_from_a_menu_is_still_drafted() {
    let model = Script { urge: -16.0, ..Script::calling("copy", json!({"to": "/a"})) };
    assert_eq!(model.take(&among_a_thousand("copy the file to /a")).calls.len(), 1);
}

#[test]
fn a_forced_tool_needs_no_match() {
    let turn = Turn { tool_choice: ToolChoice::Named("gadget_7".into()), ..among_a_thousand("copy the file") };
    assert_eq!(Script::calling("gadget_7", json!({"unit": "bar"})).take(&turn).calls[0].name, "gadget_7");
}

#[test]
fn a_conversation_is_whole_or_refused_at_every_length() {
    for words in (0..700).step_by(7) {
        let request = format!("copy to /a {}", "please ".repeat(words));
        let model = Script { window: 600, ..Script::calling("copy", json!({"to": "/a"})) };
        match model.try_turn(&among_a_thousand(&request), Calibration::default()) {
            Ok(_) => assert!(model.was_told(&request)),
            Err(error) => assert!(matches!(error, Error::Overflow { .. }) && words > 540, "{words}: {error}"),
        }
    }
}

#[test]
fn a_warning_that_many_tools_share_is_still_shown() {
    let warning = "Caution: this permanently erases data and cannot be undone by anyone.";
    let tools = ["a", "b", "c"].map(|name| tool(name, &format!("{warning} Wipes disk {name}."), json!({})));
    let model = Script::calling("a", json!({}));
    model.take(&Turn::new(vec![Message::User("wipe a".into())], tools.into()));
    assert!(model.prompts.lock().unwrap()[0].cards[0]["description"].as_str().unwrap().starts_with(warning));
}
