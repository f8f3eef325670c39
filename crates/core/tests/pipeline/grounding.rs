use groundfloor_core::*;
use serde_json::json;

use crate::script::*;

#[test]
fn optional_arguments_that_nobody_asked_for_are_dropped_and_named() {
    let model = Script::calling("copy", json!({"to": "/srv/b", "tries": 3, "mode": "fast"}));
    let reply = model.take(&asking("copy it to /srv/b"));
    assert_eq!(calls(&reply), json!([["copy", {"to": "/srv/b"}]]));
    assert_eq!(report(&reply).dropped, ["copy.tries", "copy.mode"]);
    assert_eq!(
        calls(&model.take(&asking("copy it to /srv/b, 3 goes"))),
        json!([["copy", {"to": "/srv/b", "tries": 3}]])
    );
}

#[test]
fn the_fields_of_an_optional_object_are_weighed_one_by_one() {
    let mut turn = asking("copy it to /srv/b, at most 3");
    turn.tools[0].parameters["properties"]["limits"] = json!({"properties": {"files": {}, "bytes": {}}});
    let reply = Script::calling("copy", json!({"to": "/srv/b", "limits": {"files": 3, "bytes": 500}})).take(&turn);
    assert_eq!(calls(&reply), json!([["copy", {"to": "/srv/b", "limits": {"files": 3}}]]));
}

#[test]
fn a_switch_asked_for_in_other_words_is_kept_or_added() {
    let turn = asking("what would copying it to /srv/b do?");
    let due = json!([["copy", {"to": "/srv/b", "dryRun": true}]]);
    let mut wrote_it = Script::calling("copy", due[0][1].clone());
    assert_eq!(calls(&wrote_it.take(&turn)), json!([["copy", {"to": "/srv/b"}]]));
    wrote_it.agrees_to.push("option dryRun");
    assert_eq!(calls(&wrote_it.take(&turn)), due);
    let forgot_it = Script::calling("copy", json!({"to": "/srv/b"}));
    assert_eq!(calls(&forgot_it.try_turn(&turn, certain(&[("switch", 5.0)])).unwrap()), due);
}

#[test]
fn an_invented_required_value_becomes_a_question_whose_answer_completes_the_call() {
    let (model, mut turn) = (Script::calling("copy", json!({"to": "/mnt/usb"})), asking("copy it"));
    let reply = model.take(&turn);
    assert_eq!(reply.text, "What should I use for to (The folder to copy into)?");
    assert_eq!((report(&reply).decision, &report(&reply).missing[..]), (Decision::Ask, &["copy.to".to_owned()][..]));
    turn.messages
        .extend([Message::Assistant { text: reply.text, calls: Vec::new() }, Message::User("/mnt/usb".into())]);
    assert_eq!(calls(&model.take(&turn)), json!([["copy", {"to": "/mnt/usb"}]]));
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
fn a_forced_call_is_made_and_its_guess_is_reported() {
    let turn = Turn { tool_choice: ToolChoice::Named("copy".into()), ..asking("copy it") };
    let reply = Script::calling("copy", json!({"to": "/mnt/usb"})).take(&turn);
    assert_eq!((reply.calls.len(), &report(&reply).missing[..]), (1, &["copy.to".to_owned()][..]));
}

#[test]
fn a_miscopied_path_is_mended() {
    let reply = Script::calling("copy", json!({"to": "/srv/backup"})).take(&asking("copy it to /srv/Backup."));
    assert_eq!(calls(&reply), json!([["copy", {"to": "/srv/Backup"}]]));
}

#[test]
fn an_argument_stays_if_the_schema_cannot_do_without_it() {
    let mut turn = asking("copy it to /srv/b");
    turn.tools[0].parameters["minProperties"] = 2.into();
    let arguments = json!({"to": "/srv/b", "tries": 3});
    assert_eq!(calls(&Script::calling("copy", arguments.clone()).take(&turn)), json!([["copy", arguments]]));
}

#[test]
fn an_invalid_call_is_never_returned() {
    let (model, turn) =
        (Script::calling("copy", json!({"to": "/srv/b", "tries": 50})), asking("copy to /srv/b 50 times"));
    let reply = model.take(&turn);
    assert!(reply.calls.is_empty() && report(&reply).notes[0].contains("/tries"), "{reply:?}");
    let forced = model.try_turn(&Turn { tool_choice: ToolChoice::Required, ..turn }, Calibration::default());
    assert!(matches!(forced, Err(Error::NoValidOutput(_))));
}
