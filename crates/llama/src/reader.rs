//! One generation's or scoring's line to the model. It keeps the last logits, so that asking again costs no pass.

use std::ops::Range;

use groundfloor_core::{Cancel, Cost, Error};

use crate::engine_error;
use crate::scheduler::{MAX_ROWS, Read, Scheduler};
use crate::slots::ReaderId;
use crate::vocab::Token;

/// The logits that follow each of the `rows` of `tokens`.
#[derive(Default)]
pub struct Logits {
    tokens: Vec<Token>,
    rows: Range<usize>,
    values: Vec<f32>,
}

impl Logits {
    pub fn after(&self, tokens: &[Token]) -> Option<&[f32]> {
        let position =
            tokens.len().checked_sub(1).filter(|at| self.rows.contains(at) && self.tokens.starts_with(tokens))?;
        let width = self.values.len() / self.rows.len();
        Some(&self.values[(position - self.rows.start) * width..][..width])
    }
}

pub struct Reader<'a> {
    pub scheduler: &'a Scheduler,
    pub id: ReaderId,
    /// Whether tokens can be read on trial and taken back.
    pub rewinds: bool,
    /// Whether its state is dropped when it ends.
    pub forgets: bool,
    pub last: Logits,
    pub cost: Cost,
}

impl Reader<'_> {
    /// The logits for what follows `tokens`. If that takes a pass, it also reads what `guess` says may follow.
    ///
    /// `guess` is told how many tokens the pass has besides, as far as that is known.
    pub fn predict(
        &mut self,
        tokens: &[Token],
        guess: impl FnOnce(usize) -> Vec<Token>,
        cancel: &Cancel,
    ) -> Result<&[f32], Error> {
        let position = tokens.len().checked_sub(1).ok_or_else(|| engine_error("the prompt is empty"))?;
        if self.last.after(tokens).is_none() {
            let unread = tokens.len() - crate::slots::common_prefix(&self.last.tokens, &tokens[..position]);
            let mut guessed = if self.rewinds { guess(unread) } else { Vec::new() };
            guessed.truncate(MAX_ROWS - 1);
            let trial = [tokens, &guessed].concat();
            let rows = position..trial.len();
            self.last = Logits { values: self.read(&trial, rows.clone(), cancel)?, tokens: trial, rows };
        }
        self.last.after(tokens).ok_or_else(|| engine_error("a pass gave no logits"))
    }

    /// Brings the model's state to the end of `tokens`.
    pub fn absorb(&mut self, tokens: &[Token], cancel: &Cancel) -> Result<(), Error> {
        self.read(tokens, tokens.len()..tokens.len(), cancel).map(drop)
    }

    fn read(&mut self, tokens: &[Token], rows: Range<usize>, cancel: &Cancel) -> Result<Vec<f32>, Error> {
        let read = Read { reader: self.id, tokens: tokens.to_vec(), rows, cancel: cancel.clone() };
        let (logits, cost) = self.scheduler.read(read)?;
        if self.cost.work.passes == 0 {
            self.cost.cached_tokens = self.cost.cached_tokens.min(cost.cached_tokens);
        }
        self.cost.work += cost.work;
        self.cost.model_time += cost.model_time;
        Ok(logits)
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        self.scheduler.release(self.id, self.forgets);
    }
}
