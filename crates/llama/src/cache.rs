//! Model states set aside for reuse, each with the tokens that produced it.
//!
//! Invariants: a state is offered only for tokens identical to its own, and the states never exceed the budget.

use crate::vocab::Token;

/// Fewer tokens than this are quicker to read again than to keep a whole state for.
const WORTH_KEEPING: usize = 64;

pub struct Cache<State> {
    /// Least recently used first.
    entries: Vec<Entry<State>>,
    budget: usize,
    /// Whether a state can be cut back to a shorter prefix. A recurrent model's cannot.
    rewinds: bool,
}

struct Entry<State> {
    tokens: Vec<Token>,
    state: State,
    bytes: usize,
    reused: bool,
}

pub fn common_prefix(a: &[Token], b: &[Token]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

impl<State> Cache<State> {
    pub fn new(budget: usize, rewinds: bool) -> Self {
        Self { entries: Vec::new(), budget, rewinds }
    }

    /// How many of `wanted` a state made of `held` can supply.
    pub fn reusable(&self, held: &[Token], wanted: &[Token]) -> usize {
        let shared = common_prefix(held, wanted);
        if self.rewinds || shared == held.len() { shared } else { 0 }
    }

    /// The most of `wanted` that any state here can supply.
    pub fn coverage(&self, wanted: &[Token]) -> usize {
        self.entries.iter().map(|entry| self.reusable(&entry.tokens, wanted)).max().unwrap_or(0)
    }

    /// The state that supplies the most of `wanted`, with its tokens. It becomes the last to be evicted.
    pub fn reuse(&mut self, wanted: &[Token]) -> Option<(&[Token], &State)> {
        let supplied = |index: &usize| {
            let tokens = &self.entries[*index].tokens;
            (self.reusable(tokens, wanted), std::cmp::Reverse(tokens.len()))
        };
        let best = (0..self.entries.len()).max_by_key(supplied)?;
        let entry = self.entries.remove(best);
        self.entries.push(Entry { reused: true, ..entry });
        self.entries.last().map(|entry| (&entry.tokens[..], &entry.state))
    }

    /// Whether a state made of `tokens` adds enough, when the first `safe` of them will not be lost anyway.
    pub fn wants(&self, tokens: &[Token], safe: usize) -> bool {
        let least = if self.rewinds { WORTH_KEEPING } else { 1 };
        self.budget > 0 && tokens.len() >= safe.max(self.coverage(tokens)) + least
    }

    pub fn keep(&mut self, tokens: Vec<Token>, state: State, bytes: usize) {
        if bytes > self.budget {
            return;
        }
        let mut reused = false;
        if self.rewinds {
            self.entries.retain(|old| {
                let superseded = old.tokens.len() < common_prefix(&old.tokens, &tokens) + WORTH_KEEPING;
                reused |= superseded && old.reused;
                !superseded
            });
        }
        while self.bytes(|_| true) + bytes > self.budget {
            // A run of one-off prompts must not push out an app's catalog, nor old catalogs hold all the room.
            let spare_reused = self.bytes(|entry| entry.reused) <= self.budget / 4 * 3;
            let oldest = self.entries.iter().position(|entry| entry.reused != spare_reused);
            self.entries.remove(oldest.unwrap_or(0));
        }
        self.entries.push(Entry { tokens, state, bytes, reused });
    }

    fn bytes(&self, counted: impl Fn(&Entry<State>) -> bool) -> usize {
        self.entries.iter().filter(|entry| counted(entry)).map(|entry| entry.bytes).sum()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A prompt made of long runs, so that prompts often share a prefix worth keeping.
    fn prompt(runs: &[Token]) -> Vec<Token> {
        runs.iter().flat_map(|&run| [run; WORTH_KEEPING]).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn states_match_their_tokens_and_stay_in_budget(
            prompts in prop::collection::vec(prop::collection::vec(0..3u32, 1..6), 1..30),
            budget in 0..1000usize,
            rewinds: bool,
        ) {
            let mut cache = Cache::new(budget, rewinds);
            for tokens in prompts.iter().map(|runs| prompt(runs)) {
                let coverage = cache.coverage(&tokens);
                if coverage > 0 {
                    let (held, state) = cache.reuse(&tokens).unwrap();
                    prop_assert_eq!(held, state);
                    prop_assert_eq!(&held[..coverage], &tokens[..coverage]);
                    prop_assert!(rewinds || held.len() == coverage);
                }
                cache.keep(tokens.clone(), tokens.clone(), tokens.len());
                prop_assert!(cache.bytes(|_| true) <= budget);
                prop_assert!(tokens.len() > budget || cache.coverage(&tokens) == tokens.len());
            }
        }
    }

    #[test]
    fn one_off_prompts_do_not_evict_a_reused_one() {
        let mut cache = Cache::new(4, true);
        cache.keep(prompt(&[0]), (), 1);
        cache.reuse(&prompt(&[0]));
        for other in 1..20 {
            cache.keep(prompt(&[other]), (), 1);
        }
        assert_eq!(cache.coverage(&prompt(&[0])), WORTH_KEEPING);
    }
}
