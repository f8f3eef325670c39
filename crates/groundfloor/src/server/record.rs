//! Opt-in recording: turns as cases for the gate, and those that climbed as examples for fine-tuning.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use groundfloor_core::{Call, Decision, Finish, Format, Message, Reply, Report, ToolChoice, Turn};
use groundfloor_files::{end_last_line, write_atomically};
use groundfloor_wire::chat::{message_body, request_body};
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

pub(super) struct Recorder(PathBuf);

impl Recorder {
    /// The files hold conversations, so only their owner may read them.
    pub fn open(folder: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder.join("catalogs"))?;
        Ok(Self(folder.into()))
    }

    pub fn record(&self, turn: &Turn, reply: &Reply) {
        let is_whole = matches!(reply.finish, Finish::Stop | Finish::ToolCalls)
            && turn.attachments.is_empty()
            && turn.opening.is_empty();
        if let Some(Err(error)) =
            reply.report.as_ref().filter(|_| is_whole).map(|report| self.write(turn, reply, report))
        {
            tracing::warn!("a turn was not recorded: {error}");
        }
    }

    fn write(&self, turn: &Turn, reply: &Reply, report: &Report) -> io::Result<()> {
        let body = request_body(turn, "");
        if !report.climbed.is_empty() {
            let answer = message_body(&Message::Assistant { text: reply.text.clone(), calls: reply.calls.clone() });
            let mut example = json!({"messages": Value::from_iter(body["messages"].as_array().into_iter().flatten().cloned().chain([answer]))});
            body.get("tools").into_iter().for_each(|tools| example["tools"] = tools.clone());
            self.append("climbed.jsonl", &example)?;
        }
        // A case has no place for a forced call or a format, so such a turn would be replayed as another one.
        if turn.tools.is_empty() || turn.tool_choice != ToolChoice::Auto || turn.format != Format::Text {
            return Ok(());
        }
        let catalog = self.write_catalog(turn, body["tools"].clone())?;
        let expect = match report.decision {
            Decision::Call => "call",
            Decision::Ask => "ask",
            Decision::Refuse => "refuse",
            Decision::Answer | Decision::Confirm => "no_call",
        };
        let calls = Value::from_iter(reply.calls.iter().map(|call| expected_call(turn, call)));
        let why = format!("model-labelled by the tier {}", report.tier);
        self.append("cases.jsonl", &json!({"group": report.tier, "catalog": catalog, "messages": body["messages"], "expect": expect, "calls": calls, "why": why}))
    }

    /// Gives the file's path within the folder. It is named by its contents, so each catalog is written once.
    fn write_catalog(&self, turn: &Turn, mut tools: Value) -> io::Result<String> {
        for (at, tool) in turn.tools.iter().enumerate() {
            if let Some(effect) = tool.effect {
                tools[at]["annotations"] = groundfloor_wire::tools::annotations(effect);
            }
        }
        let json = format!("{tools}\n");
        let name = format!("catalogs/{:016x}.json", xxh3_64(json.as_bytes()));
        if !self.0.join(&name).exists() {
            write_atomically(&self.0.join(&name), &[json.as_bytes()])?;
        }
        Ok(name)
    }

    fn append(&self, name: &str, line: &Value) -> io::Result<()> {
        let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(self.0.join(name))?;
        file.lock()?;
        if end_last_line(&file)? {
            tracing::warn!("the last line of {name} broke off, so it was taken out");
        }
        file.write_all(format!("{line}\n").as_bytes())
    }
}

/// Each argument that the tool lists, with its value as the one that is acceptable.
fn expected_call(turn: &Turn, call: &Call) -> Value {
    let is_listed = |key: &String| {
        turn.tools.iter().any(|tool| tool.name == call.name && tool.parameters["properties"].get(key).is_some())
    };
    let arguments: Map<String, Value> = serde_json::from_str(&call.arguments).unwrap_or_default();
    let accepted: Value =
        arguments.into_iter().filter(|(key, _)| is_listed(key)).map(|(key, value)| (key, json!([value]))).collect();
    json!({"name": call.name, "arguments": accepted})
}
