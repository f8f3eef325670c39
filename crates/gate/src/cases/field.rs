//! Field cases: whole conversations, each with a list of the replies that are right. `docs/gate.md` describes them.

use groundfloor_wire::tools::parse_tools;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::own::{Catalogs, conversation};
use super::{Entry, id_or_line, turn};
use crate::input;
use crate::judge::{Expected, ListedCall, Replies};

#[derive(Deserialize)]
struct Line {
    id: Option<String>,
    kind: Option<String>,
    catalog: Option<String>,
    tools: Option<Value>,
    messages: Value,
    expect: Vec<Vec<CallLine>>,
    #[serde(default)]
    says: Vec<String>,
    #[serde(default)]
    never_says: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallLine {
    name: String,
    arguments: Map<String, Value>,
}

pub fn parse(value: Value, number: usize, catalogs: &mut Catalogs) -> Result<Entry, String> {
    let line: Line = input::typed(value)?;
    let tools = match (&line.tools, &line.catalog) {
        (Some(given), _) => parse_tools(given).map_err(|error| error.to_string())?,
        (None, Some(name)) => catalogs.tools(name)?,
        (None, None) => return Err("give either `tools` or `catalog`".into()),
    };
    if line.expect.is_empty() {
        return Err("`expect` lists no reply; write [[]] for one in words".into());
    }
    let call = |CallLine { name, mut arguments }| {
        arguments.values_mut().filter_map(Value::as_array_mut).flatten().for_each(|value| *value = as_pattern(value));
        ListedCall::new(name, arguments, &tools)
    };
    let accepted = line.expect.into_iter().map(|calls| calls.into_iter().map(call).collect());
    let replies =
        Replies { accepted: accepted.collect::<Result<_, _>>()?, says: line.says, never_says: line.never_says };
    Ok(Entry {
        id: id_or_line(line.id, number),
        group: line.kind.unwrap_or_else(|| "field".into()),
        family: None,
        turn: turn(conversation(&line.messages)?, tools),
        expected: Expected::Field(replies),
    })
}

/// A string may be in any case, and `{"re": …}` is searched for.
fn as_pattern(value: &Value) -> Value {
    match value {
        Value::String(text) => json!({"$matches": format!("^{}$", fancy_regex::escape(text))}),
        Value::Object(fields) if fields.keys().eq(["re"]) => json!({"$matches": fields["re"]}),
        other => other.clone(),
    }
}
