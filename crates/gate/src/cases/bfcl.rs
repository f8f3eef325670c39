//! The single-turn files of the Berkeley Function Calling Leaderboard.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use groundfloor_core::Tool;
use groundfloor_wire::chat::parse_messages;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Entry, folder, turn};
use crate::input;
use crate::judge::{Expected, GoldCall, Speech};

#[derive(Deserialize)]
struct Line {
    id: String,
    question: Vec<Value>,
    function: Option<Vec<Function>>,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    description: String,
    parameters: Value,
}

/// Each call is an object of one key: the function's name, with the acceptable values of its arguments.
type GroundTruth = Vec<HashMap<String, Map<String, Value>>>;

#[derive(Deserialize)]
struct AnswerLine {
    id: String,
    ground_truth: GroundTruth,
}

pub fn parse(value: Value, answers: &mut Answers) -> Result<Entry, String> {
    let Line { id, question, function } = input::typed(value)?;
    let category = id.rsplit_once('_').map_or(id.as_str(), |(category, _)| category).to_owned();
    let (Some(functions), [messages]) = (function, question.as_slice()) else {
        return Err("this BFCL entry needs its simulators; bench/multi_turn.py runs the multi-turn tasks".into());
    };
    let expected = if category.contains("java") {
        return Err("BFCL's Java and JavaScript categories are not supported".into());
    } else if category.ends_with("irrelevance") {
        Expected::Words { speech: Speech::Any, mentions: Vec::new() }
    } else if category.ends_with("relevance") {
        Expected::AnyCall
    } else {
        let calls = answers.of(&id)?.into_iter().flatten();
        Expected::Gold(calls.map(|(name, answers)| gold(&name, answers, &functions)).collect::<Result<_, _>>()?)
    };
    let messages = parse_messages(messages).map_err(|error| error.to_string())?;
    Ok(Entry {
        id,
        group: category,
        family: None,
        turn: turn(messages, functions.into_iter().map(tool).collect()),
        expected,
    })
}

fn gold(name: &str, answers: Map<String, Value>, functions: &[Function]) -> Result<GoldCall, String> {
    let function = functions.iter().find(|function| function.name == name);
    let function = function.ok_or_else(|| format!("its answer calls {name:?}, which is not among its functions"))?;
    Ok(GoldCall { name: tool_name(name), parameters: function.parameters.clone(), answers })
}

/// The OpenAI API allows no dots in a tool's name.
fn tool_name(name: &str) -> String {
    name.replace('.', "_")
}

fn tool(Function { name, description, mut parameters }: Function) -> Tool {
    to_json_schema(&mut parameters);
    Tool { name: tool_name(&name), description, parameters, ..Tool::default() }
}

/// BFCL names some types as Python does.
fn to_json_schema(node: &mut Value) {
    let renamed = match node["type"].as_str() {
        Some("dict") => Some("object"),
        Some("float") => Some("number"),
        Some("tuple") => Some("array"),
        Some("any") => Some("string"),
        _ => None,
    };
    if let Some(name) = renamed {
        node["type"] = name.into();
    }
    if let Some(Value::Object(properties)) = node.get_mut("properties") {
        properties.values_mut().for_each(to_json_schema);
    }
    if let Some(items) = node.get_mut("items") {
        to_json_schema(items);
    }
}

/// The file of the same name in `possible_answer/`. It is read on first need, as some categories have none.
pub struct Answers {
    path: PathBuf,
    read: Option<HashMap<String, GroundTruth>>,
}

impl Answers {
    pub fn beside(cases: &Path) -> Self {
        Self { path: folder(cases).join("possible_answer").join(cases.file_name().unwrap_or_default()), read: None }
    }

    fn of(&mut self, id: &str) -> Result<GroundTruth, String> {
        if self.read.is_none() {
            let parse = |_, value| input::typed(value).map(|line: AnswerLine| (line.id, line.ground_truth));
            let lines = input::read_lines(&self.path, parse).map_err(|error| format!("its answers, {error}"))?;
            self.read = Some(lines.into_iter().collect());
        }
        let found = self.read.as_ref().and_then(|answers| answers.get(id)).filter(|calls| !calls.is_empty());
        found.cloned().ok_or_else(|| format!("{} has no answer for {id:?}", self.path.display()))
    }
}
