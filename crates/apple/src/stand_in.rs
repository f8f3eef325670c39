//! Another backend in the place of Apple's model.

use std::ops::ControlFlow;

use groundfloor_core::{Backend, Cancel, Error, Generation, Message, Output, Prompt, Task};
use serde_json::Value;

use crate::WINDOW;
use crate::sealed::Model;

pub struct StandIn(pub Box<dyn Backend>);

impl Model for StandIn {
    fn window(&self) -> usize {
        self.0.window().min(WINDOW)
    }

    fn count(&self, text: &str) -> usize {
        self.0.count_text(text)
    }

    fn fault(&self) -> Option<String> {
        self.0.fault()
    }

    fn text(
        &self,
        task: &Task,
        cancel: &Cancel,
        on_piece: &mut dyn FnMut(&str) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let (prompt, stopped) = (Prompt { messages: task.messages.clone(), ..Prompt::default() }, Cancel::default());
        let outcome = self.0.generate(&generation(task, &prompt, Output::Text), &stopped, &mut |piece| {
            if on_piece(piece).is_break() || cancel.check().is_err() {
                stopped.cancel();
            }
        });
        match outcome {
            Ok(_) | Err(Error::Cancelled) => cancel.check(),
            Err(error) => Err(error),
        }
    }

    fn json(&self, task: &Task, schema: &Value, cancel: &Cancel) -> Result<String, Error> {
        let mut prompt = Prompt { messages: task.messages.clone(), ..Prompt::default() };
        prompt
            .messages
            .extend((!task.is_described).then(|| Message::User(format!("Reply with JSON in this format:\n{schema}"))));
        Ok(self.0.generate(&generation(task, &prompt, Output::Json(schema)), cancel, &mut |_| {})?.text)
    }
}

fn generation<'a>(task: &Task<'a>, prompt: &'a Prompt, output: Output<'a>) -> Generation<'a> {
    Generation { prompt, output, sampling: task.sampling, max_tokens: Some(task.max_tokens), stop: &[] }
}
