//! A turn that has been checked, with its tools prepared and its conversation as a model should see it.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::civil::Date;
use serde_json::{Value, json};

use crate::catalog::{Catalog, Entry, Match};
use crate::model::Model;
use crate::schema::Schema;
use crate::{Error, Format, Generation, Message, Output, Prompt, Screen, Turn};

pub struct Request<'a> {
    pub turn: &'a Turn,
    /// Results stand in the order of their calls, and read as a person would read them.
    pub messages: Vec<Message>,
    pub catalog: Arc<Catalog>,
    /// The positions in the catalog of the tools that may be called.
    pub offered: Vec<usize>,
    /// What an answer must conform to.
    pub format: Option<Schema>,
    /// What a planner turn sees and hears.
    pub screen: Option<Screen>,
    /// The date by this machine's clock.
    pub today: Date,
}

impl<'a> Request<'a> {
    pub fn new(turn: &'a Turn, catalog: Arc<Catalog>, today: Date) -> Result<Self, Error> {
        let screen = (turn.format == Format::Plan).then(|| Screen::read(Message::last_request(&turn.messages)));
        if screen.as_ref().is_some_and(|screen| screen.utterance.trim().is_empty()) {
            return Err(Error::invalid("messages", "there is no utterance to plan for"));
        }
        let is_offered = |&tool: &usize| {
            let entry = &catalog.entries[tool];
            turn.tool_choice.allows(&entry.name) && screen.as_ref().is_none_or(|screen| screen.bind(entry).is_some())
        };
        let offered = (0..turn.tools.len()).filter(is_offered).collect();
        let format = format_schema(&turn.format)?;
        Ok(Self { turn, messages: as_shown(&turn.messages), catalog, offered, format, screen, today })
    }

    pub fn must_call(&self) -> bool {
        self.turn.tool_choice.demands_a_call()
    }

    pub fn tool(&self, position: usize) -> &Entry {
        &self.catalog.entries[position]
    }

    pub fn names(&self, tools: &[usize]) -> Vec<String> {
        tools.iter().map(|&tool| self.tool(tool).name.clone()).collect()
    }

    /// The schema that a tool's arguments are written under.
    pub fn shape(&self, tool: usize) -> Cow<'_, Value> {
        let bound = self.screen.as_ref().and_then(|screen| screen.bind(self.tool(tool)));
        bound.map_or(Cow::Borrowed(&self.tool(tool).schema.shape), Cow::Owned)
    }

    /// The conversation, with no tools in view.
    pub fn bare_prompt(&self) -> Prompt {
        Prompt { messages: self.messages.clone(), ..Prompt::default() }
    }

    /// A generation with the client's sampling, and for words its stop strings.
    pub fn generation<'p>(&'p self, prompt: &'p Prompt, output: Output<'p>) -> Generation<'p> {
        let stop = if matches!(output, Output::Json(_)) { &[][..] } else { &self.turn.stop };
        Generation { prompt, output, sampling: &self.turn.sampling, max_tokens: self.turn.max_tokens, stop }
    }

    /// How well each tool of the catalog matches the text.
    pub fn search(&self, model: Model, text: &str) -> Result<Vec<Match>, Error> {
        let vector = model.embed(text)?;
        Ok(self.catalog.index(model.embedder, model.cancel)?.search(text, &vector))
    }

    /// A sentence for each part of a schema that is not enforced.
    pub fn notes(&self) -> Vec<String> {
        let of_tools = self.offered.iter().map(|&tool| (self.tool(tool).name.as_str(), &self.tool(tool).schema));
        let schemas = of_tools.chain(self.format.iter().map(|schema| ("response_format", schema)));
        let faults = schemas.flat_map(|(owner, schema)| schema.loosened.iter().map(move |fault| (owner, fault)));
        faults.map(|(owner, fault)| format!("{owner}: {fault}, so it is not enforced")).collect()
    }
}

pub fn format_schema(format: &Format) -> Result<Option<Schema>, Error> {
    let (schema, strict) = match format {
        Format::Text | Format::Plan => return Ok(None),
        Format::JsonObject => (&json!({"type": "object"}), false),
        Format::JsonSchema { schema, strict } => (schema, *strict),
    };
    let invalid = |fault: &String| Error::invalid("response_format", format!("the schema cannot be used: {fault}"));
    let schema = Schema::for_answer(schema).map_err(|fault| invalid(&fault))?;
    match schema.loosened.first() {
        Some(fault) if strict => Err(invalid(fault)),
        _ => Ok(Some(schema)),
    }
}

/// Chat templates seldom show call ids, so a model pairs results with calls by their order alone.
fn as_shown(messages: &[Message]) -> Vec<Message> {
    let mut shown = messages.to_vec();
    for step in shown.chunk_by_mut(|_, next| matches!(next, Message::ToolResult { .. })) {
        let [opening, results @ ..] = step else { continue };
        results.sort_by_cached_key(|result| {
            let is_its_call = |id: &String| matches!(result, Message::ToolResult { call_id, .. } if call_id == id);
            opening.calls().iter().position(|call| is_its_call(&call.id)).unwrap_or(usize::MAX)
        });
    }
    for message in &mut shown {
        let readable = matches!(message, Message::ToolResult { .. }).then(|| with_letters(&message.marked_text()));
        if let (Message::ToolResult { text, .. }, Some(readable)) = (message, readable) {
            *text = readable;
        }
    }
    shown
}

/// Writes `\u0423` as `У`. Escapes of ASCII stay, since JSON needs some of them.
fn with_letters(text: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut letters, mut rest) = (String::new(), text);
    while let Some(at) = rest.find('\\') {
        letters += &rest[..at];
        rest = &rest[at..];
        let units = [0, 6].into_iter().map_while(|start| unit(rest.get(start..)?));
        let length = match char::decode_utf16(units).next() {
            Some(Ok(letter)) if !letter.is_ascii() && !letter.is_control() => {
                letters.push(letter);
                6 * letter.len_utf16()
            }
            _ => {
                let length = if rest.starts_with("\\\\") { 2 } else { 1 };
                letters += &rest[..length];
                length
            }
        };
        rest = &rest[length..];
    }
    letters + rest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn escapes_become_letters_and_nothing_else_changes() {
        assert_eq!(with_letters(r#"{"a": "\u0423\u043b \ud83d\ude00"}"#), r#"{"a": "Ул 😀"}"#);
        let kept = r#"\u0022 \\u0423 C:\users \ud83d \u04é \"#;
        assert_eq!(with_letters(kept), kept);
    }

    proptest! {
        #[test]
        fn json_keeps_its_meaning(text in r#"[a"\\uéУ😀0-9]{0,12}"#) {
            let escaped: String = text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
            for json in [format!("\"{escaped}\""), Value::from(text.as_str()).to_string()] {
                prop_assert_eq!(serde_json::from_str::<String>(&with_letters(&json)).unwrap(), text.as_str());
            }
        }
    }
}
