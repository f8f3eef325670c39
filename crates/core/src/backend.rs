//! What the pipeline asks of a model. It speaks of messages, cards and calls; their spelling is the backend's.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Call, Cancel, Error, Message, Sampling, Work};

pub trait Backend: Send + Sync {
    /// The most tokens that a prompt and its output may hold together.
    fn window(&self) -> usize;

    /// The most tokens that the turns running at once may hold between them.
    fn capacity(&self) -> usize {
        self.window()
    }

    /// Without logits, each score costs a generation and says only which choice won, so the pipeline asks less.
    fn has_logits(&self) -> bool {
        true
    }

    /// Why the model can run nothing more, if it has broken down.
    fn fault(&self) -> Option<String> {
        None
    }

    /// Names a catalog that is about to be used, as what two prompts have in common. Neither holds a client's words,
    /// so the backend may keep that part between runs.
    fn prepare(&self, _blank: &[Prompt; 2], _cancel: &Cancel) -> Result<Cost, Error> {
        Ok(Cost::default())
    }

    fn count_prompt(&self, prompt: &Prompt) -> Result<usize, Error>;

    fn count_text(&self, text: &str) -> usize;

    /// Continues the prompt. What it writes reaches `on_text`, unless it is part of a call.
    fn generate(
        &self,
        generation: &Generation,
        cancel: &Cancel,
        on_text: &mut dyn FnMut(&str),
    ) -> Result<Generated, Error>;

    /// The log-probability of each choice as the prompt's continuation, plus its prior.
    ///
    /// Only scores within `margin` of the best need be exact; the others may be upper bounds.
    fn score(
        &self,
        prompt: &Prompt,
        choices: &[Choice],
        margin: f32,
        cancel: &Cancel,
    ) -> Result<Scored<Vec<f32>>, Error>;

    /// The log-odds that the model, left alone, would start a call (or one more) at this point.
    fn urge_to_call(&self, _prompt: &Prompt, _cancel: &Cancel) -> Result<Scored<f32>, Error> {
        Err(Error::Backend("this model has no logits".into()))
    }

    /// A fixed linear image of the model's last hidden state after the prompt, or nothing if it has none to give.
    ///
    /// It takes no pass straight after `urge_to_call`, or a `score` of one-token choices, on the same prompt.
    fn state(&self, _prompt: &Prompt, _cancel: &Cancel) -> Result<Scored<Vec<f32>>, Error> {
        Ok(Scored { value: Vec::new(), cost: Cost::default() })
    }
}

/// Turns sentences into unit vectors that lie close when their meanings do.
pub trait Embedder: Send + Sync {
    fn embed(&self, texts: &[&str], cancel: &Cancel) -> Result<Vec<Vec<f32>>, Error>;

    /// As `embed`, for the descriptions of tools, whose vectors may be kept between runs.
    fn embed_catalog(&self, texts: &[&str], cancel: &Cancel) -> Result<Vec<Vec<f32>>, Error> {
        self.embed(texts, cancel)
    }

    /// The tokens of `text`, or nothing if it has more than the model reads.
    fn count(&self, text: &str) -> Option<usize>;
}

impl<E: Embedder + ?Sized> Embedder for Arc<E> {
    fn embed(&self, texts: &[&str], cancel: &Cancel) -> Result<Vec<Vec<f32>>, Error> {
        (**self).embed(texts, cancel)
    }

    fn embed_catalog(&self, texts: &[&str], cancel: &Cancel) -> Result<Vec<Vec<f32>>, Error> {
        (**self).embed_catalog(texts, cancel)
    }

    fn count(&self, text: &str) -> Option<usize> {
        (**self).count(text)
    }
}

/// A conversation, and as much of the assistant's next message as is already settled.
#[derive(Clone, Debug, Default)]
pub struct Prompt {
    pub messages: Vec<Message>,
    /// The tools in view, each `{name, description, parameters}`.
    pub cards: Vec<Arc<Value>>,
    /// The calls that the next message opens with.
    pub calls: Vec<Call>,
    pub next: Next,
}

impl Prompt {
    /// Adds to the system prompt, after the client's own.
    pub(crate) fn instruct(&mut self, text: String) {
        let opening = self.messages.iter().take_while(|message| matches!(message, Message::System(_))).count();
        self.messages.insert(opening, Message::System(text));
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Next {
    #[default]
    Anything,
    /// The message begins with these words.
    Text(String),
    /// The message is a JSON object, and the string under this first key comes next.
    Field(String),
    /// A call is open, and its tool's name comes next.
    Name,
    /// A call to this tool is open, and its arguments come next.
    Arguments(String),
}

pub struct Generation<'a> {
    pub prompt: &'a Prompt,
    pub output: Output<'a>,
    pub sampling: &'a Sampling,
    pub max_tokens: Option<usize>,
    pub stop: &'a [String],
}

#[derive(Clone, Copy, Debug)]
pub enum Output<'a> {
    /// Words, and no call.
    Text,
    /// Whatever the model likes: words, calls or both.
    Free,
    /// JSON under this schema, as far as the backend can enforce it. The caller validates.
    Json(&'a Value),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Generated {
    pub text: String,
    /// The calls found in `Output::Free`.
    pub calls: Vec<Call>,
    /// False when the token cap or the window ended the output, or it kept repeating itself.
    pub complete: bool,
    /// The stop string that ended it.
    #[serde(default)]
    pub stop: Option<String>,
    pub tokens: usize,
    /// For JSON, where in `text` each freely drawn token ends, and its log-probability.
    pub odds: Vec<(usize, f32)>,
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug)]
pub struct Choice<'a> {
    pub text: &'a str,
    pub prior: f32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scored<T> {
    pub value: T,
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Cost {
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    pub work: Work,
    /// The time spent in the model's passes.
    #[serde(skip)]
    pub model_time: Duration,
}
