//! Compiles JSON Schemas to llguidance grammars, and follows one while tokens are drawn.

mod lark;

use std::sync::Arc;

use groundfloor_core::{Error, count_schemas};
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{SimpleVob, TokEnv};
use llguidance::{Matcher, ParserFactory};
use serde_json::{Map, Value};

use crate::vocab::{Token, Vocab};

/// No JSON number needs more, and a model can loop on digits for ever.
const MOST_DIGITS: usize = 24;

/// The compiler's stack for each schema in a chain of definitions, with room to spare. Only what is used takes memory.
const STACK_A_SCHEMA: usize = 16 << 10;
const LEAST_STACK: usize = 8 << 20;

pub struct Grammars(ParserFactory);

/// The text that a model writes on each side of a call's arguments. Its tokens straddle the braces.
pub struct Frame<'a> {
    pub before: &'a str,
    pub after: &'a str,
}

impl Grammars {
    pub fn new(vocab: Arc<Vocab>) -> Result<Self, String> {
        let mut factory = ParserFactory::new_simple(&(vocab as TokEnv)).map_err(|error| error.to_string())?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Self(factory))
    }

    /// A guide for JSON under `schema`, or under as much of it as compiles.
    pub fn guide(&self, schema: &Value, frame: Option<&Frame>) -> Result<Guide, Error> {
        let compiled = self.compile(schema, frame).or_else(|_| self.compile(&without_patterns(schema), frame));
        let matcher = compiled.map_err(|error| {
            let cause = error.lines().next().unwrap_or_default();
            Error::invalid(
                if frame.is_some() { "tools" } else { "response_format" },
                format!("no JSON can be generated under this schema: {cause}"),
            )
        })?;
        Ok(Guide { matcher, in_string: false, escaped: false, digits: 0 })
    }

    /// The compiler recurses through every part of a schema, so it gets a thread whose stack holds them all.
    fn compile(&self, schema: &Value, frame: Option<&Frame>) -> Result<Matcher, String> {
        let grammar = TopLevelGrammar::from_lark(lark::grammar(schema, frame));
        let thread = std::thread::Builder::new().stack_size(LEAST_STACK + STACK_A_SCHEMA * count_schemas(schema));
        let matcher = std::thread::scope(|scope| {
            let compiling = thread.spawn_scoped(scope, || Matcher::new(self.0.create_parser(grammar)));
            compiling.map_err(|error| error.to_string())?.join().map_err(|_| "its compiler failed".to_owned())
        })?;
        matcher.get_error().map_or(Ok(matcher), Err)
    }
}

/// Lookarounds and fractional multiples do not compile. The finished value is still checked against them.
fn without_patterns(schema: &Value) -> Value {
    let enforceable = |key: &str, value: &Value| match key {
        "pattern" | "format" => !value.is_string(),
        "multipleOf" => !value.is_number(),
        key => key != "patternProperties",
    };
    match schema {
        Value::Array(items) => items.iter().map(without_patterns).collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, value)| enforceable(key, value));
            kept.map(|(key, value)| (key.clone(), without_patterns(value))).collect::<Map<_, _>>().into()
        }
        other => other.clone(),
    }
}

pub struct Guide {
    matcher: Matcher,
    in_string: bool,
    escaped: bool,
    digits: usize,
}

impl Guide {
    pub fn allowed(&mut self, vocab: &Vocab) -> Result<SimpleVob, Error> {
        let mut allowed = self.matcher.compute_mask_or_eos().map_err(stuck)?;
        if self.digits >= MOST_DIGITS {
            for token in 0..vocab.size() as Token {
                if vocab.piece(token).first().is_some_and(u8::is_ascii_digit) {
                    allowed.disallow_token(token);
                }
            }
        }
        Ok(allowed)
    }

    pub fn advance(&mut self, token: Token, vocab: &Vocab) -> Result<(), Error> {
        for &byte in vocab.piece(token) {
            self.in_string ^= byte == b'"' && !self.escaped;
            self.escaped = byte == b'\\' && !self.escaped;
            self.digits = if byte.is_ascii_digit() && !self.in_string { self.digits + 1 } else { 0 };
        }
        self.matcher.consume_token(token).map_err(stuck)
    }

    /// Whether `token` would begin a string.
    pub fn opens_string(&self, token: Token, vocab: &Vocab) -> bool {
        !self.in_string && vocab.piece(token).starts_with(b"\"")
    }

    /// The tokens that must come next.
    pub fn forced(&mut self) -> Vec<Token> {
        self.matcher.compute_ff_tokens()
    }

    /// How many of these tokens could come next.
    pub fn acceptable(&mut self, tokens: &[Token]) -> usize {
        self.matcher.validate_tokens(tokens).unwrap_or(0)
    }

    pub fn is_finished(&self) -> Result<bool, Error> {
        self.matcher.get_error().map_or(Ok(self.matcher.is_stopped()), |error| Err(stuck(error)))
    }
}

fn stuck(cause: impl ToString) -> Error {
    Error::NoValidOutput(format!(
        "the schema's grammar gave up: {}",
        cause.to_string().lines().next().unwrap_or_default()
    ))
}
