//! Draws one token from logits.

use std::collections::HashMap;
use std::f32::consts::{LN_2, LOG2_E};

use groundfloor_core::Sampling;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::vocab::Token;

/// A token this far below the best, after temperature, is drawn less than once in a billion times.
const NEGLIGIBLE: f32 = 21.0;

/// Most of a vocabulary is far below the best token, and is passed over this many at a time.
const CHUNK: usize = 64;

pub struct Sampler<'a> {
    settings: &'a Sampling,
    random: fastrand::Rng,
    counts: HashMap<Token, f32>,
    scores: Vec<f32>,
}

impl<'a> Sampler<'a> {
    pub fn new(settings: &'a Sampling) -> Self {
        let random = settings.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
        Self { settings, random, counts: HashMap::new(), scores: Vec::new() }
    }

    /// A token for which `allowed` holds, or none if there is none.
    pub fn draw(&mut self, logits: &[f32], allowed: impl Fn(Token) -> bool) -> Option<Token> {
        let settings = self.settings;
        logits.clone_into(&mut self.scores);
        for &(token, bias) in &settings.logit_bias {
            self.scores[token as usize] += bias;
        }
        for (&token, count) in &self.counts {
            self.scores[token as usize] -= settings.presence_penalty + count * settings.frequency_penalty;
        }

        let (mut best, mut best_score) = (None, f32::NEG_INFINITY);
        for (start, chunk) in (0..).step_by(CHUNK).zip(self.scores.chunks(CHUNK)) {
            if highest(chunk) <= best_score {
                continue;
            }
            for (token, &score) in (start..).zip(chunk) {
                if score > best_score && allowed(token) {
                    (best, best_score) = (Some(token), score);
                }
            }
        }
        let token = if settings.temperature > 0.0 { self.draw_at_random(best_score, allowed).or(best) } else { best }?;
        *self.counts.entry(token).or_default() += 1.0;
        Some(token)
    }

    fn draw_at_random(&mut self, best_score: f32, allowed: impl Fn(Token) -> bool) -> Option<Token> {
        let scaled =
            (0..).zip(&self.scores).map(|(token, score)| (token, (score - best_score) / self.settings.temperature));
        let mut weights: Vec<(Token, f32)> = scaled
            .filter(|&(token, score)| score > -NEGLIGIBLE && allowed(token))
            .map(|(token, score)| (token, score.exp()))
            .collect();
        let top_k = self.settings.top_k.filter(|&k| k > 0);
        let top_p = self.settings.top_p.filter(|&p| p < 1.0);
        if top_k.is_some() || top_p.is_some() {
            weights.sort_by(|a, b| b.1.total_cmp(&a.1));
            weights.truncate(top_k.unwrap_or(usize::MAX));
            weights.truncate(reaching(&weights, top_p.unwrap_or(1.0)).map_or(usize::MAX, |last| last + 1));
        }
        // A race in which each token has its own luck. Unlike one draw along the running sum, its winner seldom changes
        // with the last bits of the logits, which depend on what shares the batch; so a seed keeps its meaning.
        let race = self.random.u64(..);
        let arrival = |(token, weight): (Token, f32)| {
            let luck = (xxh3_64_with_seed(&token.to_le_bytes(), race) >> 11) as f64 / (1u64 << 53) as f64;
            (token, -(1.0 - luck).ln() / f64::from(weight))
        };
        weights.into_iter().map(arrival).min_by(|a, b| a.1.total_cmp(&b.1)).map(|(token, _)| token)
    }
}

/// The index at which the running sum of weights reaches this share of their total.
fn reaching(weights: &[(Token, f32)], share: f32) -> Option<usize> {
    let mut left = f64::from(share) * weights.iter().map(|&(_, weight)| f64::from(weight)).sum::<f64>();
    weights.iter().position(|&(_, weight)| {
        left -= f64::from(weight);
        left <= 0.0
    })
}

/// The logarithm of the sum of the exponentials: a logit less this is a log-probability.
pub fn log_total(logits: &[f32]) -> f32 {
    let best = highest(logits);
    let (chunks, rest) = logits.as_chunks::<16>();
    let mut lanes = [0.0; 16];
    for chunk in chunks {
        lanes = std::array::from_fn(|at| lanes[at] + exp_below_zero(chunk[at] - best));
    }
    best + lanes.into_iter().chain(rest.iter().map(|logit| exp_below_zero(logit - best))).sum::<f32>().ln()
}

/// Good to five digits. `f32::exp` is a call for each token, and was most of a turn's time outside the model.
#[inline(always)]
fn exp_below_zero(x: f32) -> f32 {
    // Adding this leaves the nearest whole number in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let x = if x > -80.0 { x } else { -80.0 };
    let rounded = x * LOG2_E + ROUNDER;
    let rest = x - (rounded - ROUNDER) * LN_2;
    let series = [1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0].iter().fold(1.0 / 120.0, |sum, term| sum * rest + term);
    f32::from_bits(f32::to_bits(series).wrapping_add(rounded.to_bits() << 23))
}

/// Taken in lanes, which lets the compiler use vector instructions.
fn highest(logits: &[f32]) -> f32 {
    let (chunks, rest) = logits.as_chunks::<16>();
    let higher = |a: f32, b: f32| if b > a { b } else { a };
    let lanes = chunks
        .iter()
        .fold([f32::NEG_INFINITY; 16], |lanes, chunk| std::array::from_fn(|at| higher(lanes[at], chunk[at])));
    lanes.iter().chain(rest).copied().fold(f32::NEG_INFINITY, higher)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOGITS: [f32; 4] = [0.0, 2.0, 1.0, 9.0];

    /// How often each of the first three tokens is drawn in a thousand; the fourth is never allowed.
    fn tally(settings: Sampling) -> [usize; 3] {
        let settings = Sampling { seed: Some(7), ..settings };
        let mut sampler = Sampler::new(&settings);
        let mut counts = [0; 3];
        for _ in 0..1000 {
            counts[sampler.draw(&LOGITS, |token| token < 3).unwrap() as usize] += 1;
        }
        counts
    }

    #[test]
    fn the_total_is_that_of_exact_exponentials() {
        let mut random = fastrand::Rng::with_seed(1);
        for spread in [1.0, 30.0, 300.0] {
            let logits: Vec<f32> = (0..1003).map(|_| spread * random.f32()).chain([f32::NEG_INFINITY]).collect();
            let exact = logits.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln();
            assert!((f64::from(log_total(&logits)) - exact).abs() < 1e-4, "{spread}");
        }
    }

    #[test]
    fn a_seed_outlasts_rounding() {
        let settings = Sampling { temperature: 1.0, seed: Some(3), ..Sampling::default() };
        let mut noise = fastrand::Rng::with_seed(1);
        let logits: Vec<f32> = (0..20_000).map(|_| 4.0 * noise.f32()).collect();
        let rounded: Vec<f32> = logits.iter().map(|logit| logit + 0.01 * noise.f32()).collect();
        let (mut one, mut other) = (Sampler::new(&settings), Sampler::new(&settings));
        let same = (0..100).filter(|_| one.draw(&logits, |_| true) == other.draw(&rounded, |_| true)).count();
        assert!(same >= 97, "{same}");
    }

    #[test]
    fn draws_follow_the_settings() {
        let warm = Sampling { temperature: 1.0, ..Sampling::default() };
        assert_eq!(tally(Sampling::default()), [0, 1000, 0]);
        assert_eq!(tally(Sampling { logit_bias: vec![(0, 5.0)], ..Sampling::default() }), [1000, 0, 0]);
        assert_eq!(tally(Sampling { top_p: Some(0.5), ..warm.clone() }), [0, 1000, 0]);
        assert_eq!(tally(Sampling { top_k: Some(2), ..warm.clone() })[0], 0);
        assert_eq!(tally(warm.clone()), tally(warm.clone()));
        for (drawn, expected) in tally(warm).into_iter().zip([90, 665, 245]) {
            assert!(drawn.abs_diff(expected) < 40, "{drawn} against {expected}");
        }
        assert!(tally(Sampling { frequency_penalty: 1.0, ..Sampling::default() }).iter().all(|&count| count > 330));
    }
}
