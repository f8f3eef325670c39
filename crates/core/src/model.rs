//! The models as one turn uses them: metered, and the same whether or not there are logits.
//!
//! Nothing else asks whether a backend has logits.

use std::cell::RefCell;
use std::time::Instant;

use crate::{
    Backend, Cancel, Choice, Cost, Embedder, Error, Generated, Generation, Output, Prompt, Sampling, Scored, Timings,
    Usage, Work,
};

/// A model that is surer than this, in log-odds, is no more often right.
const SUREST: f32 = 16.0;

#[derive(Clone, Copy)]
pub struct Model<'a> {
    backend: &'a dyn Backend,
    pub embedder: Option<&'a dyn Embedder>,
    pub cancel: &'a Cancel,
    account: &'a RefCell<Account>,
    /// Whether its prompts are other than the conversation, and so no part of the reply's usage.
    is_aside: bool,
}

/// What a turn has cost so far. Its usage is that of its first prompt, and its work is that of all of them.
pub struct Account {
    pub usage: Usage,
    pub work: Work,
    pub timings: Timings,
    lap_start: Instant,
}

/// How much a model of this kind should be shown and asked.
pub struct Budget {
    /// Beyond this many tokens of tool cards, a model chooses better from a menu, and reads less.
    pub card_tokens: usize,
    /// A menu this short lists every tool, so that it never changes and what follows it stays cached.
    pub menu_tokens: usize,
    /// Whether the beginning of a prompt is read only once.
    pub has_cache: bool,
    /// Whether it can say how likely any given text is.
    pub scores_text: bool,
    /// Each question about a value costs a pass, or without logits a whole generation.
    pub value_questions: usize,
}

impl Budget {
    pub const WITH_LOGITS: Self =
        Self { card_tokens: 2400, menu_tokens: 1400, has_cache: true, scores_text: true, value_questions: 8 };
    const WITHOUT_LOGITS: Self =
        Self { card_tokens: 0, menu_tokens: 500, has_cache: false, scores_text: false, value_questions: 2 };
}

/// What the model leans to at one point, and its hidden state there, which often knows better.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub log_odds: f32,
    pub state: Vec<f32>,
}

impl Account {
    pub fn new() -> RefCell<Self> {
        let (usage, work, timings) = Default::default();
        RefCell::new(Self { usage, work, timings, lap_start: Instant::now() })
    }
}

impl<'a> Model<'a> {
    pub fn new(
        backend: &'a dyn Backend,
        embedder: Option<&'a dyn Embedder>,
        cancel: &'a Cancel,
        account: &'a RefCell<Account>,
    ) -> Self {
        Self { backend, embedder, cancel, account, is_aside: false }
    }

    /// The same model, for a prompt that is not the conversation.
    pub fn aside(self) -> Self {
        Self { is_aside: true, ..self }
    }

    pub fn budget(self) -> Budget {
        if self.backend.has_logits() { Budget::WITH_LOGITS } else { Budget::WITHOUT_LOGITS }
    }

    pub fn window(self) -> usize {
        self.backend.window()
    }

    pub fn count_text(self, text: &str) -> usize {
        self.backend.count_text(text)
    }

    /// Whether the prompt leaves this many tokens of the window free.
    pub fn has_room(self, prompt: &Prompt, tokens: usize) -> Result<bool, Error> {
        Ok(self.backend.count_prompt(prompt)? + tokens <= self.window())
    }

    /// The prompt's tokens, or an overflow if they leave no room for a reply.
    pub fn count_within_window(self, prompt: &Prompt) -> Result<usize, Error> {
        let (tokens, window) = (self.backend.count_prompt(prompt)?, self.window());
        if tokens < window { Ok(tokens) } else { Err(Error::Overflow { needed: tokens + 1, window }) }
    }

    pub fn prepare(self, blank: &[Prompt; 2]) -> Result<(), Error> {
        let cost = unless_full(self.backend.prepare(blank, self.cancel))?;
        self.aside().spend(cost.unwrap_or_default());
        Ok(())
    }

    pub fn generate(self, generation: &Generation, on_text: &mut dyn FnMut(&str)) -> Result<Generated, Error> {
        let generated = self.backend.generate(generation, self.cancel, on_text)?;
        self.spend(generated.cost);
        Ok(generated)
    }

    /// The model's likeliest line for a small task. It is empty if the line does not end within this many tokens.
    pub fn write_line(self, prompt: &Prompt, most_tokens: usize) -> Result<String, Error> {
        let (sampling, stop) = (Sampling::default(), ["\n".into()]);
        let generation = Generation {
            prompt,
            output: Output::Text,
            sampling: &sampling,
            max_tokens: Some(most_tokens),
            stop: &stop,
        };
        let written = unless_full(self.aside().generate(&generation, &mut |_| {}))?;
        Ok(written.filter(|written| written.complete).map_or(String::new(), |written| written.text.trim().into()))
    }

    /// As [`Backend::score`].
    pub fn score(self, prompt: &Prompt, choices: &[Choice], margin: f32) -> Result<Vec<f32>, Error> {
        self.backend.score(prompt, choices, margin, self.cancel).map(|scored| self.take(scored))
    }

    /// The chance of each answer to a prompt, given that it is one of them.
    pub fn pick<const N: usize>(self, prompt: &Prompt, answers: [&str; N]) -> Result<[f32; N], Error> {
        let scores = self.score(prompt, &answers.map(|text| Choice { text, prior: 0.0 }), f32::INFINITY)?;
        let best = scores.iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = scores.iter().map(|score| (score - best).exp()).sum();
        Ok(std::array::from_fn(|answer| (scores[answer] - best).exp() / total))
    }

    /// Whether the model would answer yes. A question that no longer fits the window has no answer either way.
    pub fn yes_or_no(self, prompt: &Prompt) -> Result<Reading, Error> {
        let choices = ["Yes", "No"].map(|text| Choice { text, prior: 0.0 });
        let Some(scores) = unless_full(self.score(prompt, &choices, f32::INFINITY))? else {
            return Ok(Reading::default());
        };
        Ok(Reading { log_odds: (scores[0] - scores[1]).clamp(-SUREST, SUREST), state: self.state(prompt)? })
    }

    /// Whether the model, left alone, would begin a call here. A model without logits cannot say.
    pub fn lean_to_call(self, prompt: &Prompt) -> Result<Option<Reading>, Error> {
        if !self.backend.has_logits() {
            return Ok(None);
        }
        let log_odds = self.take(self.backend.urge_to_call(prompt, self.cancel)?).clamp(-SUREST, SUREST);
        Ok(Some(Reading { log_odds, state: self.state(prompt)? }))
    }

    /// The hidden state after the prompt, which is empty without logits.
    pub fn state(self, prompt: &Prompt) -> Result<Vec<f32>, Error> {
        self.backend.state(prompt, self.cancel).map(|scored| self.take(scored))
    }

    /// The text's vector, which is empty without an embedder.
    pub fn embed(self, text: &str) -> Result<Vec<f32>, Error> {
        let Some(embedder) = self.embedder else { return Ok(Vec::new()) };
        let start = Instant::now();
        let vector = embedder.embed(&[text], self.cancel)?.concat();
        self.account.borrow_mut().timings.model_ms += milliseconds_since(start);
        Ok(vector)
    }

    /// Books the time since the last lap to one step.
    pub fn lap(self, step: fn(&mut Timings) -> &mut f64) {
        let account = &mut *self.account.borrow_mut();
        *step(&mut account.timings) += milliseconds_since(account.lap_start);
        account.lap_start = Instant::now();
    }

    fn take<T>(self, scored: Scored<T>) -> T {
        self.spend(scored.cost);
        scored.value
    }

    fn spend(self, cost: Cost) {
        let account = &mut *self.account.borrow_mut();
        if !self.is_aside && account.usage.prompt_tokens == 0 {
            account.usage.prompt_tokens = cost.prompt_tokens;
            account.usage.cached_tokens = cost.cached_tokens.saturating_sub(account.work.tokens);
        }
        account.work += cost.work;
        account.timings.model_ms += cost.model_time.as_secs_f64() * 1000.0;
    }
}

/// Turns an overflow into nothing, for work that a turn can do without.
pub fn unless_full<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Overflow { .. }) => Ok(None),
        other => other.map(Some),
    }
}

pub fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_micros() as f64 / 1000.0
}
