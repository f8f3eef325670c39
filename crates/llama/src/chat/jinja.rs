//! Runs a chat template as `transformers` would, with thinking off.

use groundfloor_core::json::spaced;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, Error, ErrorKind};
use regex::Regex;
use serde_json::{Value, json};

/// Bounds a template that never ends. Real ones use a few hundred units a message.
const FUEL: u64 = 20_000_000;

pub struct Jinja(Environment<'static>);

impl Jinja {
    pub fn new(source: &str, [bos, eos]: [String; 2]) -> Result<Self, Error> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.set_fuel(Some(FUEL));
        environment.set_debug(false);
        environment.add_filter("tojson", to_json);
        environment.add_filter("string", to_string);
        environment.add_function("raise_exception", |message: String| Err::<String, _>(failure(message)));
        environment.add_function("strftime_now", |format: String| {
            jiff::fmt::strtime::format(format, &jiff::Zoned::now()).map_err(failure)
        });
        environment.add_global("bos_token", bos);
        environment.add_global("eos_token", eos);
        environment.add_global("enable_thinking", false);
        // These tags only mark text for training. A block in their place keeps the whitespace rules.
        let training_tags = Regex::new(r"(\{%-?\s*(?:end)?)generation(\s*-?%\})").map_err(failure)?;
        environment.add_template_owned("chat", training_tags.replace_all(source, "${1}with${2}").into_owned())?;
        Ok(Self(environment))
    }

    pub fn render(&self, messages: &[Value], cards: &[Value], open_reply: bool) -> Result<String, Error> {
        let mut context = json!({"messages": messages, "add_generation_prompt": open_reply});
        if !cards.is_empty() {
            context["tools"] = cards.iter().map(|card| json!({"type": "function", "function": card})).collect();
        }
        self.0.get_template("chat")?.render(Serde(&context))
    }
}

fn failure(cause: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

fn to_json(value: minijinja::Value, options: Kwargs) -> Result<String, Error> {
    let value = serde_json::to_value(&value).map_err(failure)?;
    match options.get::<Option<usize>>("indent")? {
        Some(_) => serde_json::to_string_pretty(&value).map_err(failure),
        None => Ok(spaced(&value)),
    }
}

/// A template that prints a tool as it is wants the function's signature, not the API's envelope round it.
fn to_string(value: minijinja::Value) -> Result<String, Error> {
    match value.get_attr("function") {
        Ok(function) if !function.is_undefined() => Ok(spaced(&serde_json::to_value(&function).map_err(failure)?)),
        _ => Ok(value.to_string()),
    }
}
