//! The decode loop. Forced tokens and drafts only save passes: every other token is drawn as it would be without them.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use groundfloor_core::{Cancel, Error, Sampling};

use crate::draft::Drafter;
use crate::grammar::Guide;
use crate::reader::Reader;
use crate::sample::{Sampler, log_total};
use crate::vocab::{Token, Vocab};

/// Guided output mostly copies, so a short match is worth a try. Prose seldom does.
const SHORTEST_MATCH_GUIDED: usize = 2;
const SHORTEST_MATCH_FREE: usize = 14;

/// Output that has repeated one stretch for this many tokens, and this many times, would go on to the cap.
const LOOP_TOKENS: usize = 128;
const LOOP_REPEATS: usize = 4;
const LONGEST_PERIOD: usize = 100;

pub struct Decoding<'a> {
    pub vocab: &'a Vocab,
    pub prompt: Vec<Token>,
    pub guide: Option<Guide>,
    pub sampling: &'a Sampling,
    /// The output may hold this many tokens, and fits the window if it does.
    pub limit: usize,
    pub banned: Vec<Token>,
    pub banned_first: Vec<Token>,
}

pub struct Decoded {
    pub tokens: usize,
    pub complete: bool,
    /// Under a guide, the byte at which each drawn token ends, and its log-probability.
    pub odds: Vec<(usize, f32)>,
}

impl Decoding<'_> {
    pub fn run(
        self,
        reader: &mut Reader,
        cancel: &Cancel,
        mut on_piece: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<Decoded, Error> {
        let Self { vocab, prompt: mut tokens, mut guide, sampling, limit, banned, banned_first } = self;
        let start = tokens.len();
        let shortest_match = if guide.is_some() { SHORTEST_MATCH_GUIDED } else { SHORTEST_MATCH_FREE };
        let mut drafter = Drafter::new(vocab, &tokens, shortest_match);
        let mut sampler = Sampler::new(sampling);
        let mut forced = VecDeque::new();
        let (mut odds, mut length) = (Vec::new(), 0);
        let complete = loop {
            let written = tokens.len() - start;
            if let Some(guide) = &mut guide {
                if guide.is_finished()? {
                    break true;
                }
                if forced.is_empty() {
                    forced = guide.forced().into();
                }
            }
            if written == limit || is_looping(&tokens[start..]) {
                break false;
            }
            let token = match forced.pop_front() {
                Some(token) => token,
                None => {
                    let guess = |unread| {
                        let mut guessed = drafter.guess(unread);
                        guessed.truncate(limit - written - 1);
                        guessed.truncate(guide.as_mut().map_or(usize::MAX, |guide| guide.acceptable(&guessed)));
                        guessed
                    };
                    let logits = reader.predict(&tokens, guess, cancel)?;
                    let grammatical = guide.as_mut().map(|guide| guide.allowed(vocab)).transpose()?;
                    let allowed = |token| match &grammatical {
                        Some(grammatical) => grammatical.is_allowed(token),
                        None => !(banned.contains(&token) || written == 0 && banned_first.contains(&token)),
                    };
                    let token = sampler
                        .draw(logits, allowed)
                        .ok_or_else(|| Error::NoValidOutput("no token is allowed".into()))?;
                    if guide.is_some() {
                        odds.push((length + vocab.piece(token).len(), logits[token as usize] - log_total(logits)));
                    }
                    token
                }
            };
            if vocab.ends().contains(&token) {
                break true;
            }
            // A model has seen `{"` only as one token. After a lone bracket it expects the line break that the grammar
            // bars, and would open a string with a stray token such as `".`. So the bracket is read again with its quote.
            let opens_string = written > 0 && guide.as_ref().is_some_and(|guide| guide.opens_string(token, vocab));
            let token = match vocab.with_quote(tokens[start + written - 1]).filter(|_| opens_string) {
                Some((joined, quote)) => {
                    tokens[start + written - 1] = joined;
                    forced.clear();
                    odds.pop_if(|(end, _)| *end > length);
                    quote
                }
                None => {
                    tokens.push(token);
                    token
                }
            };
            if let Some(guide) = &mut guide {
                guide.advance(token, vocab)?;
            }
            length += vocab.piece(token).len();
            drafter.push(vocab.piece(token));
            if on_piece(vocab.piece(token)).is_break() {
                break true;
            }
        };
        Ok(Decoded { tokens: tokens.len() - start, complete, odds })
    }
}

fn is_looping(written: &[Token]) -> bool {
    (1..=LONGEST_PERIOD).any(|period| {
        let Some(start) = written.len().checked_sub(LOOP_TOKENS.max(LOOP_REPEATS * period)) else { return false };
        written[start..].iter().zip(&written[start + period..]).all(|(earlier, later)| earlier == later)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_exact_repetition_is_a_loop() {
        let repeated = |period: u32, times: usize| [vec![900, 901], Vec::from_iter(0..period).repeat(times)].concat();
        assert!(is_looping(&repeated(7, 19)) && is_looping(&repeated(60, 4)));
        assert!(!is_looping(&repeated(7, 18)) && !is_looping(&repeated(60, 3)));
        let counting: Vec<Token> = (0..100).flat_map(|row| [row, 500, 501]).collect();
        assert!(!is_looping(&counting));
    }
}
