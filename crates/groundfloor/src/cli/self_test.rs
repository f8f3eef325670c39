//! Real generations for `doctor --self-test`, one for each part of a backend that can fail on its own.

use std::time::Instant;

use anyhow::ensure;
use groundfloor::{Call, Cancel, Error, Finish, Format, Ladder, Message, Reply, Route, Tool, ToolChoice, Turn};
use serde_json::json;

pub struct Trial {
    pub name: &'static str,
    turn: fn() -> Turn,
    /// Whether the backend did its part. A weak model's words are not judged.
    is_right: fn(&Result<Reply, Error>) -> bool,
}

pub const TRIALS: [Trial; 6] = [
    Trial { name: "text", turn: || saying("Say hello in five words."), is_right: has_text },
    Trial {
        name: "json",
        turn: || {
            let stop = json!({"type": "object", "properties": {"city": {"type": "string", "maxLength": 30}, "by": {"enum": ["train", "ferry"]}}, "required": ["city", "by"]});
            let fields = json!({"stops": {"type": "array", "items": {"$ref": "#/$defs/Stop"}, "maxItems": 2}, "nights": {"type": ["integer", "null"]}});
            let schema = json!({"type": "object", "properties": fields, "required": ["stops", "nights"], "$defs": {"Stop": stop}});
            Turn {
                format: Format::JsonSchema { schema, strict: false },
                ..saying("We take the ferry to Oslo, and stay 2 nights.")
            }
        },
        is_right: |outcome| outcome.as_ref().is_ok_and(|reply| reply.finish == Finish::Stop),
    },
    Trial {
        name: "call",
        turn: || Turn { tool_choice: ToolChoice::Required, ..with_tools("What is the weather in Oslo?") },
        is_right: |outcome| outcome.as_ref().is_ok_and(|reply| !reply.calls.is_empty()),
    },
    Trial {
        name: "result",
        turn: || {
            let (mut turn, call) =
                (with_tools("What is the weather in Oslo?"), Call::new("get_weather", r#"{"city": "Oslo"}"#));
            let result = Message::result(call.id.clone(), "4 degrees, rain");
            turn.messages.extend([Message::Assistant { text: String::new(), calls: vec![call] }, result]);
            turn
        },
        is_right: Result::is_ok,
    },
    Trial {
        name: "cancel",
        turn: || saying("Count from one to fifty, in words."),
        is_right: |outcome| matches!(outcome, Err(Error::Cancelled)),
    },
    Trial { name: "afterwards", turn: || saying("Name one colour."), is_right: has_text },
];

impl Trial {
    pub fn run(&self, ladder: &Ladder, tier: &str) -> anyhow::Result<String> {
        let (route, cancel, start) =
            (Route { model: tier.into(), streams: true, ..Route::default() }, Cancel::default(), Instant::now());
        let cancels = self.name == "cancel";
        let outcome = ladder.take((self.turn)(), &route, &cancel, &mut |_, _| {
            if cancels {
                cancel.cancel()
            }
        });
        // A quick tier may have finished before it could be stopped.
        let outcome = outcome.map_err(|stuck| stuck.error).and_then(|reply| cancel.check().map(|()| reply));
        let shown = match &outcome {
            Ok(reply) => {
                let calls = reply.calls.iter().map(|call| format!("{} {}", call.name, call.arguments));
                format!(
                    "{} tokens in, {} out: {}{}",
                    reply.usage.prompt_tokens,
                    reply.usage.completion_tokens,
                    reply.text,
                    calls.collect::<String>()
                )
            }
            Err(error) => error.to_string(),
        };
        ensure!((self.is_right)(&outcome), "{:.1?}, {shown}", start.elapsed());
        Ok(format!("{:.1?}, {shown}", start.elapsed()))
    }
}

fn has_text(outcome: &Result<Reply, Error>) -> bool {
    outcome.as_ref().is_ok_and(|reply| !reply.text.is_empty())
}

fn saying(text: &str) -> Turn {
    Turn { max_tokens: Some(100), ..Turn::new(vec![Message::User(text.into())], Vec::new()) }
}

fn with_tools(text: &str) -> Turn {
    let tool = |(name, description): (&str, &str)| Tool {
        name: name.into(),
        description: description.into(),
        parameters: json!({"type": "object", "properties": {"city": {"type": "string", "maxLength": 30}}, "required": ["city"]}),
        ..Tool::default()
    };
    Turn {
        tools: [("get_weather", "Gets the weather in a city."), ("get_time", "Gets the time in a city.")]
            .map(tool)
            .into(),
        ..saying(text)
    }
}
