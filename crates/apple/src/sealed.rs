//! What Apple's model leaves to its caller: the schema dialect, stop strings, usage and the reason for ending.

use std::ops::ControlFlow;
use std::time::Instant;

use groundfloor_core::json::spaced;
use groundfloor_core::{Cancel, Cost, Error, FRAMING_TOKENS, Generated, StopFilter, Task, Work, Writer};
use serde_json::Value;

use crate::dialect::Dialect;

/// A cap raises no error and capped JSON is closed, so output that counts this near the cap is taken to be cut.
const NEAR_THE_CAP: usize = 2;

/// All that the framework offers.
pub trait Model: Send + Sync {
    fn window(&self) -> usize;

    fn count(&self, text: &str) -> usize;

    fn fault(&self) -> Option<String> {
        None
    }

    /// Streams text until `on_piece` breaks.
    fn text(
        &self,
        task: &Task,
        cancel: &Cancel,
        on_piece: &mut dyn FnMut(&str) -> ControlFlow<()>,
    ) -> Result<(), Error>;

    /// JSON under a schema of the dialect.
    fn json(&self, task: &Task, schema: &Value, cancel: &Cancel) -> Result<String, Error>;
}

pub struct Sealed<M>(pub M);

impl<M: Model> Writer for Sealed<M> {
    fn window(&self) -> usize {
        self.0.window()
    }

    fn count(&self, text: &str) -> usize {
        self.0.count(text)
    }

    fn fault(&self) -> Option<String> {
        self.0.fault()
    }

    fn write(&self, task: &Task, cancel: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Generated, Error> {
        let sampling = task.sampling;
        if sampling.frequency_penalty != 0.0 || sampling.presence_penalty != 0.0 || !sampling.logit_bias.is_empty() {
            return Err(Error::invalid("", "Apple's model takes no penalties and no logit_bias"));
        }
        let start = Instant::now();
        let mut prompt_tokens =
            FRAMING_TOKENS + task.messages.iter().map(|message| self.count(message.text())).sum::<usize>();
        let mut generated = match task.schema {
            None => self.text(task, cancel, on_text)?,
            Some(schema) => {
                let dialect = Dialect::of(schema).map_err(|fault| Error::invalid("", fault))?;
                prompt_tokens += if task.is_described { 0 } else { self.count(&dialect.schema.to_string()) };
                // A far oversized prompt comes back as a guardrail's error, so it is never sent.
                let room = self
                    .window()
                    .checked_sub(prompt_tokens + 1)
                    .ok_or(Error::Overflow { needed: prompt_tokens + 1, window: self.window() })?;
                let task = Task { max_tokens: task.max_tokens.min(room + 1), messages: task.messages.clone(), ..*task };
                self.json(&task, &dialect, cancel, on_text)?
            }
        };
        let work = Work { generations: 1, tokens: prompt_tokens + generated.tokens, passes: 0 };
        generated.cost = Cost { prompt_tokens, cached_tokens: 0, work, model_time: start.elapsed() };
        Ok(generated)
    }
}

impl<M: Model> Sealed<M> {
    fn text(&self, task: &Task, cancel: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Generated, Error> {
        let (mut filter, mut text) = (StopFilter::new(task.stop.iter().map(String::as_str)), String::new());
        let mut send = |piece: String| {
            if !piece.is_empty() {
                on_text(&piece);
            }
            text += &piece;
        };
        let outcome = self.0.text(task, cancel, &mut |piece| {
            send(filter.push(piece.as_bytes()));
            if filter.matched().is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        send(filter.finish());
        let (tokens, stop) = (self.count(&text), filter.matched().map(String::from));
        let complete = match outcome {
            Ok(()) => stop.is_some() || tokens + NEAR_THE_CAP < task.max_tokens,
            Err(Error::Overflow { .. }) if !text.is_empty() => false,
            Err(Error::Filtered(_)) if !text.is_empty() => return Err(Error::Declined(text)),
            Err(error) => return Err(error),
        };
        Ok(Generated { text, complete, stop, tokens, ..Generated::default() })
    }

    fn json(
        &self,
        task: &Task,
        dialect: &Dialect,
        cancel: &Cancel,
        on_text: &mut dyn FnMut(&str),
    ) -> Result<Generated, Error> {
        let written = self.0.json(task, &dialect.schema, cancel)?;
        let tokens = self.count(&written);
        let value = serde_json::from_str(&written).ok().filter(|_| tokens + NEAR_THE_CAP < task.max_tokens);
        let (complete, text) = value.map_or((false, String::new()), |value| (true, spaced(&dialect.restore(value))));
        on_text(&text);
        Ok(Generated { text, complete, tokens, ..Generated::default() })
    }
}
