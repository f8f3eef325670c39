//! A model that wants to make given calls, and counts a word as a token.

use std::sync::{Arc, Mutex};

use groundfloor_core::*;
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Script {
    pub window: usize,
    /// Each tool's name and arguments, the likeliest first.
    pub calls: Vec<(&'static str, Value)>,
    /// How many of them it would put in one reply.
    pub parallel: usize,
    pub urge: f32,
    /// It answers yes to a question that holds one of these, and no to any other.
    pub agrees_to: Vec<&'static str>,
    /// What it writes under a schema that is no tool's.
    pub json: Value,
    pub prompts: Arc<Mutex<Vec<Prompt>>>,
}

impl Script {
    pub fn calling(name: &'static str, arguments: Value) -> Self {
        let (calls, agrees_to) = (vec![(name, arguments)], vec!["that function"]);
        Self { window: 4096, calls, parallel: 1, urge: 12.0, agrees_to, json: json!({}), prompts: Arc::default() }
    }

    pub fn then(mut self, name: &'static str, arguments: Value) -> Self {
        self.calls.push((name, arguments));
        self
    }

    pub fn try_turn(&self, turn: &Turn, calibration: Calibration) -> Result<Reply, Error> {
        let floor = Floor::new(Box::new(self.clone()), None, calibration, FloorOptions::default());
        let mut sent = String::new();
        let reply = floor.respond(turn, &Cancel::default(), &mut |text| sent += text)?;
        assert_eq!(sent, reply.text);
        Ok(reply)
    }

    pub fn take(&self, turn: &Turn) -> Reply {
        self.try_turn(turn, Calibration::default()).unwrap()
    }

    pub fn last_prompt(&self) -> Prompt {
        self.prompts.lock().unwrap().last().unwrap().clone()
    }

    fn scored<T>(&self, prompt: &Prompt, value: T) -> Result<Scored<T>, Error> {
        let needed = self.count_prompt(prompt)?;
        if needed >= self.window {
            return Err(Error::Overflow { needed, window: self.window });
        }
        self.prompts.lock().unwrap().push(prompt.clone());
        Ok(Scored { value, cost: Cost { prompt_tokens: needed, ..Cost::default() } })
    }
}

impl Backend for Script {
    fn window(&self) -> usize {
        self.window
    }

    fn count_prompt(&self, prompt: &Prompt) -> Result<usize, Error> {
        let cards = prompt.cards.iter().map(|card| self.count_text(&json::spaced(card)));
        Ok(prompt.messages.iter().map(|message| self.count_text(message.text())).chain(cards).sum())
    }

    fn count_text(&self, text: &str) -> usize {
        text.split_whitespace().count()
    }

    fn generate(&self, generation: &Generation, _: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Generated, Error> {
        let Generation { prompt, output, max_tokens, .. } = generation;
        let text = match (&prompt.next, output) {
            (Next::Arguments(name), _) => {
                let mut own =
                    self.calls.iter().skip(prompt.calls.len()).chain(&self.calls).filter(|call| call.0 == name);
                json::spaced(own.next().map_or(&json!({}), |call| &call.1))
            }
            (_, Output::Json(_)) => self.json.to_string(),
            _ => "Some words.".into(),
        };
        on_text(&text);
        let tokens = self.count_text(&text);
        let Scored { cost, .. } = self.scored(prompt, ())?;
        Ok(Generated {
            text,
            complete: max_tokens.is_none_or(|most| tokens <= most),
            tokens,
            cost,
            ..Generated::default()
        })
    }

    fn score(&self, prompt: &Prompt, choices: &[Choice], _: f32, _: &Cancel) -> Result<Scored<Vec<f32>>, Error> {
        let question = prompt.messages.last().unwrap().text();
        let score = |choice: &Choice| match choice.text {
            "Yes" if self.agrees_to.iter().any(|part| question.contains(part)) => 0.0,
            "Yes" => -16.0,
            "No" => -8.0,
            text => {
                let is_wanted = |name: &str| text.trim_end_matches("\",") == name;
                let rank = self.calls.iter().skip(prompt.calls.len()).position(|call| is_wanted(call.0));
                let is_intent = self.json["intent"].as_str().is_some_and(|intent| intent.starts_with(text));
                choice.prior - rank.or(is_intent.then_some(0)).map_or(50.0, |rank| 10.0 * rank as f32)
            }
        };
        self.scored(prompt, choices.iter().map(score).collect())
    }

    fn urge_to_call(&self, prompt: &Prompt, _: &Cancel) -> Result<Scored<f32>, Error> {
        self.scored(prompt, if prompt.calls.len() < self.parallel { self.urge } else { -12.0 })
    }

    fn state(&self, prompt: &Prompt, _: &Cancel) -> Result<Scored<Vec<f32>>, Error> {
        self.scored(prompt, Vec::new())
    }
}

/// The keys that end in `?` are optional.
pub fn tool(name: &str, description: &str, keys: Value) -> Tool {
    let keys = keys.as_object().unwrap();
    let properties: Value = keys.iter().map(|(key, schema)| (key.trim_end_matches('?'), schema.clone())).collect();
    let required: Vec<_> = keys.keys().filter(|key| !key.ends_with('?')).collect();
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    Tool { name: name.into(), description: description.into(), parameters, strict: false, destructive: false }
}

pub fn asking(request: &str) -> Turn {
    let copy = json!({
        "to": {"type": "string", "description": "The folder to copy into."},
        "tries?": {"type": "integer", "maximum": 9},
        "mode?": {"type": "string", "default": "fast"},
        "dryRun?": {"type": "boolean"},
    });
    let tools = vec![tool("copy", "Copies the file.", copy), tool("list", "Lists the folders.", json!({}))];
    Turn::new(vec![Message::User(request.into())], tools)
}

/// Adds a call and its result to the conversation.
pub fn having_called(mut turn: Turn, name: &str, arguments: Value) -> Turn {
    let call = Call::new(name, arguments.to_string());
    let result = Message::ToolResult { call_id: call.id.clone(), text: "error: busy".into() };
    turn.messages.extend([Message::Assistant { text: String::new(), calls: vec![call] }, result]);
    turn
}

/// Each call as `[name, arguments]`.
pub fn calls(reply: &Reply) -> Value {
    reply.calls.iter().map(|call| json!([call.name, serde_json::from_str::<Value>(&call.arguments).unwrap()])).collect()
}

pub fn report(reply: &Reply) -> &Report {
    reply.report.as_ref().unwrap()
}

/// Heads that give these log-odds whatever the evidence.
pub fn certain(heads: &[(&str, f32)]) -> Calibration {
    let head =
        |&(question, bias): &(&str, f32)| (question.to_owned(), json!({"bias": bias, "signals": {}, "states": {}}));
    serde_json::from_value(heads.iter().map(head).collect()).unwrap()
}
