//! Scores whole continuations of one prompt, reading only those that could still win.

use groundfloor_core::{Cancel, Choice, Error, Next, Prompt};

use super::Engine;
use crate::reader::Reader;
use crate::sample::log_total;
use crate::slots::common_prefix;
use crate::vocab::Token;

pub struct Candidate {
    /// The prompt and the continuation.
    pub tokens: Vec<Token>,
    /// How many of `tokens` the score accounts for. More can only lower it.
    pub scored: usize,
    pub score: f32,
}

impl Engine {
    /// The prompt's tokens, and each choice as their continuation.
    pub(super) fn candidates(
        &self,
        prompt: &Prompt,
        choices: &[Choice],
    ) -> Result<(Vec<Token>, Vec<Candidate>), Error> {
        // Only the last line can be tokenized differently once a choice follows it.
        let text = self.render(prompt)?;
        let last_line = &text[text.trim_end().rfind('\n').unwrap_or(0)..];
        let tokens = self.vocab.tokenize_prompt(&text);
        let line_tokens = self.vocab.tokenize_prompt(last_line);
        // Without its ending, a name would also be credited with every longer name that it begins.
        let ending = if prompt.next == Next::Name { self.chat.syntax().middle.split(' ').next() } else { None };
        let endings: Vec<(usize, Vec<Token>)> = choices
            .iter()
            .map(|choice| {
                let line = [last_line, &self.vocab.disarm(choice.text), ending.unwrap_or_default()].concat();
                let with_choice = self.vocab.tokenize_prompt(&line);
                let shared = common_prefix(&line_tokens, &with_choice);
                (tokens.len().saturating_sub(line_tokens.len() - shared).max(1), with_choice[shared..].to_vec())
            })
            .collect();
        let scored = endings.iter().map(|(kept, _)| *kept).min().unwrap_or(tokens.len());
        let candidates = (endings.iter().zip(choices))
            .map(|((kept, own), choice)| Candidate {
                tokens: [&tokens[..*kept], own].concat(),
                scored,
                score: choice.prior,
            })
            .collect();
        Ok((tokens, candidates))
    }
}

/// Scores every candidate within `margin` of the best in full. The others keep an upper bound.
pub fn settle(reader: &mut Reader, candidates: &mut [Candidate], margin: f32, cancel: &Cancel) -> Result<(), Error> {
    loop {
        let is_settled = |candidate: &&Candidate| candidate.scored == candidate.tokens.len();
        let best_settled =
            candidates.iter().filter(is_settled).map(|best| best.score).fold(f32::NEG_INFINITY, f32::max);
        let open = candidates.iter().rev().filter(|open| !is_settled(open) && open.score >= best_settled - margin);
        let Some(leader) = open.max_by(|a, b| a.score.total_cmp(&b.score)) else { return Ok(()) };

        let (path, start) = (leader.tokens[..leader.tokens.len() - 1].to_vec(), leader.scored);
        reader.predict(&path[..start], |_| path[start..].to_vec(), cancel)?;
        for position in start..=path.len() {
            let Some(logits) = reader.last.after(&path[..position]) else { break };
            let total = log_total(logits);
            for candidate in candidates.iter_mut().filter(|candidate| candidate.scored == position) {
                if let Some(&next) = candidate.tokens.get(position)
                    && candidate.tokens.starts_with(&path[..position])
                {
                    candidate.score += logits[next as usize] - total;
                    candidate.scored += 1;
                }
            }
        }
    }
}
