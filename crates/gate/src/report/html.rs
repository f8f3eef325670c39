//! The report as one page that loads nothing and runs no script. The template escapes every value.

use std::collections::HashMap;

use minijinja::value::Serde;
use minijinja::{Environment, Value};
use serde_json::{Value as Json, json};

use super::stats::answered;
use super::{MARK, Point, Report, Score, Suite, distinct, tables};
use crate::{Exchange, Row};

pub fn page(report: &Report) -> Result<String, minijinja::Error> {
    let axis = TimeAxis::spanning(report);
    let context = json!({
        "mark": MARK,
        "labels": report.runs.iter().map(|system| &system.label).collect::<Vec<_>>(),
        "cautions": report.cautions(),
        "ticks": axis.ticks(),
        "suites": report.suite_names().into_iter().map(|name| suite(report, name, &axis)).collect::<Vec<_>>(),
        "failures": tables::failures(report),
        "cost": tables::cost(report),
        "thresholds": tables::thresholds(report),
        "plot": plotted(report),
        "settings": tables::settings(report),
    });
    render("page.html", &context)
}

pub fn plot(report: &Report) -> Result<String, String> {
    let plot = plotted(report).ok_or("no run states its confidence, so there is nothing to plot")?;
    render("curve.html", &json!({"plot": plot}))
        .map(|svg| format!("<!-- {MARK} -->\n{svg}\n"))
        .map_err(|error| format!("{error:#}"))
}

fn render(name: &str, context: &Json) -> Result<String, minijinja::Error> {
    let mut templates = Environment::new();
    templates.add_template("page.html", include_str!("page.html"))?;
    templates.add_template("page.css", include_str!("page.css"))?;
    // The name's ending is what turns escaping on.
    templates.add_template("curve.html", include_str!("curve.svg"))?;
    templates.add_filter("percent", |share: f64| format!("{}", tables::percent(share)));
    templates.get_template(name)?.render(Value::from(Serde(context)))
}

/// The curve's lines and ticks, in the coordinates of `curve.svg`.
fn plotted(report: &Report) -> Option<Json> {
    type Measure = fn(&Point) -> Option<f64>;
    let points = report.curve()?.points;
    let measures: [(&str, &str, Measure); 3] = [
        ("right, of those kept", "#2a9d6f", |point| point.precision),
        ("right, with the tier above", "#3b82d6", |point| point.accuracy),
        ("right, climbing at random", "#c98a1b", |point| point.at_random),
    ];
    let least = measures.iter().flat_map(|(.., measure)| points.iter().filter_map(measure)).fold(0.9, f64::min);
    let lowest_tenth = (least * 10.0).floor();
    let (x, y) = (
        |share: f64| (50.0 + 490.0 * share).round(),
        |share: f64| (40.0 + 230.0 * (1.0 - share) / (1.0 - lowest_tenth / 10.0)).round(),
    );
    let line = |&(name, colour, measure): &(&str, &str, Measure)| {
        let dot = |point: &Point| {
            Some(
                json!({"x": x(point.kept), "y": y(measure(point)?), "title": format!("threshold {:.2}", point.threshold)}),
            )
        };
        let dots: Vec<Json> = points.iter().filter_map(dot).collect();
        (!dots.is_empty()).then(|| json!({"name": name, "colour": colour, "dots": dots}))
    };
    let tick = |tenth: u8, place: &dyn Fn(f64) -> f64| json!({"at": place(f64::from(tenth) / 10.0), "text": format!("{}%", tenth * 10)});
    Some(json!({
        "lines": Json::from_iter(measures.iter().filter_map(line)),
        "across": Json::from_iter((0..=10).step_by(2).map(|tenth| tick(tenth, &x))),
        "up": Json::from_iter((lowest_tenth as u8..=10).map(|tenth| tick(tenth, &y))),
    }))
}

/// Each list in it has one entry a run, which is null where the run lacks the suite or the case.
fn suite(report: &Report, name: &str, axis: &TimeAxis) -> Json {
    let suites = report.across(name);
    let scores: Vec<Option<Score>> = suites.iter().map(|suite| suite.map(|suite| suite.score)).collect();
    let times: Vec<Option<Json>> = suites.iter().map(|suite| suite.map(|suite| times(suite, axis))).collect();
    let rows: Vec<HashMap<&str, &Row>> = suites
        .iter()
        .map(|suite| suite.iter().flat_map(|suite| &suite.cases).map(|row| (row.id.as_str(), *row)).collect())
        .collect();
    let ids = distinct(suites.iter().flatten().flat_map(|suite| &suite.cases).map(|row| row.id.as_str()));
    let cases: Vec<Json> =
        ids.iter().filter_map(|id| case(&rows.iter().map(|run| run.get(id).copied()).collect::<Vec<_>>())).collect();
    json!({"name": name, "scores": scores, "groups": report.groups(name), "times": times, "cases": cases})
}

fn times(suite: &Suite, axis: &TimeAxis) -> Json {
    let dot = |turn: &Exchange| Some(json!({"at": axis.place(turn.seconds?), "cold": turn.cold}));
    let median = suite.cost.warm_median_seconds;
    json!({
        "dots": answered(&suite.cases).filter_map(dot).collect::<Vec<_>>(),
        "median": median.map(|median| json!({"at": axis.place(median), "text": tables::seconds(median)})),
    })
}

fn case(rows: &[Option<&Row>]) -> Option<Json> {
    let last = rows.iter().flatten().last()?;
    let result = |row: &Row| {
        let seconds: Option<f64> = row.exchanges.iter().map(|turn| turn.seconds).sum();
        json!({
            "passed": row.passed(),
            "kind": row.failure.as_ref().map(|failure| failure.kind.label()),
            "detail": row.failure.as_ref().map(|failure| &failure.detail),
            "actual": row.actual,
            "seconds": seconds.map(tables::seconds),
        })
    };
    Some(json!({
        "id": last.id,
        "request": last.request,
        "expected": last.expected,
        "failed": rows.iter().flatten().any(|row| !row.passed()),
        "differs": rows.iter().flatten().any(|row| row.passed() != last.passed()),
        "results": rows.iter().map(|row| row.map(result)).collect::<Vec<_>>(),
    }))
}

/// A logarithmic axis over whole powers of ten, since a cold turn can take a hundred times a warm one.
struct TimeAxis {
    lowest: i32,
    highest: i32,
}

impl TimeAxis {
    fn spanning(report: &Report) -> Self {
        let suites = report.runs.iter().flat_map(|system| &system.suites);
        let times = suites.flat_map(|suite| answered(&suite.cases)).filter_map(|turn| turn.seconds);
        let powers: Vec<i32> = times.map(|seconds| Self::power(seconds).floor() as i32).collect();
        let lowest = powers.iter().copied().min().unwrap_or(0);
        Self { lowest, highest: powers.iter().copied().max().unwrap_or(0) + 1 }
    }

    fn power(seconds: f64) -> f64 {
        seconds.clamp(1e-3, 1e6).log10()
    }

    /// How far along the axis, in percent.
    fn place(&self, seconds: f64) -> String {
        let share = (Self::power(seconds) - f64::from(self.lowest)) / f64::from(self.highest - self.lowest);
        format!("{:.1}", share * 100.0)
    }

    fn ticks(&self) -> Vec<Json> {
        let tick = |power: i32| {
            let (seconds, decimals) = (10f64.powi(power), power.min(0).unsigned_abs() as usize);
            json!({"at": self.place(seconds), "text": format!("{seconds:.decimals$} s")})
        };
        (self.lowest..=self.highest).map(tick).collect()
    }
}
