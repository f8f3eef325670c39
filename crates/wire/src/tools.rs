//! Tool definitions, in OpenAI's, Anthropic's or MCP's form.

use groundfloor_core::{Confirm, Effect, Error, Tool};
use serde_json::{Value, json};

use crate::field::Field;

/// Where OpenAI, Anthropic and MCP keep a tool's schema.
const SCHEMA_KEYS: [&str; 3] = ["parameters", "input_schema", "inputSchema"];

/// Reads a catalog: an array of tools, or an object that holds one under `tools`.
pub fn parse_tools(catalog: &Value) -> Result<Vec<Tool>, Error> {
    let tools = if catalog.is_object() { &catalog["tools"] } else { catalog };
    Field::new(tools, "tools").list(parse_tool)
}

/// Reads the function tools, and notes the others. Clients add a vendor's hosted ones, such as web search, unasked.
pub(crate) fn parse_functions(tools: &Field, notes: &mut Vec<String>) -> Result<Vec<Tool>, Error> {
    let read = tools.list_or_empty(|entry| is_function(entry)?.then(|| parse_tool(entry)).transpose())?;
    let skipped = read.iter().filter(|tool| tool.is_none()).count();
    notes.extend(
        (skipped > 0)
            .then(|| format!("tools that are not functions cannot be called here, and were skipped: {skipped}")),
    );
    Ok(read.into_iter().flatten().collect())
}

fn is_function(entry: &Field) -> Result<bool, Error> {
    Ok(match entry.object()?.get("type").str_or("function")? {
        "function" => true,
        // Anthropic's word for a function, and OpenAI's for a tool that takes free text.
        "custom" => entry.get("input_schema").is_set(),
        _ => false,
    })
}

pub(crate) fn parse_tool(entry: &Field) -> Result<Tool, Error> {
    if !is_function(entry)? {
        return Err(entry.get("type").invalid("must be \"function\"; other kinds of tool are not supported"));
    }
    let wrapped = entry.get("function");
    let tool = if wrapped.is_set() { wrapped.object()? } else { entry };
    let parameters = match SCHEMA_KEYS.iter().map(|key| tool.get(key)).find(Field::is_set) {
        Some(schema) => schema.object()?.value.clone(),
        None => json!({"type": "object", "properties": {}}),
    };
    Ok(Tool {
        name: tool.get("name").name()?,
        description: tool.get("description").str_or("")?.into(),
        parameters,
        strict: tool.get("strict").bool_or(false)?,
        effect: effect(&entry.value["annotations"]).or(effect(&tool.value["annotations"])),
        confirm: Confirm::default(),
    })
}

/// In MCP, a tool that does not only read is destructive unless it says otherwise.
fn effect(annotations: &Value) -> Option<Effect> {
    match (annotations["readOnlyHint"].as_bool(), annotations["destructiveHint"].as_bool()) {
        (Some(true), _) => Some(Effect::Reads),
        (_, Some(false)) => Some(Effect::Writes),
        (_, Some(true)) | (Some(false), None) => Some(Effect::Destroys),
        (None, None) => None,
    }
}

/// The MCP annotations that state an effect.
pub fn annotations(effect: Effect) -> Value {
    json!({"readOnlyHint": effect == Effect::Reads, "destructiveHint": effect == Effect::Destroys})
}
