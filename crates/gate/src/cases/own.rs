//! groundfloor's own case format, as `docs/gate.md` describes it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use groundfloor_core::{Message, Tool};
use groundfloor_wire::chat::parse_messages;
use groundfloor_wire::tools::parse_tools;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::{Entry, folder, id_or_line, turn};
use crate::input;
use crate::judge::{Expected, ListedCall, Speech};

/// Unknown fields are refused, because a mistyped `arguments` would pass every reply.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    id: Option<String>,
    group: Option<String>,
    family: Option<String>,
    system: Option<String>,
    user: Option<String>,
    messages: Option<Value>,
    tools: Option<Value>,
    catalog: Option<String>,
    expect: Expect,
    name: Option<String>,
    arguments: Option<Map<String, Value>>,
    calls: Option<Vec<CallLine>>,
    any_of: Option<Vec<CallLine>>,
    #[serde(default)]
    mentions: Vec<String>,
    #[serde(rename = "why")]
    _why: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallLine {
    name: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Expect {
    Call,
    NoCall,
    Answer,
    Ask,
    Refuse,
    Confirm,
}

pub fn parse(value: Value, number: usize, catalogs: &mut Catalogs) -> Result<Entry, String> {
    let line: Line = input::typed(value)?;
    let mut messages = Vec::from_iter(line.system.map(Message::System));
    match (line.user, line.messages) {
        (Some(user), None) => messages.push(Message::User(user)),
        (None, Some(given)) => messages.extend(conversation(&given)?),
        _ => return Err("give either `user` or `messages`".into()),
    }
    let tools = match (line.tools, line.catalog) {
        (Some(given), None) => parse_tools(&given).map_err(|error| error.to_string())?,
        (None, Some(name)) => catalogs.tools(&name)?,
        _ => return Err("give either `tools` or `catalog`".into()),
    };
    let all_or_any = if line.any_of.is_some() { Expected::AnyOf } else { Expected::Listed };
    let calls = match (line.name, line.arguments, line.calls, line.any_of) {
        (Some(name), arguments, None, None) => vec![CallLine { name, arguments: arguments.unwrap_or_default() }],
        (None, None, calls, None) | (None, None, None, calls) => calls.unwrap_or_default(),
        _ => return Err("give either `name` with its `arguments`, or `calls`, or `any_of`".into()),
    };
    let (group, speech) = match line.expect {
        Expect::Call => ("call", None),
        Expect::NoCall => ("no_call", Some(Speech::Any)),
        Expect::Answer => ("answer", Some(Speech::Answer)),
        Expect::Ask => ("ask", Some(Speech::Question)),
        Expect::Refuse => ("refuse", Some(Speech::Refusal)),
        Expect::Confirm => ("confirm", Some(Speech::Confirmation)),
    };
    let expected = match speech {
        Some(speech) if calls.is_empty() => Expected::Words { speech, mentions: line.mentions },
        Some(_) => return Err(format!("a case that expects `{group}` names no call")),
        None if calls.is_empty() => return Err("a case that expects `call` needs `name` or `calls`".into()),
        None if !line.mentions.is_empty() => return Err("`mentions` is for cases that expect no call".into()),
        None => all_or_any(
            calls
                .into_iter()
                .map(|call| ListedCall::new(call.name, call.arguments, &tools))
                .collect::<Result<_, _>>()?,
        ),
    };
    let group = line.group.unwrap_or_else(|| group.into());
    Ok(Entry { id: id_or_line(line.id, number), group, family: line.family, turn: turn(messages, tools), expected })
}

/// A call without an id would be given a random one, and the case would differ from run to run.
pub fn conversation(messages: &Value) -> Result<Vec<Message>, String> {
    let mut calls = messages.as_array().into_iter().flatten().filter_map(|m| m["tool_calls"].as_array()).flatten();
    if calls.any(|call| call["id"].as_str().is_none_or(str::is_empty)) {
        return Err("each of `tool_calls` needs an `id`".into());
    }
    parse_messages(messages).map_err(|error| error.to_string())
}

/// The catalogs that one case file names, each read once.
pub struct Catalogs {
    folder: PathBuf,
    read: HashMap<String, Vec<Tool>>,
}

impl Catalogs {
    pub fn beside(cases: &Path) -> Self {
        Self { folder: folder(cases).to_owned(), read: HashMap::new() }
    }

    pub fn tools(&mut self, name: &str) -> Result<Vec<Tool>, String> {
        if let Some(tools) = self.read.get(name) {
            return Ok(tools.clone());
        }
        let path = self.folder.join(format!("{}.json", name.trim_end_matches(".json")));
        let tools = input::read_tools(&path).map_err(|error| format!("catalog {error}"))?;
        self.read.insert(name.into(), tools.clone());
        Ok(tools)
    }
}
