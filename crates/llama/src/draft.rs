//! Guesses the next few tokens by finding the output's ending in the text so far.
//!
//! The match is on bytes, because a value is tokenized differently in prose and between quotes.

use llguidance::toktrie::TokenizerEnv;

use crate::vocab::{Token, Vocab};

/// A longer match than this says no more about what follows.
const LONGEST_MATCH: usize = 48;

pub struct Drafter<'a> {
    vocab: &'a Vocab,
    text: Vec<u8>,
    /// A shorter match is taken for chance.
    shortest_match: usize,
}

impl<'a> Drafter<'a> {
    pub fn new(vocab: &'a Vocab, prompt: &[Token], shortest_match: usize) -> Self {
        Self { vocab, text: prompt.iter().flat_map(|&token| vocab.piece(token)).copied().collect(), shortest_match }
    }

    pub fn push(&mut self, piece: &[u8]) {
        self.text.extend(piece);
    }

    /// Tokens to read on trial after `unread` certain ones. Passes are cheapest in multiples of four.
    pub fn guess(&self, unread: usize) -> Vec<Token> {
        let Some((matched, rest)) = continuation(&self.text, self.shortest_match) else { return Vec::new() };
        let wanted = if matched >= 16 { 5 } else { 2 };
        let mut tokens = self.vocab.tokenize_bytes(&rest[..rest.len().min(64)]);
        tokens.truncate((unread + wanted).next_multiple_of(4) - unread);
        tokens
    }
}

/// The length of the longest earlier match of the text's ending, and what followed it. The latest wins a tie.
fn continuation(text: &[u8], shortest_match: usize) -> Option<(usize, &[u8])> {
    let matched = |end: usize| {
        let pairs = text[..end].iter().rev().zip(text.iter().rev());
        pairs.take(LONGEST_MATCH).take_while(|(earlier, last)| earlier == last).count()
    };
    let (length, end) = (1..text.len()).map(|end| (matched(end), end)).max()?;
    (length >= shortest_match).then(|| (length, &text[end..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn continues_the_longest_match() {
        let text = b"open /srv/app now, not /srv/web. {\"path\": \"/srv/a";
        assert!(continuation(text, 3).is_some_and(|(length, rest)| length == 6 && rest.starts_with(b"pp now")));
        assert_eq!(continuation(text, 7), None);
    }
}
