//! The report's tables as plain cells, which every form lays out in its own way.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Point, Report, Score, Suite};

const NOT_MEASURED: &str = "–";

#[derive(Serialize)]
pub struct Table {
    pub title: &'static str,
    /// So many columns hold names. The rest hold figures.
    pub name_columns: usize,
    pub head: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

fn cells<const N: usize>(names: [&str; N], figures: impl IntoIterator<Item = String>) -> Vec<String> {
    names.into_iter().map(String::from).chain(figures).collect()
}

fn labels(report: &Report) -> Vec<String> {
    report.runs.iter().map(|system| system.label.clone()).collect()
}

fn or_dash<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or(NOT_MEASURED.into(), show)
}

/// Never rounds to 0 or 100 what is not.
pub fn percent(share: f64) -> f64 {
    if share > 1e-9 && share < 1.0 - 1e-9 { (share * 100.0).round().clamp(1.0, 99.0) } else { (share * 100.0).round() }
}

pub fn seconds(seconds: f64) -> String {
    if seconds < 1.0 { format!("{seconds:.2} s") } else { format!("{seconds:.1} s") }
}

pub fn accuracy(report: &Report) -> Table {
    let show = |score: Option<Score>| {
        or_dash(score, |Score { passed, total, accuracy, low, high }| {
            format!("{}% ({}–{}) {passed}/{total}", percent(accuracy), percent(low), percent(high))
        })
    };
    let mut rows = Vec::new();
    let names = report.suite_names();
    for name in &names {
        rows.push(cells([name, "all"], report.across(name).iter().map(|suite| show(suite.map(|suite| suite.score)))));
        for (group, scores) in report.groups(name) {
            rows.push(cells(["", group], scores.into_iter().map(show)));
        }
        let wrong_calls = |suite: &Suite| {
            let (wrong, total) = (suite.wrong_calls, suite.score.total);
            format!("{}% {wrong}/{total}", percent(wrong as f64 / total as f64))
        };
        rows.push(cells(
            ["", "(wrong calls)"],
            report.across(name).into_iter().map(|suite| or_dash(suite, wrong_calls)),
        ));
    }
    if names.len() > 1 {
        rows.push(cells(["all", ""], report.runs.iter().map(|system| show(Some(system.score)))));
    }
    Table { title: "Accuracy (95% interval)", name_columns: 2, head: cells(["suite", "group"], labels(report)), rows }
}

pub fn failures(report: &Report) -> Table {
    let mut rows = Vec::new();
    for name in report.suite_names() {
        let suites = report.across(name);
        let kinds: BTreeSet<_> = suites.iter().flatten().flat_map(|suite| suite.failures.keys()).collect();
        for (index, kind) in kinds.into_iter().enumerate() {
            let counts = suites.iter().map(|suite| or_dash(*suite, |s| s.failures.get(kind).unwrap_or(&0).to_string()));
            rows.push(cells([if index == 0 { name } else { "" }, kind.label()], counts));
        }
    }
    Table { title: "Why cases failed", name_columns: 2, head: cells(["suite", "failure"], labels(report)), rows }
}

pub fn cost(report: &Report) -> Table {
    let head =
        ["suite", "run", "turns", "cold", "warm", "warm p90", "CPU", "tokens in", "cached", "out", "peak memory"];
    let mut rows = Vec::new();
    for name in report.suite_names() {
        let present = report.runs.iter().zip(report.across(name)).filter_map(|(system, suite)| Some((system, suite?)));
        for (index, (system, suite)) in present.enumerate() {
            let cost = &suite.cost;
            let times = [cost.cold_seconds, cost.warm_median_seconds, cost.warm_p90_seconds, cost.mean_cpu_seconds];
            let tokens = [cost.mean_prompt_tokens, cost.mean_cached_tokens, cost.mean_completion_tokens];
            let figures = std::iter::once(cost.turns.to_string())
                .chain(times.map(|time| or_dash(time, seconds)))
                .chain(tokens.map(|count| or_dash(count, |count| format!("{count:.0}"))))
                .chain([or_dash(cost.peak_bytes, |bytes| format!("{:.0} MB", bytes as f64 / 1e6))]);
            rows.push(cells([if index == 0 { name } else { "" }, &system.label], figures));
        }
    }
    Table { title: "Cost of a turn", name_columns: 2, head: cells(head, []), rows }
}

pub fn thresholds(report: &Report) -> Table {
    let curve = report.curve();
    let has_above = curve.as_ref().is_some_and(|curve| curve.above.is_some());
    let share = |share: Option<f64>| or_dash(share, |share| format!("{}%", percent(share)));
    let row = |point: &Point| {
        let own = [format!("{:.2}", point.threshold), share(Some(point.kept)), share(point.precision)];
        let ladder = [
            share(point.accuracy),
            share(point.at_random),
            or_dash(point.seconds, seconds),
            or_dash(point.cost, |cost| format!("{cost:.5}")),
        ];
        own.into_iter().chain(ladder.into_iter().filter(|_| has_above)).collect()
    };
    let points = curve
        .iter()
        .flat_map(|curve| &curve.points)
        .filter(|point| point.threshold == 0.0 || (0.5..1.0).contains(&point.threshold));
    let own =
        curve.iter().flat_map(|curve| ["threshold".into(), format!("kept on {}", curve.floor), "right there".into()]);
    let above = curve
        .iter()
        .filter_map(|curve| curve.above)
        .flat_map(|above| cells([&format!("right with {above} above"), "at random", "time", "cost"], []));
    Table {
        title: "Choosing a threshold",
        name_columns: 1,
        head: own.chain(above).collect(),
        rows: points.map(row).collect(),
    }
}

pub fn settings(report: &Report) -> Table {
    let names: BTreeSet<&String> = report.runs.iter().flat_map(|system| system.settings.keys()).collect();
    let values = |name| report.runs.iter().map(move |system| or_dash(system.settings.get(name), String::clone));
    let rows = names.into_iter().map(|name: &String| cells([name], values(name))).collect();
    Table { title: "Settings", name_columns: 1 + report.runs.len(), head: cells(["setting"], labels(report)), rows }
}
