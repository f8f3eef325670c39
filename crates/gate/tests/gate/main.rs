//! The gate through its public API, on files in a scratch folder and scripted replies.

#![cfg(test)]

mod judging;
mod reading;
mod reporting;
mod running;

use groundfloor_core::{Call, Finish, Reply, Usage};
use groundfloor_gate::{Case, Error, Exchange, Kind, Outcome, PlannerFiles, Row, Rules, load};
use serde_json::{Value, json};
use tempfile::TempDir;

fn tools() -> Value {
    let properties = json!({"to": {}, "cc": {}, "count": {}, "urgent": {"default": true}});
    json!([{"name": "send", "parameters": {"properties": properties, "required": ["to"]}}, {"name": "wait"}])
}

/// A case line with `fields` over a request and the tools above.
fn line(fields: Value) -> String {
    let mut case = json!({"user": "Write to Ann, copy Bo", "tools": tools()});
    case.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    case.to_string()
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

/// Loads the first of `files`, with the others beside it.
fn load_files(files: &[(&str, &str)]) -> Result<Vec<Case>, Error> {
    load(&[folder(files).path().join(files[0].0)], &PlannerFiles::default())
}

fn cases(lines: &[Value]) -> Vec<Case> {
    let text: Vec<String> = lines.iter().cloned().map(line).collect();
    load_files(&[("cases.jsonl", &text.join("\n"))]).unwrap()
}

fn says(text: &str) -> Reply {
    Reply { text: text.into(), calls: Vec::new(), finish: Finish::Stop, usage: Usage::default(), report: None }
}

fn calls(calls: &[(&str, Value)]) -> Reply {
    let calls = calls.iter().map(|(name, arguments)| Call::new(*name, arguments.to_string())).collect();
    Reply { calls, finish: Finish::ToolCalls, ..says("") }
}

fn row(case: &Case, reply: Reply, rules: Rules) -> Row {
    let outcome = Outcome::Reply(Box::new(reply));
    Row::judge(case, Exchange { outcome, cold: false, seconds: Some(0.5), cpu_seconds: None, peak_bytes: None }, rules)
}

fn fault(case: &Case, reply: Reply, rules: Rules) -> Option<Kind> {
    row(case, reply, rules).failure.map(|failure| failure.kind)
}
