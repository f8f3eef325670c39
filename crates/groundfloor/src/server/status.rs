//! `/metrics`, and the status page at `/`, which loads nothing and runs no script.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use groundfloor_core::{Error, Reason};
use groundfloor_ladder::Tier;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::{App, Refusal};

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new().route("/", get(page)).route("/metrics", get(metrics))
}

async fn metrics(State(app): State<Arc<App>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], app.metrics.text())
}

async fn page(State(app): State<Arc<App>>) -> Result<impl IntoResponse, Refusal> {
    let (ladder, metrics) = (&app.served()?.ladder, &app.metrics);
    let all_turns: u64 = ladder.tiers().iter().map(|tier| metrics.times(&tier.name).0).sum();
    let share = |turns: u64| (100.0 * turns as f64 / all_turns.max(1) as f64).round() as u64;
    let describe = |tier: &Tier| {
        let (turns, times) = metrics.times(&tier.name);
        let time =
            |share: f64| times.get((times.len() as f64 * share) as usize).map(|seconds| format!("{seconds:.2} s"));
        let climbs = Reason::ALL.map(|reason| (wording(reason), metrics.climbs_from(&tier.name, reason)));
        let today =
            tier.daily_cap.and_then(|cap| Some([ladder.ledger.as_ref()?.spent(&tier.name).ok()?, cap].map(money)));
        json!({
            "name": tier.name, "model": tier.model, "is_local": tier.is_local, "turns": turns, "share": share(turns),
            "median": time(0.5), "slow": time(0.9), "cost": tier.prices.map(|_| money(metrics.cost_of(&tier.name))), "today": today,
            "climbs": Value::from_iter(climbs.iter().filter(|(_, count)| *count > 0).map(|climb| json!(climb))),
        })
    };
    let local_turns = ladder.tiers().iter().filter(|tier| tier.is_local).map(|tier| metrics.times(&tier.name).0).sum();
    let context = json!({
        "tiers": Value::from_iter(ladder.tiers().iter().map(describe)),
        "turns": all_turns,
        "local_share": share(local_turns),
        "saved": ladder.tiers().iter().any(|tier| tier.prices.is_some()).then(|| money(metrics.saved.get())),
        "offline": ladder.offline,
    });
    let page = Environment::new().render_named_str(
        "status.html",
        include_str!("status.html"),
        minijinja::Value::from(Serde(&context)),
    );
    let policy = [(
        CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    )];
    Ok((policy, Html(page.map_err(|error| Error::Backend(error.to_string()))?)))
}

fn money(amount: f64) -> String {
    if amount > 0.0 && amount < 0.1 { format!("{amount:.4}") } else { format!("{amount:.2}") }
}

fn wording(reason: Reason) -> &'static str {
    match reason {
        Reason::Unsure => "was unsure",
        Reason::Overflow => "could not fit the conversation",
        Reason::Unreadable => "could not read an attachment",
        Reason::Unavailable => "was down",
        Reason::Overloaded => "was overloaded",
        Reason::Refused => "refused",
        Reason::InvalidOutput => "gave an invalid reply",
        Reason::KeptLocal => "was barred, to keep the turn on this machine",
        Reason::SpendingCap => "had reached its spending cap",
    }
}
