//! The ladder's rules, on scripted tiers.

// Clippy allows these in `#[test]` functions, but not in the helpers that they share.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use groundfloor_core::*;
use groundfloor_ladder::*;

/// Says `text`, then fails or replies with this confidence. It counts its turns.
#[derive(Default)]
struct Scripted {
    text: &'static str,
    error: Option<Error>,
    confidence: Option<f32>,
    decision: Decision,
    finish: Option<Finish>,
    turns: AtomicUsize,
}

impl Responder for Scripted {
    fn respond(&self, turn: &Turn, _: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
        self.turns.fetch_add(1, Ordering::Relaxed);
        let report = Report { confidence: self.confidence, decision: self.decision, ..Report::default() };
        if report.is_unsure(turn.least_confidence) {
            return Err(Error::Unsure(0.0));
        }
        on_text(self.text);
        let usage = Usage { prompt_tokens: 1000, completion_tokens: 100, ..Usage::default() };
        let reply = Reply {
            text: self.text.into(),
            calls: Vec::new(),
            finish: self.finish.unwrap_or(Finish::Stop),
            usage,
            report: Some(report),
        };
        self.error.clone().map_or(Ok(reply), Err)
    }
}

fn sure(confidence: f32) -> Scripted {
    Scripted { text: "low", confidence: Some(confidence), ..Scripted::default() }
}

fn failing(error: Error) -> Scripted {
    Scripted { error: Some(error), ..Scripted::default() }
}

fn high() -> Scripted {
    Scripted { text: "high", ..Scripted::default() }
}

fn tiers(floor: Scripted, above: Scripted) -> (Vec<Tier>, Arc<Scripted>) {
    let (above, prices) = (Arc::new(above), Some(Prices { input: 1000.0, cached_input: 0.0, output: 5000.0 }));
    let remote = Tier { is_local: false, is_remote: true, prices, ..Tier::local("big", "b", above.clone()) };
    (vec![Tier::local("floor", "f", Arc::new(floor)), remote], above)
}

fn take(ladder: &Ladder, route: &Route) -> Result<(Reply, Report), Stuck> {
    let mut sent = String::new();
    let turn = Turn::new(vec![Message::User("Hi".into())], Vec::new());
    let reply = ladder.take(turn, route, &Cancel::default(), &mut |_, text| sent += text)?;
    assert_eq!(sent, if route.streams { &reply.text } else { "" });
    Ok((reply.clone(), reply.report.unwrap()))
}

fn streaming() -> Route {
    Route { streams: true, ..Route::default() }
}

#[test]
fn a_turn_climbs_for_each_reason_and_says_which() {
    for (floor, reason) in [
        (sure(0.5), Reason::Unsure),
        (failing(Error::Overflow { needed: 2, window: 1 }), Reason::Overflow),
        (Scripted { finish: Some(Finish::Length), ..Scripted::default() }, Reason::Overflow),
        (failing(Error::Unreadable { param: "image".into() }), Reason::Unreadable),
        (failing(Error::Backend("down".into())), Reason::Unavailable),
        (failing(Error::Busy), Reason::Overloaded),
        (failing(Error::Filtered("no".into())), Reason::Refused),
        (Scripted { finish: Some(Finish::ContentFilter), ..Scripted::default() }, Reason::Refused),
        (failing(Error::NoValidOutput("bad".into())), Reason::InvalidOutput),
    ] {
        let (reply, report) = take(&Ladder::new(tiers(floor, high()).0), &streaming()).unwrap();
        assert_eq!((reply.text.as_str(), report.tier.as_str(), report.cost), ("high", "big", Some(1.5)));
        assert_eq!(report.climbed, [Climb { tier: "floor".into(), reason }]);
    }
}

#[test]
fn a_sure_turn_a_question_and_a_bad_request_go_no_higher() {
    for floor in [
        sure(0.9),
        Scripted { decision: Decision::Ask, ..sure(0.1) },
        failing(Error::invalid("tools", "bad")),
        failing(Error::Cancelled),
    ] {
        let (tiers, above) = tiers(floor, high());
        let ladder = Ladder::new(tiers);
        assert!(take(&ladder, &streaming()).ok().is_none_or(|(reply, _)| ladder.saving(&reply) == 1.5));
        assert_eq!(above.turns.load(Ordering::Relaxed), 0);
    }
}

#[test]
fn a_tier_is_left_only_while_none_of_its_text_has_been_sent() {
    let ladder = Ladder::new(tiers(Scripted { text: "half", ..failing(Error::Busy) }, high()).0);
    assert_eq!(take(&ladder, &streaming()).unwrap_err().error, Error::Busy);
    assert_eq!(take(&ladder, &Route::default()).unwrap().0.text, "high");
}

#[test]
fn a_turn_kept_local_never_leaves_and_the_reply_says_so() {
    for (offline, local_only) in [(true, false), (false, true)] {
        let outcomes =
            [(sure(0.5), "auto"), (failing(Error::Overflow { needed: 2, window: 1 }), "auto"), (sure(0.9), "big")].map(
                |(floor, model)| {
                    let (tiers, above) = tiers(floor, high());
                    let mut ladder = Ladder::new(tiers);
                    ladder.offline = offline;
                    let outcome = take(&ladder, &Route { local_only, model: model.into(), streams: true });
                    assert_eq!(above.turns.load(Ordering::Relaxed), 0);
                    outcome
                },
            );
        let [Ok((_, report)), Err(overflow), Err(pinned)] = outcomes else { panic!("{outcomes:?}") };
        assert!(report.tier == "floor" && report.notes[0].contains("big (kept_local)"), "{report:?}");
        assert!(matches!((overflow.error, pinned.error), (Error::Overflow { .. }, Error::Barred(_))));
    }
}

#[test]
fn a_name_pins_its_tier_and_an_unsure_floor_still_answers_when_nothing_above_can() {
    let pinned = |model: &str| Route { model: model.into(), ..streaming() };
    assert_eq!(take(&Ladder::new(tiers(sure(0.1), high()).0), &pinned("floor")).unwrap().0.text, "low");
    assert_eq!(take(&Ladder::new(tiers(sure(0.9), high()).0), &pinned("big")).unwrap().0.text, "high");
    let (reply, report) = take(&Ladder::new(tiers(sure(0.1), failing(Error::Busy)).0), &streaming()).unwrap();
    assert!(
        reply.text == "low" && report.climbed.is_empty() && report.notes[0].contains("big (overloaded)"),
        "{report:?}"
    );
}

#[test]
fn a_cap_holds_across_restarts_lifts_the_next_day_and_is_not_lifted_by_damage() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("spending.json");
    let restart_and_take = || {
        let mut tiers = tiers(sure(0.1), high()).0;
        tiers[1].daily_cap = Some(2.0);
        let mut ladder = Ladder::new(tiers);
        ladder.ledger = Some(Ledger::at(path.clone()));
        take(&ladder, &streaming()).unwrap().1
    };
    let reports = [(); 3].map(|()| restart_and_take());
    assert_eq!(reports.each_ref().map(|report| report.tier.as_str()), ["big", "big", "floor"]);
    assert!(reports[2].notes[0].contains("big (spending_cap)"));
    assert!((Ledger::at(path.clone()).spent("big").unwrap() - 3.0).abs() < 1e-9);
    for (text, tier) in [(r#"{"groundfloor_spending": 1, "day": 1, "spent": {"big": 9}}"#, "big"), ("{", "floor")] {
        std::fs::write(&path, text).unwrap();
        assert_eq!(restart_and_take().tier, tier);
    }
}
