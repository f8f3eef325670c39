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
    /// What it picks when it is asked what a tool does, and what a reply to a question means.
    pub effect: &'static str,
    pub consent: &'static str,
    /// What it writes in words.
    pub words: &'static str,
    /// What it writes under a schema that is no tool's.
    pub json: Value,
    pub prompts: Arc<Mutex<Vec<Prompt>>>,
}

impl Script {
    pub fn calling(name: &'static str, arguments: Value) -> Self {
        let (calls, agrees_to) = (vec![(name, arguments)], vec!["that function"]);
        let (effect, consent, words) = ("Write", "Other", "Some words.");
        let (json, prompts) = (json!({}), Arc::default());
        Self { window: 4096, calls, parallel: 1, urge: 12.0, agrees_to, effect, consent, words, json, prompts }
    }

    pub fn then(mut self, name: &'static str, arguments: Value) -> Self {
        self.calls.push((name, arguments));
        self
    }

    pub fn floor(&self, calibration: Calibration) -> Floor {
        let options = FloorOptions { today: Some(jiff::civil::date(2030, 1, 1)), ..FloorOptions::default() };
        Floor::new(Box::new(self.clone()), None, calibration, options)
    }

    pub fn try_turn(&self, turn: &Turn, calibration: Calibration) -> Result<Reply, Error> {
        let floor = self.floor(calibration);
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

    /// Whether any prompt so far had a message that holds this.
    pub fn was_told(&self, part: &str) -> bool {
        self.prompts.lock().unwrap().iter().flat_map(|prompt| &prompt.messages).any(|said| said.text().contains(part))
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
            (Next::Arguments(name), Output::Json(schema)) => {
                let mut own =
                    self.calls.iter().skip(prompt.calls.len()).chain(&self.calls).filter(|call| call.0 == name);
                json::spaced(&obeying(own.next().map_or(&json!({}), |call| &call.1), schema))
            }
            (_, Output::Json(_)) => self.json.to_string(),
            _ => self.words.into(),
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
        let is_consent = choices.iter().any(|choice| choice.text == "Other");
        let score = |choice: &Choice| match choice.text {
            text if is_consent => {
                if text == self.consent {
                    0.0
                } else {
                    -8.0
                }
            }
            "Read" | "Write" | "Delete" => {
                if choice.text == self.effect {
                    0.0
                } else {
                    -8.0
                }
            }
            "Clock" if self.agrees_to.contains(&"Clock") => 0.0,
            "Event" => -8.0,
            "Yes" if self.agrees_to.iter().any(|part| question.contains(part)) => 0.0,
            "Yes" => -16.0,
            "No" => -8.0,
            text => {
                let wanted = self.calls.iter().skip(prompt.calls.len()).map(|call| call.0);
                let rank = wanted.chain(self.json["intent"].as_str()).position(|name| name == text);
                choice.prior - rank.map_or(50.0, |rank| if prompt.next == Next::Name { 3.0 * rank as f32 } else { 0.0 })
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

/// What a model writes when the grammar bars some of its keys.
fn obeying(value: &Value, schema: &Value) -> Value {
    match value {
        _ if *schema == json!({"type": "null"}) => Value::Null,
        Value::Object(fields) if schema["additionalProperties"] == false => {
            let allowed = fields.iter().filter_map(|(key, value)| Some((key, value, schema["properties"].get(key)?)));
            allowed.map(|(key, value, schema)| (key.clone(), obeying(value, schema))).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, item)| obeying(item, &schema["prefixItems"][at])).collect()
        }
        other => other.clone(),
    }
}

/// The keys that end in `?` are optional.
pub fn tool(name: &str, description: &str, keys: Value) -> Tool {
    let keys = keys.as_object().unwrap();
    let properties: Value = keys.iter().map(|(key, schema)| (key.trim_end_matches('?'), schema.clone())).collect();
    let required: Vec<_> = keys.keys().filter(|key| !key.ends_with('?')).collect();
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    Tool { name: name.into(), description: description.into(), parameters, ..Tool::default() }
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
pub fn having_called(mut turn: Turn, name: &str, arguments: Value, result: &str) -> Turn {
    let call = Call::new(name, arguments.to_string());
    let result = Message::result(&call.id, result);
    turn.messages.extend([Message::Assistant { text: String::new(), calls: vec![call] }, result]);
    turn
}

/// Adds the assistant's words and the user's reply.
pub fn replying(mut turn: Turn, words: &str, reply: &str) -> Turn {
    turn.messages.extend([Message::Assistant { text: words.into(), calls: Vec::new() }, Message::User(reply.into())]);
    turn
}

pub fn instructed(mut turn: Turn, instructions: &str) -> Turn {
    turn.messages.insert(0, Message::System(instructions.into()));
    turn
}

pub fn decision(reply: &Reply) -> Decision {
    report(reply).decision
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
