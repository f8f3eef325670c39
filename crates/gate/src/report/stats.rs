use serde::Serialize;

use crate::{Exchange, Outcome, Row};

/// The normal quantile for a 95% interval.
const Z: f64 = 1.959_964;

/// Accuracy, with its 95% Wilson interval, which stays honest for few cases and at 0% or 100%.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Score {
    pub passed: usize,
    pub total: usize,
    pub accuracy: f64,
    pub low: f64,
    pub high: f64,
}

impl Score {
    pub fn new(passed: usize, total: usize) -> Self {
        if total == 0 {
            return Self { passed, total, accuracy: 0.0, low: 0.0, high: 1.0 };
        }
        let n = total as f64;
        let accuracy = passed as f64 / n;
        let centre = accuracy + Z * Z / (2.0 * n);
        let margin = Z * (accuracy * (1.0 - accuracy) / n + Z * Z / (4.0 * n * n)).sqrt();
        let bound = |edge: f64| edge / (1.0 + Z * Z / n);
        let (low, high) = (bound(centre - margin).clamp(0.0, accuracy), bound(centre + margin).clamp(accuracy, 1.0));
        Self { passed, total, accuracy, low, high }
    }

    pub fn of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        let (passed, total) = rows.into_iter().fold((0, 0), |(p, t), row| (p + usize::from(row.passed()), t + 1));
        Self::new(passed, total)
    }
}

/// What a turn costs. Only turns that gave a reply count, since an instant error would flatter every figure.
/// Whatever was not measured is `None`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cost {
    pub turns: usize,
    pub cold_seconds: Option<f64>,
    pub warm_median_seconds: Option<f64>,
    pub warm_p90_seconds: Option<f64>,
    pub mean_seconds: Option<f64>,
    pub mean_prompt_tokens: Option<f64>,
    pub mean_cached_tokens: Option<f64>,
    pub mean_completion_tokens: Option<f64>,
    pub mean_cpu_seconds: Option<f64>,
    pub peak_bytes: Option<u64>,
}

impl Cost {
    pub fn of(rows: &[&Row]) -> Self {
        let turns: Vec<&Exchange> = answered(rows).collect();
        let seconds = |cold: bool| turns.iter().filter(move |turn| turn.cold == cold).filter_map(|turn| turn.seconds);
        let mut warm: Vec<f64> = seconds(false).collect();
        warm.sort_by(f64::total_cmp);
        // A server that counts no tokens reports zeros.
        let usages = turns.iter().filter_map(|turn| match &turn.outcome {
            Outcome::Reply(reply) if reply.usage.prompt_tokens > 0 => Some(reply.usage),
            _ => None,
        });
        Self {
            turns: turns.len(),
            cold_seconds: mean(seconds(true)),
            warm_median_seconds: quantile(&warm, 0.5),
            warm_p90_seconds: quantile(&warm, 0.9),
            mean_seconds: mean(turns.iter().filter_map(|turn| turn.seconds)),
            mean_prompt_tokens: mean(usages.clone().map(|usage| usage.prompt_tokens as f64)),
            mean_cached_tokens: mean(usages.clone().map(|usage| usage.cached_tokens as f64)),
            mean_completion_tokens: mean(usages.map(|usage| usage.completion_tokens as f64)),
            mean_cpu_seconds: mean(turns.iter().filter_map(|turn| turn.cpu_seconds)),
            peak_bytes: rows.iter().flat_map(|row| &row.exchanges).filter_map(|turn| turn.peak_bytes).max(),
        }
    }
}

pub fn answered<'a>(rows: &[&'a Row]) -> impl Iterator<Item = &'a Exchange> {
    rows.iter().flat_map(|row| &row.exchanges).filter(|turn| matches!(turn.outcome, Outcome::Reply(_)))
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// Interpolates between the two nearest of `sorted`.
fn quantile(sorted: &[f64], share: f64) -> Option<f64> {
    let place = sorted.len().checked_sub(1)? as f64 * share;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    Some(below + (above - below) * place.fract())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wilson_intervals_match_newcombes_worked_examples() {
        for (passed, total, low, high) in [(81, 263, 0.2553, 0.3662), (0, 20, 0.0, 0.1611), (1, 29, 0.0061, 0.1718)] {
            let score = Score::new(passed, total);
            assert!((score.low - low).abs() < 1e-4 && (score.high - high).abs() < 1e-4, "{score:?}");
        }
    }

    #[test]
    fn quantiles_interpolate() {
        assert_eq!(quantile(&[], 0.5), None);
        assert_eq!(quantile(&[3.0], 0.9), Some(3.0));
        assert_eq!(quantile(&[1.0, 2.0, 4.0, 9.0], 0.5), Some(3.0));
    }
}
