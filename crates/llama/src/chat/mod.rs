//! Renders a prompt with the model's own chat template, and fills the holes that the template has.

mod jinja;
mod probe;
mod syntax;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use groundfloor_core::json::spaced;
use groundfloor_core::{Call, Error, Message, Next, Prompt};
use serde_json::{Value, json};

use jinja::Jinja;
use probe::Habits;
pub use syntax::CallSyntax;

/// Makes text inert, so that it cannot be taken for the template's markup.
pub type Disarm<'a> = &'a dyn Fn(&str) -> Cow<'_, str>;

/// Stands for the client's instructions while a template is rendered.
const INSTRUCTIONS: &str = "\u{FDD1}";

pub struct Chat {
    jinja: Jinja,
    habits: Habits,
    end_of_turn: String,
}

impl Chat {
    pub fn new(template: &str, bos_and_eos: [String; 2]) -> Result<Self, String> {
        let describe = |error| format!("its chat template does not work: {error}");
        let end_of_turn = bos_and_eos[1].clone();
        let jinja = Jinja::new(template, bos_and_eos).map_err(describe)?;
        jinja.render(&[json!({"role": "user", "content": "hello"})], &[], true).map_err(describe)?;
        Ok(Self { habits: probe::habits(&jinja), jinja, end_of_turn })
    }

    pub fn syntax(&self) -> &CallSyntax {
        &self.habits.syntax
    }

    pub fn render(&self, prompt: &Prompt, disarm: Disarm) -> Result<String, Error> {
        let cards: Vec<Value> = prompt.cards.iter().map(|card| disarm_json(card, disarm)).collect();
        let (listed, unlisted) = if self.habits.lists_tools { (&cards[..], &[][..]) } else { (&[][..], &cards[..]) };
        let render = |own_calls| {
            let mut messages = self.messages(&prompt.messages, unlisted, own_calls, disarm);
            let system = messages.first_mut().filter(|first| first["role"] == "system" && !listed.is_empty());
            let instructions = system.map(|system| std::mem::replace(&mut system["content"], INSTRUCTIONS.into()));
            let text = self.jinja.render(&messages, listed, true)?;
            Ok::<_, minijinja::Error>(match instructions.as_ref().and_then(Value::as_str) {
                Some(instructions) => self.after_tools(&text, instructions),
                None => text,
            })
        };
        // Some templates refuse certain histories, such as two calls in one message.
        let mut text = render(self.habits.keeps_calls).or_else(|_| render(false)).map_err(|error| {
            Error::invalid("messages", format!("the model's chat template refuses this conversation: {error}"))
        })?;
        if text.ends_with("<think>\n") {
            text += "\n</think>\n\n";
        }

        let mut parts: Vec<String> = prompt.calls.iter().map(|call| self.write_call(call, disarm)).collect();
        parts.extend((prompt.next != Next::Anything).then(|| self.opening(&prompt.next, disarm)));
        Ok(text + &parts.join("\n"))
    }

    /// Puts the instructions after the tools, so that a catalog's state serves under any, and holds none of them.
    fn after_tools(&self, text: &str, instructions: &str) -> String {
        let Some((head, rest)) = text.split_once(INSTRUCTIONS) else { return text.into() };
        match rest.find(&self.end_of_turn).map(|end| rest.split_at(end)) {
            Some((tools, tail)) if tools.contains("\"name\"") => {
                [head, tools.trim(), "\n\n", instructions, tail].concat()
            }
            _ => [head, instructions, rest].concat(),
        }
    }

    /// The part of the reply that is still being written. The space before a call's arguments is left to their first token.
    pub fn opening(&self, next: &Next, disarm: Disarm) -> String {
        let syntax = self.syntax();
        match next {
            Next::Anything => String::new(),
            Next::Text(text) => disarm(text).into_owned(),
            Next::Field(key) => format!("{{\"{}\": \"", disarm(key)),
            Next::Name => syntax.open.clone(),
            Next::Arguments(name) => [&syntax.open, &*disarm(name), syntax.middle.trim_end()].concat(),
        }
    }

    fn messages(&self, history: &[Message], unlisted: &[Value], own_calls: bool, disarm: Disarm) -> Vec<Value> {
        let opening = history.iter().take_while(|message| matches!(message, Message::System(_))).count();
        let mut messages = Vec::new();
        let system_role = if self.habits.takes_system { "system" } else { "user" };
        if !unlisted.is_empty() {
            append(&mut messages, system_role, &self.list_tools(unlisted));
        }
        for message in &history[..opening] {
            append(&mut messages, system_role, &disarm(message.text()));
        }
        for message in &history[opening..] {
            let text = disarm(message.text());
            match message {
                // Left in place: moving a late system message to the top would void the cache.
                Message::System(_) | Message::User(_) => append(&mut messages, "user", &text),
                Message::Assistant { calls, .. } if own_calls && !calls.is_empty() => {
                    let calls: Vec<Value> = calls.iter().map(|call| structured_call(call, disarm)).collect();
                    messages.push(json!({"role": "assistant", "content": text, "tool_calls": calls}));
                }
                Message::Assistant { calls, .. } => {
                    let said = (!text.is_empty()).then(|| text.into_owned());
                    let parts: Vec<_> =
                        said.into_iter().chain(calls.iter().map(|call| self.write_call(call, disarm))).collect();
                    append(&mut messages, "assistant", &parts.join("\n"));
                }
                Message::ToolResult { call_id, .. } if own_calls => {
                    messages.push(json!({"role": "tool", "tool_call_id": disarm(call_id), "content": text}));
                }
                Message::ToolResult { .. } => {
                    append(&mut messages, "user", &format!("<tool_response>\n{text}\n</tool_response>"));
                }
            }
        }
        messages
    }

    fn list_tools(&self, cards: &[Value]) -> String {
        let cards: Vec<String> = cards.iter().map(spaced).collect();
        let example = self.syntax().write("function_name", "{\"argument\": \"value\"}");
        format!(
            "To call a function, write:\n{example}\n\nYou have these functions:\n<tools>\n{}\n</tools>",
            cards.join("\n")
        )
    }

    fn write_call(&self, call: &Call, disarm: Disarm) -> String {
        self.syntax().write(&disarm(&call.name), &spaced(&arguments(call, disarm)))
    }
}

/// Adds text under a role. Runs of one role are merged, because many templates insist that roles alternate.
fn append(messages: &mut Vec<Value>, role: &str, text: &str) {
    let last = messages.last_mut().filter(|last| last["role"] == role && last.get("tool_calls").is_none());
    match last.map(|last| &mut last["content"]) {
        Some(Value::String(content)) => content.extend(["\n\n", text]),
        _ => messages.push(json!({"role": role, "content": text})),
    }
}

fn structured_call(call: &Call, disarm: Disarm) -> Value {
    let function = json!({"name": disarm(&call.name), "arguments": arguments(call, disarm)});
    json!({"id": disarm(&call.id), "type": "function", "function": function})
}

fn arguments(call: &Call, disarm: Disarm) -> Value {
    let text = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
    disarm_json(&serde_json::from_str(text).unwrap_or_else(|_| Value::from(text)), disarm)
}

fn disarm_json(value: &Value, disarm: Disarm) -> Value {
    match value {
        Value::String(text) => disarm(text).into(),
        Value::Array(items) => items.iter().map(|item| disarm_json(item, disarm)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, item)| (disarm(key), disarm_json(item, disarm))).collect(),
        other => other.clone(),
    }
}
