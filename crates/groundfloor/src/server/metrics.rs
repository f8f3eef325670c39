//! What the server counts and logs. Only fixed words, tiers' names, counts and times go in.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, PoisonError};

use groundfloor_core::json::name_of;
use groundfloor_core::{Climb, Reason, Reply};
use groundfloor_ladder::{Ladder, Stuck};
use groundfloor_wire::Failure;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

/// The status page's times are those of this many turns of each tier.
const RECENT_TURNS: usize = 1000;

type Labels = Vec<(&'static str, String)>;
type Amount = Counter<f64, AtomicU64>;

pub(super) struct Metrics {
    registry: Registry,
    turns: Family<Labels, Counter>,
    climbs: Family<Labels, Counter>,
    failures: Family<Labels, Counter>,
    tokens: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram, fn() -> Histogram>,
    cost: Family<Labels, Amount>,
    pub saved: Amount,
    /// For each tier, its turns so far and the seconds that the latest took.
    recent: Mutex<HashMap<String, (u64, VecDeque<f64>)>>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("groundfloor"),
            turns: Family::default(),
            climbs: Family::default(),
            failures: Family::default(),
            tokens: Family::default(),
            seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.05, 2.0, 13))),
            cost: Family::default(),
            saved: Amount::default(),
            recent: Mutex::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("turns", "Replies, by the tier that gave them", metrics.turns.clone());
        registry.register("climbs", "Turns that left or skipped a tier", metrics.climbs.clone());
        registry.register("failures", "Requests that were refused or failed", metrics.failures.clone());
        registry.register("tokens", "Tokens of replies", metrics.tokens.clone());
        registry.register("turn_seconds", "The time from a request to the end of its reply", metrics.seconds.clone());
        registry.register("cost", "Money spent, at the configured prices", metrics.cost.clone());
        registry.register(
            "saved",
            "What the highest tier with prices would have charged besides",
            metrics.saved.clone(),
        );
        metrics
    }

    pub fn count(&self, ladder: &Ladder, outcome: &Result<Reply, Stuck>) {
        for (tier, cost) in ladder.take_costs() {
            self.cost.get_or_create(&labels(&tier, [])).inc_by(cost);
        }
        let (reply, report) = match outcome.as_ref().map(|reply| (reply, &reply.report)) {
            Ok((reply, Some(report))) => (reply, report),
            Ok(_) => return,
            Err(stuck) => return self.count_climbs(&stuck.climbed),
        };
        self.count_climbs(&report.climbed);
        let (tier, usage, seconds) = (&report.tier, reply.usage, report.timings.total_ms / 1000.0);
        self.turns.get_or_create(&labels(tier, [("decision", name_of(report.decision))])).inc();
        for (kind, count) in
            [("prompt", usage.prompt_tokens), ("cached", usage.cached_tokens), ("completion", usage.completion_tokens)]
        {
            self.tokens.get_or_create(&labels(tier, [("kind", kind.into())])).inc_by(count as u64);
        }
        self.seconds.get_or_create(&labels(tier, [])).observe(seconds);
        self.saved.inc_by(ladder.saving(reply));
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let (turns, times) = recent.entry(tier.clone()).or_default();
        *turns += 1;
        times.push_front(seconds);
        times.truncate(RECENT_TURNS);
        drop(recent);
        tracing::info!(
            tier,
            climbed = (!report.climbed.is_empty()).then(|| Climb::list(&report.climbed)),
            decision = ?report.decision,
            confidence = report.confidence.map(|confidence| f64::from((confidence * 100.0).round()) / 100.0),
            prompt_tokens = usage.prompt_tokens,
            cached_tokens = usage.cached_tokens,
            completion_tokens = usage.completion_tokens,
            cost = report.cost,
            ms = report.timings.total_ms as u64,
            "replied"
        );
    }

    fn count_climbs(&self, climbs: &[Climb]) {
        for Climb { tier, reason } in climbs {
            self.climbs.get_or_create(&labels(tier, [("reason", name_of(reason))])).inc();
        }
    }

    /// Leaves out any message that may quote a request.
    pub fn count_failure(&self, &Failure { status, code, ref message, .. }: &Failure) {
        match status {
            // Whatever waits for the server asks many times a second.
            503 if code == super::LOADING => return,
            503 if code == super::BROKEN => tracing::error!(status, code, "{message}"),
            500.. => tracing::error!(status, code, "failed"),
            _ => tracing::info!(status, code, "refused"),
        }
        self.failures.get_or_create(&vec![("code", code.into())]).inc();
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }

    /// A tier's turns, and the seconds of its latest in order.
    pub fn times(&self, tier: &str) -> (u64, Vec<f64>) {
        let (turns, times) =
            self.recent.lock().unwrap_or_else(PoisonError::into_inner).get(tier).cloned().unwrap_or_default();
        let mut times = Vec::from(times);
        times.sort_by(f64::total_cmp);
        (turns, times)
    }

    pub fn climbs_from(&self, tier: &str, reason: Reason) -> u64 {
        self.climbs.get(&labels(tier, [("reason", name_of(reason))])).map_or(0, |count| count.get())
    }

    pub fn cost_of(&self, tier: &str) -> f64 {
        self.cost.get(&labels(tier, [])).map_or(0.0, |cost| cost.get())
    }
}

fn labels<const N: usize>(tier: &str, more: [(&'static str, String); N]) -> Labels {
    [("tier", tier.into())].into_iter().chain(more).collect()
}
