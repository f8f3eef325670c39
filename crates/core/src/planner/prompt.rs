//! The planner's prompt: the app's own, plus whatever it leaves unsaid about the intents and the actions.

use serde_json::Value;

use super::{Intent, plan_schema};
use crate::catalog::{Catalog, Entry};
use crate::request::Request;
use crate::schema::required_keys;
use crate::{Cancel, Error, Format, Message, Prompt, Turn, estimate_tokens};

pub const INTENTS: &str = r#"You plan one turn of a voice assistant that sees the user's screen. Reply with JSON:
{"intent": ..., "payload": {...}, "spokenText": one short sentence to say aloud}

The intents, each with its payload:
- "action": one of the actions does what the user wants. {"name", "args"}
- "answer": a question that you can answer from the screen or from common knowledge. {}
- "dictate": the user speaks text to be typed. {"text": that text, punctuated}
- "edit": the user wants text on the screen changed. {"reference": which text, "transform": how, "argument": any new text}
- "out_of_scope": no action can do it, or it needs live data, another device or a memory of the past. {"reason"}
- "clarify": a needed detail is missing, or several things could be meant. {"question", "topic"}
- "confirm_destructive": it would destroy data or be hard to undo, so ask first. {"action", "target": what would be lost}"#;

pub fn build(request: &Request) -> Prompt {
    instructed(request.bare_prompt(), request.offered.iter().map(|&tool| request.tool(tool)))
}

pub fn announce(action: &str) -> String {
    format!("The action is {action}. Give only the spokenText that announces it.")
}

impl Turn {
    /// This planner turn as a plain request for JSON, which any model can take.
    pub fn as_plan_request(&self) -> Result<Self, Error> {
        let catalog = Catalog::new(&self.tools, &estimate_tokens, &Cancel::default())?;
        let Prompt { messages, .. } =
            instructed(Prompt { messages: self.messages.clone(), ..Prompt::default() }, catalog.entries.iter());
        Ok(Self {
            messages,
            tools: Vec::new(),
            format: Format::JsonSchema { schema: plan_schema(), strict: false },
            ..self.clone()
        })
    }
}

fn instructed<'a>(mut prompt: Prompt, actions: impl Iterator<Item = &'a Entry>) -> Prompt {
    let system = prompt.messages.iter().filter(|message| matches!(message, Message::System(_)));
    let told: String = system.map(Message::text).collect();
    if !Intent::ALL.iter().all(|intent| told.contains(intent.name())) {
        prompt.instruct(INTENTS.into());
    }
    let unlisted: Vec<String> =
        actions.filter(|entry| !told.contains(&format!("{}(", entry.name))).map(signature).collect();
    if !unlisted.is_empty() {
        prompt.instruct(format!("The actions:\n{}", unlisted.join("\n")));
    }
    prompt
}

fn signature(entry: &Entry) -> String {
    let required = required_keys(&entry.schema.shape);
    let parameter = |(name, schema): (&String, &Value)| {
        let mark = if required.contains(name.as_str()) { "" } else { "?" };
        let kind =
            schema.get("enum").or(schema.get("type")).map_or("any".into(), |kind| kind.to_string().replace('"', ""));
        let hint = schema["description"]
            .as_str()
            .map_or(String::new(), |text| format!(" ({})", crate::catalog::summary(text)));
        format!("{name}{mark}: {kind}{hint}")
    };
    format!("{}({}): {}", entry.name, entry.parameters().map(parameter).collect::<Vec<_>>().join(", "), entry.summary)
}
