//! Tool definitions, in OpenAI's, Anthropic's or MCP's form.

use groundfloor_core::{Error, Tool};
use serde_json::{Value, json};

use crate::field::Field;

/// Where OpenAI, Anthropic and MCP keep a tool's schema.
const SCHEMA_KEYS: [&str; 3] = ["parameters", "input_schema", "inputSchema"];

/// Reads a catalog: an array of tools, or an object that holds one under `tools`.
pub fn parse_tools(catalog: &Value) -> Result<Vec<Tool>, Error> {
    let tools = if catalog.is_object() { &catalog["tools"] } else { catalog };
    Field::new(tools, "tools").list(parse_tool)
}

pub(crate) fn parse_tool(entry: &Field) -> Result<Tool, Error> {
    let kind = entry.object()?.get("type");
    let is_function = match kind.str_or("function")? {
        "function" => true,
        // Anthropic's word for a function, and OpenAI's for a tool that takes free text.
        "custom" => entry.get("input_schema").is_set(),
        _ => false,
    };
    if !is_function {
        return Err(kind.invalid("must be \"function\"; other kinds of tool are not supported"));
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
        destructive: [entry, tool].iter().any(|holder| holder.value["annotations"]["destructiveHint"] == true),
    })
}
