//! Fits a head: ridge logistic regression on top of a base head, so that few examples move it little.
//!
//! There are far more features than examples, so it is solved in the dual, by coordinate ascent. How much the states
//! count, and a last rescaling that makes the odds honest, are both chosen from out-of-fold predictions.

use std::collections::BTreeMap;

use super::{Evidence, Head, dot, sigmoid};

/// The prior variances tried for the log-odds that the states add.
const STATE_VARIANCES: [f32; 5] = [0.0, 4.0, 16.0, 64.0, 256.0];
const SIGNAL_VARIANCE: f32 = 0.25;
const MOST_SWEEPS: usize = 300;

/// How many examples' worth of doubt holds the rescaling near none.
const RESCALING_PRIOR: f32 = 2.0;

pub struct Example {
    pub evidence: Evidence,
    pub label: bool,
    pub fold: usize,
}

pub struct Fitted {
    pub head: Head,
    /// For each fold, a head that saw none of its examples.
    pub without_fold: Vec<Head>,
}

pub fn fit(base: &Head, examples: &[Example], folds: usize) -> Fitted {
    let (signals, states) = (Block::of_signals(examples), Block::of_states(examples));
    let signal_gram = gram(std::slice::from_ref(&signals.1), examples.len());
    let state_gram = gram(states.values(), examples.len());
    let offsets: Vec<f32> = examples.iter().map(|example| base.log_odds(&example.evidence)).collect();

    let trial = |state_variance: f32| {
        let entry = |(signal, state): (&f32, &f32)| 1.0 + SIGNAL_VARIANCE * signal + state_variance * state;
        let kernel: Vec<f32> = signal_gram.iter().zip(&state_gram).map(entry).collect();
        let duals: Vec<Vec<f32>> = (0..=folds).map(|fold| solve(&kernel, &offsets, examples, fold)).collect();
        let rows = kernel.chunks(examples.len()).zip(examples).zip(&offsets);
        let unseen: Vec<(f32, bool)> =
            rows.map(|((row, example), offset)| (offset + dot(row, &duals[example.fold]), example.label)).collect();
        (state_variance, duals, Rescaling::of(&unseen))
    };
    let variances = &STATE_VARIANCES[..if states.is_empty() { 1 } else { STATE_VARIANCES.len() }];
    let best = variances.iter().copied().map(trial).min_by(|a, b| a.2.loss.total_cmp(&b.2.loss));
    let (state_variance, duals, rescaling) = best.expect("at least one variance is tried");

    let head = |duals: &Vec<f32>| {
        let mut head = base.clone();
        let (bias, weights) = signals.1.weights(duals, SIGNAL_VARIANCE);
        head.bias += bias + duals.iter().sum::<f32>();
        for (name, weight) in signals.0.iter().zip(weights) {
            *head.signals.entry((*name).into()).or_default() += weight;
        }
        for (name, block) in states.iter().filter(|_| state_variance > 0.0) {
            let (bias, weights) = block.weights(duals, state_variance);
            let probe = head.states.entry((*name).into()).or_default();
            probe.bias += bias;
            probe.weights.resize(weights.len(), 0.0);
            probe.weights.iter_mut().zip(weights).for_each(|(weight, more)| *weight += more);
        }
        rescaling.apply(head)
    };
    Fitted { head: head(&duals[folds]), without_fold: duals[..folds].iter().map(head).collect() }
}

/// Features that belong together, centred and scaled. An example that lacks them has a row of zeros.
struct Block {
    rows: Vec<Vec<f32>>,
    means: Vec<f32>,
    scales: Vec<f32>,
}

impl Block {
    fn of_signals(examples: &[Example]) -> (Vec<&'static str>, Self) {
        let mut names: Vec<_> = examples.iter().flat_map(|example| example.evidence.signals.keys().copied()).collect();
        names.sort_unstable();
        names.dedup();
        let row = |example: &Example| Some(names.iter().map(|name| example.evidence.signal(name)).collect());
        let block = Self::new(examples.iter().map(row).collect(), names.len(), 1.0);
        (names, block)
    }

    /// Each state gets an equal share of the variance, however long it is.
    fn of_states(examples: &[Example]) -> BTreeMap<&'static str, Self> {
        let states = examples.iter().flat_map(|example| &example.evidence.states);
        let widths: BTreeMap<&'static str, usize> = states.map(|(name, state)| (*name, state.len())).collect();
        let block = |(&name, &width): (&&'static str, &usize)| {
            let row = |example: &Example| example.evidence.states.get(name).filter(|row| row.len() == width).cloned();
            (name, Self::new(examples.iter().map(row).collect(), width, 1.0 / (width * widths.len()) as f32))
        };
        widths.iter().map(block).collect()
    }

    fn new(rows: Vec<Option<Vec<f32>>>, width: usize, variance: f32) -> Self {
        let present: Vec<&Vec<f32>> = rows.iter().flatten().collect();
        let mean =
            |of: &dyn Fn(&Vec<f32>) -> f32| present.iter().map(|row| of(row)).sum::<f32>() / present.len() as f32;
        let means: Vec<f32> = (0..width).map(|column| mean(&|row| row[column])).collect();
        // The floor keeps a feature that hardly varies from being blown up.
        let scale = |column: usize| (variance / (mean(&|row| (row[column] - means[column]).powi(2)) + 1e-3)).sqrt();
        let scales: Vec<f32> = (0..width).map(scale).collect();
        let standard = |row: &Option<Vec<f32>>| match row {
            Some(row) => (0..width).map(|column| (row[column] - means[column]) * scales[column]).collect(),
            None => vec![0.0; width],
        };
        Self { rows: rows.iter().map(standard).collect(), means, scales }
    }

    /// The bias and the weights, on the raw features, that a dual solution stands for.
    fn weights(&self, duals: &[f32], variance: f32) -> (f32, Vec<f32>) {
        let mut weights = vec![0.0; self.means.len()];
        for (row, dual) in self.rows.iter().zip(duals) {
            weights.iter_mut().zip(row).for_each(|(weight, feature)| *weight += dual * feature);
        }
        weights.iter_mut().zip(&self.scales).for_each(|(weight, scale)| *weight *= variance * scale);
        (-dot(&weights, &self.means), weights)
    }
}

/// The dot product of every pair of examples, row by row.
fn gram<'a>(blocks: impl IntoIterator<Item = &'a Block>, count: usize) -> Vec<f32> {
    let mut gram = vec![0.0; count * count];
    for Block { rows, .. } in blocks {
        for (i, j) in (0..count).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            gram[i * count + j] += dot(&rows[i], &rows[j]);
            gram[j * count + i] = gram[i * count + j];
        }
    }
    gram
}

/// At the optimum each example's dual is its label less its predicted chance. Those of `left_out` stay zero.
fn solve(kernel: &[f32], offsets: &[f32], examples: &[Example], left_out: usize) -> Vec<f32> {
    let count = examples.len();
    let mut order: Vec<usize> = (0..count).filter(|&i| examples[i].fold != left_out).collect();
    let (mut duals, mut random) = (vec![0.0; count], fastrand::Rng::with_seed(0));
    for _ in 0..MOST_SWEEPS {
        random.shuffle(&mut order);
        let mut largest_move = 0.0f32;
        for &i in &order {
            let row = &kernel[i * count..][..count];
            let (label, others) = (f32::from(examples[i].label), offsets[i] + dot(row, &duals) - row[i] * duals[i]);
            let dual = root(label - 1.0, label, |dual| dual - label + sigmoid(others + row[i] * dual));
            largest_move = largest_move.max(row[i] * (dual - std::mem::replace(&mut duals[i], dual)).abs());
        }
        if largest_move < 0.02 {
            break;
        }
    }
    duals
}

/// Where a rising function crosses zero.
fn root(mut low: f32, mut high: f32, rising: impl Fn(f32) -> f32) -> f32 {
    for _ in 0..20 {
        let middle = low.midpoint(high);
        *(if rising(middle) < 0.0 { &mut low } else { &mut high }) = middle;
    }
    low.midpoint(high)
}

/// One factor on all log-odds, which changes no decision.
struct Rescaling {
    factor: f32,
    loss: f32,
}

impl Rescaling {
    fn of(predictions: &[(f32, bool)]) -> Self {
        let margins: Vec<f32> = predictions.iter().map(|&(odds, label)| if label { odds } else { -odds }).collect();
        let gain = |factor: f32| margins.iter().map(|margin| margin * sigmoid(-factor * margin)).sum::<f32>();
        let factor = root(0.1, 2.0, |factor| RESCALING_PRIOR * (factor - 1.0) - gain(factor));
        Self { factor, loss: margins.iter().map(|margin| -sigmoid(factor * margin).max(1e-9).ln()).sum() }
    }

    fn apply(&self, mut head: Head) -> Head {
        let probes = head.states.values_mut().flat_map(|probe| probe.weights.iter_mut().chain([&mut probe.bias]));
        probes.chain(head.signals.values_mut()).chain([&mut head.bias]).for_each(|weight| *weight *= self.factor);
        head
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The label shows in the first five features of a state by `strength`, under noise and a large mean.
    fn examples(seed: u64, strength: f32) -> Vec<Example> {
        let mut random = fastrand::Rng::with_seed(seed);
        let example = |index: usize| {
            let label = random.bool();
            let shift = |column| if label && column < 5 { strength } else { 0.0 };
            let state = (0..100).map(|column| 30.0 + random.f32() + shift(column)).collect();
            Example { evidence: Evidence::of([("noise", random.f32())]).with_state("s", state), label, fold: index % 4 }
        };
        (0..120).map(example).collect()
    }

    fn right(examples: &[Example], head: impl Fn(&Example) -> f32) -> usize {
        examples.iter().filter(|example| (head(example) > 0.0) == example.label).count()
    }

    #[test]
    fn a_head_learns_a_rule_hidden_in_the_state() {
        let head = fit(&Head::default(), &examples(1, 0.7), 4).head;
        assert!(right(&examples(2, 0.7), |example| head.log_odds(&example.evidence)) > 110);
    }

    #[test]
    fn noise_teaches_nothing_to_the_heads_that_are_scored() {
        let noise = examples(3, 0.0);
        let Fitted { head, without_fold } = fit(&Head::default(), &noise, 4);
        assert!(right(&noise, |example| without_fold[example.fold].log_odds(&example.evidence)) < 76);
        assert!(examples(4, 0.0).iter().all(|example| head.log_odds(&example.evidence).abs() < 1.5));
    }
}
