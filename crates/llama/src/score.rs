//! Scores whole continuations of one prompt, reading only those that could still win.

use groundfloor_core::{Cancel, Error};

use crate::reader::Reader;
use crate::sample::log_total;
use crate::vocab::Token;

pub struct Candidate {
    /// The prompt and the continuation.
    pub tokens: Vec<Token>,
    /// How many of `tokens` the score accounts for. More can only lower it.
    pub scored: usize,
    pub score: f32,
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
