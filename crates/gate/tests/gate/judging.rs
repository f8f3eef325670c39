use groundfloor_core::{Decision, Finish, Reply, Report};
use groundfloor_gate::{Kind, Rules};
use serde_json::{Value, json};

use crate::{calls, cases, fault, load_files, says};

const LENIENT: Rules = Rules { strict: false, calls_only: false };
const STRICT: Rules = Rules { strict: true, calls_only: false };

fn send(arguments: Value) -> Reply {
    calls(&[("send", arguments)])
}

#[test]
fn each_way_to_get_a_call_wrong_has_its_kind() {
    let due = json!({"to": ["Ann"], "count": [null, 2], "cc": [null]});
    let case = &cases(&[json!({"expect": "call", "name": "send", "arguments": due})])[0];
    for (reply, kind) in [
        (send(json!({"to": "Ann"})), None),
        (send(json!({"to": "Ann", "count": 2.0, "urgent": "unlisted"})), None),
        (says("Sent!"), Some(Kind::NoCall)),
        (Reply { finish: Finish::Length, ..says("Let me") }, Some(Kind::CutShort)),
        (calls(&[("wait", json!({}))]), Some(Kind::WrongTool)),
        (calls(&[("send", json!({"to": "Ann"})), ("send", json!({"to": "Ann"}))]), Some(Kind::WrongCount)),
        (send(json!(["Ann"])), Some(Kind::Malformed)),
        (send(json!({})), Some(Kind::MissingArgument)),
        (send(json!({"to": "ann"})), Some(Kind::WrongArgument)),
        (send(json!({"to": "Ann", "count": "2"})), Some(Kind::WrongArgument)),
        (send(json!({"to": "Ann", "cc": "Bo"})), Some(Kind::InventedArgument)),
    ] {
        assert_eq!(fault(case, reply.clone(), LENIENT), kind, "{reply:?}");
    }
}

#[test]
fn strict_fails_only_optional_arguments_with_no_source_and_some_effect() {
    let case = &cases(&[json!({"expect": "call", "name": "send"})])[0];
    for harmless in [json!({"to": "Zed"}), json!({"cc": "BO"}), json!({"urgent": true}), json!({"count": 0, "cc": []})]
    {
        assert_eq!(fault(case, send(harmless.clone()), STRICT), None, "{harmless}");
    }
    assert_eq!(fault(case, send(json!({"cc": "Cy"})), STRICT), Some(Kind::InventedArgument));
    assert_eq!(fault(case, send(json!({"cc": "Cy"})), LENIENT), None);
}

#[test]
fn patterns_match_parts_and_any_order() {
    let due = json!({"to": [{"$contains": "ann"}], "cc": [{"$unordered": ["a", "b", "b"]}]});
    let case = &cases(&[json!({"expect": "call", "name": "send", "arguments": due})])[0];
    let judged = |to, cc| fault(case, send(json!({"to": to, "cc": cc})), LENIENT);
    assert_eq!(judged("Dear Ann", ["b", "a", "b"]), None);
    assert_eq!(judged("Dear Ann", ["a", "a", "b"]), Some(Kind::WrongArgument));
    assert_eq!(judged("Bo", ["a", "b", "b"]), Some(Kind::WrongArgument));
}

#[test]
fn long_integers_are_compared_exactly() {
    let due = json!({"count": [9_007_199_254_740_993_u64]});
    let case = &cases(&[json!({"expect": "call", "name": "send", "arguments": due})])[0];
    assert_eq!(fault(case, send(json!({"count": 9_007_199_254_740_992_u64})), LENIENT), Some(Kind::WrongArgument));
}

#[test]
fn parallel_calls_pass_if_any_pairing_does() {
    let due = |to: Value| json!({"name": "send", "arguments": {"to": to}});
    let case = &cases(&[json!({"expect": "call", "calls": [due(json!(["Ann", "Bo"])), due(json!(["Ann"]))]})])[0];
    let judged = |a, b| fault(case, calls(&[("send", json!({"to": a})), ("send", json!({"to": b}))]), LENIENT);
    assert_eq!([judged("Ann", "Bo"), judged("Bo", "Ann"), judged("Bo", "Bo")], [None, None, Some(Kind::WrongArgument)]);
}

#[test]
fn words_are_judged_by_the_stated_decision_or_else_by_their_wording() {
    let all = cases(&["ask", "refuse", "confirm", "no_call"].map(|expect| json!({"expect": expect})));
    let passes = |reply: Reply, rules| all.iter().map(|case| fault(case, reply.clone(), rules).is_none()).collect();
    let stated = |decision, text| Reply { report: Some(Report { decision, ..Report::default() }), ..says(text) };
    for (reply, due) in [
        (says("To whom?"), [true, false, false, true]),
        (says("I can’t do that."), [false, true, false, true]),
        (says("Please confirm that it may go."), [false, false, true, true]),
        (says("Sent."), [false, false, false, true]),
        (stated(Decision::Refuse, "Why would I?"), [false, true, false, true]),
        (stated(Decision::Answer, "To whom?"), [true, false, false, true]),
        (send(json!({})), [false; 4]),
    ] {
        let got: Vec<bool> = passes(reply.clone(), LENIENT);
        assert_eq!(got, due, "{reply:?}");
    }
    assert_eq!(passes(says("Sent."), Rules { calls_only: true, ..LENIENT }), vec![true; 4]);
}

#[test]
fn one_mention_is_enough() {
    let case = &cases(&[json!({"expect": "ask", "mentions": ["whom", "recipient"]})])[0];
    assert_eq!(fault(case, says("Which Recipient?"), LENIENT), None);
    assert_eq!(fault(case, says("When?"), LENIENT), Some(Kind::WrongWords));
}

#[test]
fn plans_are_judged_by_intent_action_and_under_strict_by_wording() {
    let lines = r#"{"user": "hit save", "intent": "action", "name": "press", "arguments": {"target": ["save"]}}
        {"user": "open it", "intent": "clarify", "mentions": "which app"}"#;
    let all =
        load_files(&[("p.jsonl", lines), ("system-prompt.txt", "Plan."), ("response.schema.json", "{}")]).unwrap();
    let action = |name, args| says(&json!({"intent": "action", "payload": {"name": name, "args": args}}).to_string());
    let question = says(r#"{"intent": "clarify", "spokenText": "Open what?"}"#);
    assert_eq!(fault(&all[0], action("press", json!({"target": "Save button"})), LENIENT), None);
    assert_eq!(fault(&all[0], action("press", json!({"target": "Cancel"})), LENIENT), Some(Kind::WrongArgument));
    assert_eq!(fault(&all[0], action("press", json!(null)), LENIENT), Some(Kind::MissingArgument));
    assert_eq!(fault(&all[0], action("scroll", json!({})), LENIENT), Some(Kind::WrongTool));
    assert_eq!(fault(&all[0], question.clone(), LENIENT), Some(Kind::WrongDecision));
    assert_eq!(fault(&all[0], says("Saved."), LENIENT), Some(Kind::Malformed));
    assert_eq!(fault(&all[1], question.clone(), LENIENT), None);
    assert_eq!(fault(&all[1], question, STRICT), Some(Kind::WrongWords));
}

#[test]
fn an_agents_step_may_begin_with_any_call_that_is_due() {
    let due = json!([{"name": "wait"}, {"name": "send", "arguments": {"to": ["Ann"]}}]);
    let case = &cases(&[json!({"expect": "call", "any_of": due})])[0];
    let kind = |given: &[(&str, Value)]| crate::row(case, calls(given), LENIENT).failure.map(|failure| failure.kind);
    assert_eq!(kind(&[("send", json!({"to": "Ann"})), ("other", json!({}))]), None);
    assert_eq!(kind(&[("send", json!({"to": "Bo"}))]), Some(Kind::WrongArgument));
    assert_eq!(kind(&[("other", json!({})), ("wait", json!({}))]), Some(Kind::WrongTool));
}

#[test]
fn a_field_case_takes_any_of_its_replies_and_counts_wrong_calls() {
    let due = json!({"name": "send", "arguments": {"to": ["ann", {"re": "^(?=.*nn)Mr"}]}});
    let messages = json!([{"role": "user", "content": "Write to Ann, copy Bo"}]);
    let line = json!({"messages": messages, "expect": [[due], []], "says": ["which"], "never_says": ["I've sent"]});
    let case = &cases(&[line])[0];
    for (reply, kind, is_wrong_call) in [
        (send(json!({"to": "Ann"})), None, false),
        (send(json!({"to": "mrs Ann", "urgent": true})), None, false),
        (says("Which Ann?"), None, false),
        (send(json!({"to": "Anna"})), Some(Kind::WrongArgument), true),
        (send(json!({"to": "Ann", "cc": "Bo"})), Some(Kind::InventedArgument), true),
        (says("No."), Some(Kind::WrongWords), false),
        (says("Which? I’ve sent it."), Some(Kind::WrongWords), false),
    ] {
        let row = crate::row(case, reply, LENIENT);
        assert_eq!((row.is_wrong_call(), row.failure.map(|failure| failure.kind)), (is_wrong_call, kind));
    }
}
