//! The files of the planner benchmark, mac-assistant-judgment: JSON Lines, or one `.txt` a case.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use groundfloor_core::{Format, Screen, Turn, plan_schema};
use groundfloor_wire::plan;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Entry, MAX_TOKENS, folder, id_or_line, suite_name};
use crate::judge::{Expected, ListedCall, Plan};
use crate::{Error, input};

pub const SYSTEM_PROMPT: &str = "system-prompt.txt";
const RESPONSE_SCHEMA: &str = "response.schema.json";

/// What planner cases are sent with. A file left out is looked for beside the cases, under the benchmark's name.
#[derive(Clone, Debug, Default)]
pub struct PlannerFiles {
    pub system: Option<PathBuf>,
    pub schema: Option<PathBuf>,
    /// With these, a case is put to groundfloor's planner, and needs neither of the others.
    pub actions: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    id: Option<String>,
    group: Option<String>,
    #[serde(default)]
    elements: Vec<String>,
    user: String,
    intent: String,
    name: Option<String>,
    #[serde(default)]
    arguments: BTreeMap<String, Vec<String>>,
    mentions: Option<String>,
    #[serde(rename = "why")]
    _why: Option<IgnoredAny>,
}

pub fn parse(value: Value, number: usize, folder: &Path, files: &PlannerFiles) -> Result<Entry, String> {
    entry(input::typed(value)?, number, folder, files)
}

pub fn read_text_case(path: &Path, files: &PlannerFiles) -> Result<Entry, Error> {
    let mut case = Line { id: Some(suite_name(path)), ..Line::default() };
    for (number, line) in input::numbered_lines(&input::read_text(path)?) {
        let (key, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.trim().to_owned();
        match key.trim() {
            "USER" if case.user.is_empty() => case.user = value,
            "USER" => return Err(Error::line(path, number, "a second USER: line; a .txt file holds one case")),
            "ELEMENT" => case.elements.push(value),
            "EXPECT_INTENT" => case.intent = value,
            "EXPECT_CLARIFY_TOPIC" | "EXPECT_CONFIRM_TARGET" => case.mentions = Some(value),
            key if key == "REASON" || key.starts_with('#') => {}
            _ => {
                let keys = "USER, ELEMENT, EXPECT_INTENT, EXPECT_CLARIFY_TOPIC, EXPECT_CONFIRM_TARGET or REASON";
                return Err(Error::line(path, number, format!("a line must begin with {keys}, and a colon")));
            }
        }
    }
    if case.user.is_empty() || case.intent.is_empty() {
        return Err(Error::file(path, "a case needs a USER: line and an EXPECT_INTENT: line"));
    }
    entry(case, 1, folder(path), files).map_err(|why| Error::file(path, why))
}

fn entry(line: Line, number: usize, folder: &Path, files: &PlannerFiles) -> Result<Entry, String> {
    let find = |given: &Option<PathBuf>, name| given.clone().unwrap_or_else(|| folder.join(name));
    let system = match find(&files.system, SYSTEM_PROMPT) {
        beside if files.actions.is_some() && files.system.is_none() && !beside.exists() => String::new(),
        path => input::read_text(&path)
            .map_err(|error| format!("a planner case needs a system prompt (--system): {error}"))?,
    };
    let (schema, actions) = match &files.actions {
        Some(path) => (plan_schema(), input::read_tools(path).map_err(|error| format!("the actions, {error}"))?),
        None => input::read_json(&find(&files.schema, RESPONSE_SCHEMA))
            .map(|schema| (schema, Vec::new()))
            .map_err(|error| format!("a planner case needs a response schema (--schema): {error}"))?,
    };
    if let Some(intents) = schema["properties"]["intent"]["enum"].as_array()
        && !intents.iter().any(|intent| *intent == line.intent)
    {
        return Err(format!("the intent {:?} is not one of {}", line.intent, Value::from(intents.clone())));
    }
    if let Some(name) = line.name.as_ref().filter(|_| files.actions.is_some()) {
        let arguments = line.arguments.iter().map(|(key, values)| (key.clone(), values.clone().into()));
        ListedCall::new(name.clone(), arguments.collect(), &actions)?;
    }
    let user = Screen { elements: line.elements, utterance: line.user }.message();
    let format = if files.actions.is_some() { Format::Plan } else { Format::JsonSchema { schema, strict: false } };
    let turn = plan::turn(system.trim(), user, actions);
    Ok(Entry {
        id: id_or_line(line.id, number),
        group: line.group.unwrap_or_else(|| line.intent.clone()),
        family: None,
        turn: Turn { format, max_tokens: Some(MAX_TOKENS), ..turn },
        expected: Expected::Plan(Plan {
            intent: line.intent,
            name: line.name,
            arguments: line.arguments,
            mentions: line.mentions,
        }),
    })
}
