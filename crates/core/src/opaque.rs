//! A backend made of a model that only writes: Apple's, or one behind a server. It has no logits and no state to read,
//! and knows nothing of tools, so calls are shown to it as text and every choice is a short guided generation.

use serde_json::{Value, json};

use crate::json::spaced;
use crate::{
    Backend, Call, Cancel, Choice, Error, Generated, Generation, Message, Next, Output, Prompt, Sampling, Scored,
};

/// The log-odds that a choice is credited with over those that were not written.
const CHOSEN: f32 = 4.0;

/// What a template adds to a conversation, and to each message of it.
pub const FRAMING_TOKENS: usize = 60;
const MESSAGE_TOKENS: usize = 6;

const CHOICE_TOKENS: usize = 96;

pub trait Writer: Send + Sync {
    fn window(&self) -> usize;

    /// An estimate will do, if it is not too low.
    fn count(&self, text: &str) -> usize;

    /// As [`Backend::fault`].
    fn fault(&self) -> Option<String> {
        None
    }

    /// Text reaches `on_text` as it is written, and JSON at least by the end.
    fn write(&self, task: &Task, cancel: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Generated, Error>;
}

pub struct Task<'a> {
    /// At most one system message, then plain text from the user and the assistant by turns. The user speaks last.
    pub messages: Vec<Message>,
    pub schema: Option<&'a Value>,
    /// Whether the messages already say all that the schema does.
    pub is_described: bool,
    pub sampling: &'a Sampling,
    pub max_tokens: usize,
    pub stop: &'a [String],
}

pub struct Opaque<W>(pub W);

impl<W: Writer> Opaque<W> {
    fn write(
        &self,
        &Generation { prompt, output, sampling, max_tokens, stop }: &Generation,
        is_described: bool,
        cancel: &Cancel,
        on_text: &mut dyn FnMut(&str),
    ) -> Result<Generated, Error> {
        let (needed, window) = (self.count_prompt(prompt)? + 1, self.window());
        let room = window.checked_sub(needed).ok_or(Error::Overflow { needed, window })? + 1;
        let schema = if let Output::Json(schema) = output { Some(schema) } else { None };
        let max_tokens = max_tokens.map_or(room, |most| most.min(room));
        self.0.write(
            &Task { messages: as_text(prompt), schema, is_described, sampling, max_tokens, stop },
            cancel,
            on_text,
        )
    }
}

impl<W: Writer> Backend for Opaque<W> {
    fn window(&self) -> usize {
        self.0.window()
    }

    fn capacity(&self) -> usize {
        usize::MAX / 2
    }

    fn fault(&self) -> Option<String> {
        self.0.fault()
    }

    fn has_logits(&self) -> bool {
        false
    }

    fn count_prompt(&self, prompt: &Prompt) -> Result<usize, Error> {
        Ok(FRAMING_TOKENS
            + as_text(prompt).iter().map(|message| MESSAGE_TOKENS + self.0.count(message.text())).sum::<usize>())
    }

    fn count_text(&self, text: &str) -> usize {
        self.0.count(text)
    }

    fn generate(
        &self,
        generation: &Generation,
        cancel: &Cancel,
        on_text: &mut dyn FnMut(&str),
    ) -> Result<Generated, Error> {
        match (generation.output, &generation.prompt.next) {
            (Output::Free, _) => {
                Err(Error::invalid("", "the native strategy needs the embedded engine, with no profile"))
            }
            (Output::Json(schema), Next::Arguments(_))
                if schema["properties"] == json!({}) && schema["additionalProperties"] == false =>
            {
                Ok(Generated { text: "{}".into(), complete: true, ..Generated::default() })
            }
            (_, Next::Arguments(_)) => self.write(generation, true, cancel, &mut |_| {}),
            _ => self.write(generation, false, cancel, on_text),
        }
    }

    fn score(&self, prompt: &Prompt, choices: &[Choice], _: f32, cancel: &Cancel) -> Result<Scored<Vec<f32>>, Error> {
        let key = match &prompt.next {
            Next::Name => "function",
            Next::Field(key) => key,
            _ => "answer",
        };
        let texts: Vec<&str> = choices.iter().map(|choice| choice.text).collect();
        let schema = json!({"type": "object", "properties": {key: {"type": "string", "enum": texts}}, "required": [key], "additionalProperties": false});
        let next = if prompt.next == Next::Name { Next::Name } else { Next::Anything };
        let generation = Generation {
            prompt: &Prompt { next, ..prompt.clone() },
            output: Output::Json(&schema),
            sampling: &Sampling::default(),
            max_tokens: Some(CHOICE_TOKENS),
            stop: &[],
        };
        let Generated { text, cost, .. } = self.write(&generation, true, cancel, &mut |_| {})?;
        let written: Value = serde_json::from_str(&text).unwrap_or_default();
        if !texts.iter().any(|text| written[key] == *text) {
            return Err(Error::NoValidOutput("asked to choose from a list, it chose nothing on it".into()));
        }
        let score = |choice: &Choice| choice.prior - if written[key] == choice.text { 0.0 } else { CHOSEN };
        Ok(Scored { value: choices.iter().map(score).collect(), cost })
    }
}

pub fn continuing(opening: &str) -> String {
    format!("Your reply has begun with the text below. Write only what follows it.\n{opening}")
}

fn as_text(prompt: &Prompt) -> Vec<Message> {
    let cards: Vec<String> = prompt.cards.iter().map(|card| spaced(card)).collect();
    let tools =
        (!cards.is_empty()).then(|| Message::System(format!("{}\n{}", crate::phrases::MENU_HEADING, cards.join("\n"))));
    let drafted =
        (!prompt.calls.is_empty()).then(|| Message::Assistant { text: String::new(), calls: prompt.calls.clone() });
    let order = match (&prompt.next, prompt.calls.is_empty()) {
        (Next::Name, true) => "Which function should be called now?".into(),
        (Next::Name, false) => "Which function should be called next, for the part that is not covered yet?".into(),
        (Next::Arguments(name), true) => format!("Write the arguments for {name} as JSON."),
        (Next::Arguments(name), false) => {
            format!("Write the arguments for the next call to {name} as JSON, for the part that is not covered yet.")
        }
        (Next::Text(opening), _) => continuing(opening),
        (Next::Anything | Next::Field(_), _) => String::new(),
    };
    let mut messages = Vec::new();
    for message in tools.iter().chain(&prompt.messages).chain(&drafted).chain([&Message::User(order)]) {
        let is_opening = messages.iter().all(|message| matches!(message, Message::System(_)));
        let plain = match message {
            Message::System(text) if is_opening => Message::System(text.clone()),
            Message::System(text) | Message::User(text) => Message::User(text.clone()),
            Message::ToolResult { text, .. } => Message::User(format!("The function returned:\n{text}")),
            Message::Assistant { text, calls } => {
                let written = |call: &Call| format!("\nCalled {} with {}", call.name, call.arguments);
                let text = format!("{text}{}", calls.iter().map(written).collect::<String>()).trim_start().into();
                Message::Assistant { text, calls: Vec::new() }
            }
        };
        match messages.last_mut().filter(|last| std::mem::discriminant(&**last) == std::mem::discriminant(&plain)) {
            _ if plain.text().is_empty() => {}
            Some(Message::System(text) | Message::User(text) | Message::Assistant { text, .. }) => {
                text.extend(["\n\n", plain.text()])
            }
            _ => messages.push(plain),
        }
    }
    if !matches!(messages.last(), Some(Message::User(_))) {
        messages.push(Message::User("Go on.".into()));
    }
    messages
}
