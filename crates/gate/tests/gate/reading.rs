use std::collections::BTreeSet;
use std::path::Path;

use groundfloor_core::{Format, Message};
use groundfloor_gate::{Kind, PlannerFiles, Rules, Selection, Split, load};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{calls, cases, fault, folder, line, load_files, tools};

const BFCL: &str = r#"{"id": "simple_python_0", "question": [[{"role": "user", "content": "Area, radius 2"}]],
    "function": [{"name": "geo.area", "description": "", "parameters": {"type": "dict", "required": ["radius"],
    "properties": {"radius": {"type": "float"}, "unit": {"type": "string"}}}}]}"#;
const ANSWER: &str =
    r#"{"id": "simple_python_0", "ground_truth": [{"geo.area": {"radius": [2.0], "unit": ["", "sq m"]}}]}"#;

#[test]
fn the_example_cases_load_and_cover_every_expectation() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/cases.jsonl");
    let groups: BTreeSet<_> = load(&[path], &PlannerFiles::default()).unwrap().into_iter().map(|c| c.group).collect();
    assert_eq!(Vec::from_iter(groups), ["ask", "call", "confirm", "no_call", "refuse"]);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let case = r#"{"user": "hi", "catalog": "tools/mail", "expect": "no_call"}"#;
    let (text, catalog) = (format!("\u{feff}{case}\r\n \r\n{case}\r\n\r\n"), format!("\u{feff}{}\r\n", tools()));
    let all = load_files(&[("cases.jsonl", &text), ("tools/mail.json", &catalog)]).unwrap();
    let seen: Vec<_> = all.iter().map(|case| (case.id.as_str(), case.position, case.turn.tools.len())).collect();
    assert_eq!(seen, [("line-1", 0, 2), ("line-3", 1, 2)]);
}

#[test]
fn a_bad_case_names_its_file_line_and_fault() {
    let call = |arguments: Value| line(json!({"expect": "call", "name": "send", "arguments": arguments}));
    let unnamed_call = json!([{"role": "assistant", "tool_calls": [{"function": {"name": "wait"}}]}]);
    for (bad, fault) in [
        ("{\"user\": ".into(), "one whole JSON object"),
        ("[]".into(), "one JSON object"),
        (line(json!({"expect": "maybe"})), "expect: unknown variant"),
        (line(json!({"expect": "call", "name": "send", "argument": {}})), "unknown field `argument`"),
        (line(json!({"expect": "call"})), "needs `name` or `calls`"),
        (line(json!({"expect": "ask", "name": "send"})), "names no call"),
        (line(json!({"expect": "call", "name": "post"})), "not on offer"),
        (call(json!({"to": "Ann"})), "such as [\"Ann\"]"),
        (call(json!({"too": ["Ann"]})), "no argument \"too\""),
        (call(json!({"to": [{"$contains": 1}]})), "takes a string"),
        (line(json!({"expect": "ask", "tools": null, "catalog": "absent"})), "absent.json"),
        (line(json!({"expect": "ask", "user": null, "messages": unnamed_call})), "needs an `id`"),
        (line(json!({"expect": "ask", "id": "first"})), "already used"),
        (BFCL.replace('\n', ""), "possible_answer"),
        (r#"{"user": "hi", "intent": "clarify"}"#.into(), "--system"),
    ] {
        let text = format!("{}\n\n{bad}\n", line(json!({"id": "first", "expect": "ask"})));
        let error = load_files(&[("cases.jsonl", &text)]).unwrap_err().to_string();
        assert!(error.contains("cases.jsonl:3: ") && error.contains(fault), "{error}");
    }
}

#[test]
fn bfcl_entries_become_openai_tools_and_keep_bfcls_rules() {
    let all = load_files(&[("b.json", &BFCL.replace('\n', "")), ("possible_answer/b.json", ANSWER)]).unwrap();
    let (case, tool) = (&all[0], &all[0].turn.tools[0]);
    assert_eq!((case.group.as_str(), tool.name.as_str()), ("simple_python", "geo_area"));
    assert_eq!([&tool.parameters["type"], &tool.parameters["properties"]["radius"]["type"]], ["object", "number"]);
    let judged = |arguments| fault(case, calls(&[("geo_area", arguments)]), Rules::default());
    assert_eq!(judged(json!({"radius": 2, "unit": "Sq. M"})), None);
    assert_eq!(judged(json!({"radius": "2"})), Some(Kind::WrongArgument));
    assert_eq!(judged(json!({"radius": 2, "unit": "acre"})), Some(Kind::InventedArgument));
}

#[test]
fn a_folder_of_text_cases_is_one_planner_suite() {
    let root = folder(&[
        ("ambig/b.txt", "USER: open it\r\nELEMENT: [0] icon|1,2|Music|\r\nEXPECT_INTENT: clarify\r\nREASON: a: b\r\n"),
        ("ambig/a.txt", "USER: book a cab\nEXPECT_INTENT: out_of_scope\n"),
        ("ambig/system-prompt.txt", "Plan.\n"),
        ("shape.json", r#"{"type": "object"}"#),
    ]);
    let files = PlannerFiles { system: None, schema: Some(root.path().join("shape.json")), actions: None };
    let all = load(&[root.path().join("ambig")], &files).unwrap();
    assert_eq!(all.iter().map(|case| case.key()).collect::<Vec<_>>(), [("ambig", "a"), ("ambig", "b")]);
    let user = "on-screen elements:\n[0] icon|1,2|Music|\n\nuser said: open it";
    assert_eq!(all[1].turn.messages, [Message::System("Plan.".into()), Message::User(user.into())]);
    assert!(matches!(all[1].turn.format, Format::JsonSchema { .. }));
    let error = load_files(&[("c.txt", "USER: hi\nEXPECT: clarify")]).unwrap_err().to_string();
    assert!(error.contains("c.txt:2: "), "{error}");
}

#[test]
fn selection_splits_then_filters_then_limits() {
    let all = cases(&["ask", "ask", "refuse", "ask", "ask", "ask", "ask"].map(|expect| json!({"expect": expect})));
    let chosen = |selection: Selection| selection.apply(&all).map(|c| c.iter().map(|c| c.position).collect::<Vec<_>>());
    assert_eq!(chosen(Selection { split: Split::Test, ..Selection::default() }).unwrap(), [1, 3, 5]);
    let narrow = Selection { split: Split::Dev, groups: vec!["ask".into()], ids: vec![], limit: Some(2) };
    assert_eq!(chosen(narrow).unwrap(), [0, 4]);
    assert!(chosen(Selection { groups: vec!["ask".into(), "aks".into()], ..Selection::default() }).is_err());
}

fn pointers(value: &Value, at: String) -> Vec<String> {
    let children: Vec<String> = match value {
        Value::Object(fields) => fields.iter().flat_map(|(key, v)| pointers(v, format!("{at}/{key}"))).collect(),
        Value::Array(items) => items.iter().enumerate().flat_map(|(i, v)| pointers(v, format!("{at}/{i}"))).collect(),
        _ => Vec::new(),
    };
    [vec![at], children].concat()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_case_with_any_part_replaced_is_judged_or_refused_by_line(
        is_bfcl: bool,
        part: prop::sample::Index,
        junk in prop::sample::select(vec![json!(null), json!(7), json!("x"), json!([]), json!([[1]]), json!({"a": 1})]),
    ) {
        let due = json!({"name": "send", "arguments": {"to": [{"$contains": "a"}]}});
        let own = line(json!({"expect": "call", "calls": [due]}));
        let mut case: Value = serde_json::from_str(if is_bfcl { BFCL } else { &own }).unwrap();
        let pointer = part.get(&pointers(&case, String::new())).clone();
        *case.pointer_mut(&pointer).unwrap() = junk;
        let wrong = calls(&[("geo_area", json!({"radius": [1]}))]);
        match load_files(&[("c.json", &case.to_string()), ("possible_answer/c.json", ANSWER)]) {
            Ok(all) => prop_assert!(fault(&all[0], wrong, Rules::default()).is_some()),
            Err(error) => prop_assert!(error.to_string().contains("c.json:1: "), "{error}"),
        }
    }

    #[test]
    fn a_text_case_keeps_whatever_the_user_said(said in "[!-~]([ -~é日]{0,30}[!-~])?") {
        let text = format!("USER: {said}\nEXPECT_INTENT: answer");
        let all = load_files(&[("c.txt", &text), ("system-prompt.txt", "Plan."), ("response.schema.json", "{}")]).unwrap();
        prop_assert_eq!(all[0].turn.messages[1].text(), format!("user said: {said}"));
    }
}

#[test]
fn folds_keep_families_whole_when_there_are_enough() {
    let folds = |families: usize| {
        let lines: Vec<_> =
            (0..30).map(|n| json!({"expect": "no_call", "family": (n % families).to_string()})).collect();
        groundfloor_gate::Folds::of(&cases(&lines).iter().collect::<Vec<_>>())
    };
    let (many, few) = (folds(6), folds(2));
    assert!(many.by_family && (0..30).all(|n| many.of_case[n] == many.of_case[n % 6]));
    assert!(!few.by_family && (0..5).all(|fold| few.of_case.iter().filter(|&&own| own == fold).count() == 6));
}
