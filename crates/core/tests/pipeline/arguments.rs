//! A call is made as written, written again, or put to the user. It is never edited.

use groundfloor_core::*;
use serde_json::{Value, json};

use crate::script::*;

fn offering(request: &str, name: &str, keys: Value) -> Turn {
    Turn::new(vec![Message::User(request.into())], vec![tool(name, "Does it.", keys)])
}

#[test]
fn a_call_is_written_again_without_what_nobody_asked_for() {
    let model = Script::calling("copy", json!({"to": "/srv/b", "tries": 3, "mode": "fast"}));
    let reply = model.take(&asking("copy it to /srv/b"));
    assert_eq!(calls(&reply), json!([["copy", {"to": "/srv/b", "mode": "fast"}]]));
    assert_eq!(report(&reply).dropped, ["copy.tries"]);
    let writings =
        model.prompts.lock().unwrap().iter().filter(|prompt| prompt.next == Next::Arguments("copy".into())).count();
    assert_eq!(writings, 2);
    assert_eq!(calls(&model.take(&asking("copy it to /srv/b, 3 goes")))[0][1]["tries"], 3);
}

#[test]
fn keys_in_objects_and_in_lists_of_objects_are_weighed_one_by_one() {
    let item = json!({"type": "object", "properties": {"name": {}, "size": {}}, "required": ["name"]});
    let keys =
        json!({"items": {"type": "array", "items": item}, "limits?": {"properties": {"files": {}, "bytes": {}}}});
    let written =
        json!({"items": [{"name": "Ana", "size": 4}, {"name": "Bo", "size": 9}], "limits": {"files": 3, "bytes": 50}});
    let reply = Script::calling("add", written).take(&offering("add Ana in 4, and Bo; at most 3", "add", keys));
    let due = json!({"items": [{"name": "Ana", "size": 4}, {"name": "Bo"}], "limits": {"files": 3}});
    assert_eq!(calls(&reply), json!([["add", due]]));
}

#[test]
fn a_limit_that_may_have_been_asked_for_is_never_taken_off_a_write() {
    let turn = asking("what would copying it to /srv/b do?");
    let mut model = Script::calling("copy", json!({"to": "/srv/b", "dryRun": true}));
    for log_odds in [-0.6, 0.0, 0.6] {
        let reply = model.try_turn(&turn, certain(&[("switch", log_odds), ("right", 5.0)])).unwrap();
        assert_eq!(reply.text, "Shall I copy (to: /srv/b, dry run: true)?");
    }
    model.agrees_to.push("option dryRun");
    assert_eq!(calls(&model.take(&turn)), json!([["copy", {"to": "/srv/b", "dryRun": true}]]));

    let turn = offering("delete logs older than a week", "delete_logs", json!({"max_age_days?": {"type": "integer"}}));
    let model = Script { effect: "Delete", ..Script::calling("delete_logs", json!({"max_age_days": 7})) };
    let take = |wanted| model.try_turn(&turn, certain(&[("wanted", wanted), ("right", 5.0)])).unwrap();
    assert_eq!(take(-1.2).text, "Shall I delete logs (max age days: 7)?");
    assert_eq!(calls(&take(3.0)), json!([["delete_logs", {"max_age_days": 7}]]));
}

#[test]
fn a_switch_that_the_model_left_off_stays_off() {
    let reply =
        Script::calling("copy", json!({"to": "/a"})).try_turn(&asking("copy to /a"), certain(&[("switch", 9.0)]));
    assert_eq!(calls(&reply.unwrap()), json!([["copy", {"to": "/a"}]]));
}

#[test]
fn ids_and_paths_are_left_as_the_model_wrote_them() {
    let turn = offering("block 00:1A:2B:3C:4D:5F", "block", json!({"mac": {"type": "string"}}));
    let turn = having_called(turn, "devices", json!({}), "00-1A-2B-3C-4D-5E");
    let written = json!({"mac": "00-1A-2B-3C-4D-5F"});
    let heads = certain(&[("go_on", 5.0), ("fits", 5.0)]);
    assert_eq!(
        calls(&Script::calling("block", written.clone()).try_turn(&turn, heads).unwrap()),
        json!([["block", written]])
    );

    let turn = offering("rename /srv/Report.txt to lower case", "rename", json!({"from": {}, "to": {}}));
    let written = json!({"from": "/srv/Report.txt", "to": "/srv/report.txt"});
    assert_eq!(calls(&Script::calling("rename", written.clone()).take(&turn)), json!([["rename", written]]));
}

#[test]
fn a_field_can_be_cleared() {
    let keys =
        json!({"id": {"type": "integer"}, "labels?": {"type": "array"}, "assignee?": {"type": ["string", "null"]}});
    for written in [json!({"id": 7, "labels": []}), json!({"id": 7, "assignee": null})] {
        let model =
            Script { agrees_to: vec!["that function", "ask for that"], ..Script::calling("update", written.clone()) };
        assert_eq!(
            calls(&model.take(&offering("clear that on 7", "update", keys.clone()))),
            json!([["update", written]])
        );
    }
}

#[test]
fn a_clock_a_changed_sign_and_the_assistants_own_words_ground_no_number() {
    let turn = |request| offering(request, "set", json!({"amount": {"type": "integer"}}));
    let missing =
        |amount: i32, turn: Turn| report(&Script::calling("set", json!({"amount": amount})).take(&turn)).missing.len();
    assert_eq!(missing(10, instructed(turn("set a timer"), "It is 10:30.")), 1);
    assert_eq!((missing(-50, turn("add 50")), missing(50, turn("add 50"))), (1, 0));
    assert_eq!(missing(15, replying(turn("hello"), "Most people pick 15.", "set a timer")), 1);
}

#[test]
fn a_strict_schemas_optional_key_becomes_null_and_no_question() {
    let turn = offering("list them", "list", json!({"limit": {"type": ["integer", "null"]}}));
    assert_eq!(calls(&Script::calling("list", json!({"limit": 10})).take(&turn)), json!([["list", {"limit": null}]]));
}

#[test]
fn an_invented_required_value_becomes_a_question_whose_answer_completes_the_call() {
    let (model, turn) = (Script::calling("copy", json!({"to": "/mnt/usb"})), asking("copy it"));
    let reply = model.take(&turn);
    assert_eq!(reply.text, "What should I use for to (The folder to copy into)?");
    assert_eq!((decision(&reply), &report(&reply).missing[..]), (Decision::Ask, &["copy.to".to_owned()][..]));
    assert_eq!(calls(&model.take(&replying(turn, &reply.text, "/mnt/usb"))), json!([["copy", {"to": "/mnt/usb"}]]));
}

#[test]
fn a_value_is_asked_for_wherever_the_schema_requires_it() {
    let own = json!({"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]});
    let other = json!({"properties": {"host": {}}, "required": ["host"]});
    let referring = json!({"$ref": "#/$defs/Copy", "$defs": {"Copy": own}});
    for parameters in [referring, json!({"allOf": [own, {"minProperties": 1}]}), json!({"oneOf": [other, own]})] {
        let mut turn = asking("copy it");
        turn.tools[0].parameters = parameters;
        let reply = Script::calling("copy", json!({"to": "/mnt/usb"})).take(&turn);
        assert_eq!((reply.calls.len(), &report(&reply).missing[..]), (0, &["copy.to".to_owned()][..]));
    }
}

#[test]
fn a_guessed_path_is_looked_for_only_with_a_tool_that_reads() {
    let model = Script::calling("copy", json!({"to": "notes/garden.md"})).then("list", json!({}));
    let take = |effect, turn: Turn| {
        let tools = vec![turn.tools[0].clone(), Tool { effect: Some(effect), ..turn.tools[1].clone() }];
        model.try_turn(&Turn { tools, ..turn }, certain(&[("given", 9.0), ("right", 5.0), ("go_on", 5.0)])).unwrap()
    };
    let turn = asking("copy it over my garden notes");
    assert_eq!(calls(&take(Effect::Reads, turn.clone())), json!([["list", {}]]));
    assert_eq!(decision(&take(Effect::Writes, turn.clone())), Decision::Ask);
    let echoed = having_called(turn, "copy", json!({"to": "notes/garden.md"}), "No such file: notes/garden.md");
    assert_eq!(calls(&take(Effect::Reads, echoed)), json!([["list", {}]]));
}

#[test]
fn a_forced_call_is_made_and_its_guess_is_reported() {
    let turn = Turn { tool_choice: ToolChoice::Named("copy".into()), ..asking("copy it") };
    let reply = Script::calling("copy", json!({"to": "/mnt/usb"})).take(&turn);
    assert_eq!((reply.calls.len(), &report(&reply).missing[..]), (1, &["copy.to".to_owned()][..]));
}

#[test]
fn a_call_that_cannot_do_without_a_doubted_argument_is_put_to_the_user() {
    let mut turn = asking("copy it to /srv/b");
    turn.tools[0].parameters["minProperties"] = 2.into();
    let reply = Script::calling("copy", json!({"to": "/srv/b", "tries": 3})).take(&turn);
    assert_eq!(reply.text, "Shall I copy (to: /srv/b, tries: 3)?");
}

#[test]
fn an_invalid_call_is_never_returned() {
    let model = Script::calling("copy", json!({"to": "/srv/b", "tries": 50}));
    let turn = asking("copy to /srv/b 50 times");
    let reply = model.take(&turn);
    assert!(reply.calls.is_empty() && report(&reply).notes[0].contains("/tries"), "{reply:?}");
    let forced = model.try_turn(&Turn { tool_choice: ToolChoice::Required, ..turn }, Calibration::default());
    assert!(matches!(forced, Err(Error::NoValidOutput(_))));
}

#[test]
fn a_date_that_the_model_must_work_out_is_written_beside_a_calendar() {
    let shows = |turn: Turn, is_clock: bool, line: &str| {
        let mut model = Script::calling("book", json!({"day": "2027-03-12"}));
        model.agrees_to.push("which day");
        model.agrees_to.extend(is_clock.then_some("Clock"));
        model.take(&turn);
        model.was_told(line)
    };
    let turn = |request| offering(request, "book", json!({"day": {"type": "string"}}));
    assert!(shows(instructed(turn("book Friday"), "Heute ist der 9. März 2027."), true, "this Friday: 2027-03-12"));
    assert!(shows(instructed(turn("book Friday"), "We opened on 9 March 2027."), false, "this Friday: 2030-01-04"));
    assert!(!shows(turn("book 2027-03-12"), false, "Calendar"));

    let format = Format::JsonSchema { schema: json!({"properties": {"due_date": {}}}), strict: false };
    assert!(shows(Turn { format, tools: Vec::new(), ..turn("it was due yesterday") }, false, "Monday: 2029-12-31"));
}
