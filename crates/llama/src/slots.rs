//! The runs of tokens whose state the model holds, one to a slot. Slots share the cells of a common prefix, so taking
//! up another prompt copies nothing.
//!
//! Invariants: a slot's state is that of exactly its tokens, and a slot that a reader holds is changed by no other.

use crate::vocab::Token;

/// Names one generation or scoring. A lower number began earlier.
pub type ReaderId = u64;

/// Tokens read on trial, or to fill up a pass, which are not worth a slot of their own.
const STRAY_TOKENS: usize = 4;

/// A token that only one slot has keeps that slot for as long as this many others take to read. So a run of one-off
/// prompts does not push out an app's catalog, and an old catalog does not stay for ever.
const STAYING_POWER: usize = 16;

/// The model's side of the slots.
pub trait Memory {
    /// Makes the empty slot `to` share the first `length` tokens of `from`.
    fn share(&mut self, from: usize, to: usize, length: usize);

    /// Cuts a slot back to `length` tokens, if its state allows that. It always allows none.
    fn cut(&mut self, slot: usize, length: usize) -> bool;

    /// Whether the slot still has every token, as a sliding window may not.
    fn is_whole(&self, slot: usize) -> bool;
}

#[derive(Clone, Default)]
struct Slot {
    tokens: Vec<Token>,
    holder: Option<ReaderId>,
    used_at: usize,
}

pub struct Slots {
    slots: Vec<Slot>,
    /// Whether a state can be cut back to a shorter prefix. A recurrent model's cannot.
    rewinds: bool,
    /// The tokens read so far.
    clock: usize,
}

pub fn common_prefix(a: &[Token], b: &[Token]) -> usize {
    // Whole chunks compare with vector instructions.
    let whole = 64 * a.as_chunks::<64>().0.iter().zip(b.as_chunks::<64>().0).take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

impl Slots {
    pub fn new(count: usize, rewinds: bool) -> Self {
        Self { slots: vec![Slot::default(); count], rewinds, clock: 0 }
    }

    pub fn tokens(&self, slot: usize) -> &[Token] {
        &self.slots[slot].tokens
    }

    /// The most of `wanted` that needs no reading.
    pub fn coverage(&self, wanted: &[Token], memory: &impl Memory) -> usize {
        (0..self.slots.len()).map(|slot| self.supply(slot, wanted, memory)).max().unwrap_or(0)
    }

    fn supply(&self, slot: usize, wanted: &[Token], memory: &impl Memory) -> usize {
        let shared = common_prefix(self.tokens(slot), wanted);
        if shared == self.tokens(slot).len() || self.rewinds && memory.is_whole(slot) { shared } else { 0 }
    }

    /// Gives `reader` a slot with the longest prefix of `wanted` that there is. None if others hold every slot.
    pub fn place(&mut self, wanted: &[Token], reader: ReaderId, memory: &mut impl Memory) -> Option<usize> {
        let offer = |slot: usize| {
            let (length, Slot { tokens, holder, .. }) = (self.supply(slot, wanted, memory), &self.slots[slot]);
            let is_spare = holder.is_none() && self.rewinds && tokens.len() <= length + STRAY_TOKENS;
            (length, *holder == Some(reader), is_spare, slot)
        };
        let (length, is_own, is_spare, source) = (0..self.slots.len()).map(offer).max()?;
        self.release(reader);
        self.slots[source].used_at =
            if length > self.tokens(source).len() / 2 { self.clock } else { self.slots[source].used_at };
        let slot = if is_own
            || is_spare
            || length == 0 && self.tokens(source).is_empty() && self.slots[source].holder.is_none()
        {
            source
        } else {
            let slot = self.vacate(Some(source), memory)?;
            if length > 0 {
                memory.share(source, slot, length);
            }
            self.slots[slot].tokens = self.tokens(source)[..length].to_vec();
            slot
        };
        if length < self.tokens(slot).len() && (length == 0 || !memory.cut(slot, length)) {
            self.clear(slot, memory);
        }
        self.slots[slot].tokens.truncate(length);
        (self.slots[slot].holder, self.slots[slot].used_at) = (Some(reader), self.clock);
        Some(slot)
    }

    /// Records that the model has read these tokens into a slot.
    pub fn extend(&mut self, slot: usize, tokens: &[Token]) {
        self.clock += tokens.len();
        self.slots[slot].tokens.extend(tokens);
        self.slots[slot].used_at = self.clock;
    }

    /// Lets go of the reader's slot, and says which it was.
    pub fn release(&mut self, reader: ReaderId) -> Option<usize> {
        let slot = self.slots.iter().position(|slot| slot.holder == Some(reader))?;
        self.slots[slot].holder = None;
        Some(slot)
    }

    pub fn holders(&self) -> impl Iterator<Item = ReaderId> {
        self.slots.iter().filter_map(|slot| slot.holder)
    }

    /// An empty slot that nobody holds, other than `kept`.
    pub fn vacate(&mut self, kept: Option<usize>, memory: &mut impl Memory) -> Option<usize> {
        let is_vacant = |slot: &Slot| slot.tokens.is_empty() && slot.holder.is_none();
        self.slots.iter().position(is_vacant).or_else(|| self.evict(kept, memory))
    }

    /// Empties the slot that is least worth keeping, unless all that hold anything are in use.
    pub fn evict(&mut self, kept: Option<usize>, memory: &mut impl Memory) -> Option<usize> {
        let worth = |&slot: &usize| {
            let others = (0..self.slots.len()).filter(|&other| other != slot && self.rewinds);
            let shared = others.map(|other| common_prefix(self.tokens(slot), self.tokens(other))).max().unwrap_or(0);
            self.slots[slot].used_at + STAYING_POWER * (self.tokens(slot).len() - shared)
        };
        let is_idle =
            |&slot: &usize| Some(slot) != kept && self.slots[slot].holder.is_none() && !self.tokens(slot).is_empty();
        let slot = (0..self.slots.len()).filter(is_idle).min_by_key(worth)?;
        self.clear(slot, memory);
        Some(slot)
    }

    pub fn clear(&mut self, slot: usize, memory: &mut impl Memory) {
        memory.cut(slot, 0);
        self.slots[slot].tokens.clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A model whose state is its tokens.
    struct Echo(Vec<Vec<Token>>, bool);

    impl Memory for Echo {
        fn share(&mut self, from: usize, to: usize, length: usize) {
            assert!(self.0[to].is_empty());
            // A recurrent model copies its latest state, whatever the range.
            self.0[to] = if self.1 { self.0[from][..length].to_vec() } else { self.0[from].clone() };
        }

        fn cut(&mut self, slot: usize, length: usize) -> bool {
            (self.1 || length == 0).then(|| self.0[slot].truncate(length)).is_some()
        }

        fn is_whole(&self, _: usize) -> bool {
            true
        }
    }

    /// Reads a prompt made of long runs, and says how much of it was there already.
    fn read(slots: &mut Slots, memory: &mut Echo, runs: &[Token], reader: ReaderId) -> usize {
        let tokens: Vec<Token> = runs.iter().flat_map(|&run| [run; 50]).collect();
        let (covered, slot) = (slots.coverage(&tokens, memory), slots.place(&tokens, reader, memory).unwrap());
        assert_eq!((slots.tokens(slot), &memory.0[slot][..]), (&tokens[..covered], &tokens[..covered]));
        memory.0[slot].extend(&tokens[covered..]);
        slots.extend(slot, &tokens[covered..]);
        covered
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn states_match_their_tokens_and_held_slots_are_left_alone(
            steps in prop::collection::vec((prop::collection::vec(0..3u32, 1..6), 0..3u64, any::<bool>()), 1..40),
            rewinds: bool,
        ) {
            let (mut slots, mut memory) = (Slots::new(5, rewinds), Echo(vec![Vec::new(); 5], rewinds));
            for (runs, reader, lets_go) in steps {
                let of_others = |slots: &Slots| -> Vec<_> {
                    let held = slots.slots.iter().filter(|slot| slot.holder.is_some_and(|holder| holder != reader));
                    held.map(|slot| slot.tokens.clone()).collect()
                };
                let before = of_others(&slots);
                read(&mut slots, &mut memory, &runs, reader);
                prop_assert_eq!(of_others(&slots), before);
                prop_assert!((0..5).all(|slot| slots.tokens(slot) == memory.0[slot]));
                if lets_go {
                    slots.release(reader);
                }
            }
        }
    }

    #[test]
    fn one_off_prompts_do_not_evict_a_catalog() {
        let (mut slots, mut memory) = (Slots::new(4, true), Echo(vec![Vec::new(); 4], true));
        let mut take = |runs: &[Token]| (read(&mut slots, &mut memory, runs, 0), slots.release(0)).0;
        take(&[0; 10]);
        (1..40).for_each(|other| _ = take(&[other]));
        assert_eq!(take(&[0; 11]), 500);
    }
}
