//! Which requests may leave the machine.

use groundfloor::{Error, Ladder, Tier};
use groundfloor_core::Api;
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::*;
use crate::stand_in::{Act, StandIn};
use crate::tiers::{below, remote};

/// A floor that is unsure of everything, below a tier that is off the machine.
fn unsure_below(upstream: &StandIn) -> Harness {
    let floor = scripted(|turn, _, _| match turn.least_confidence {
        0.0 => Ok(answer("From the floor")),
        _ => Err(Error::Unsure(0.1)),
    });
    let mut ladder = Ladder::new(vec![Tier::local("floor", "small", floor), remote("cloud", Api::OpenAi, &[upstream])]);
    ladder.aliases = vec!["gpt-4o".into()];
    Harness::of_ladder(settings(), ladder)
}

#[test]
fn only_auto_an_alias_or_its_own_name_reaches_a_tier_off_the_machine() {
    let upstream = StandIn::playing(&[Act::Say]);
    let harness = unsure_below(&upstream);
    let unknown =
        ["Floor", "flor", "floor:latest", "openai/floor", "large", "Auto", ""].map(|name| (name, "floor", true));
    let known = [("small", "floor"), ("floor", "floor"), ("auto", "cloud"), ("gpt-4o", "cloud"), ("cloud", "cloud")];
    for (model, tier, is_noted) in known.map(|(name, tier)| (name, tier, false)).into_iter().chain(unknown) {
        for path in APIS {
            let (mut body, sent_before) = (saying_to(path, "Hi", false), upstream.bodies().len());
            body["model"] = model.into();
            let report = harness.send(path, &body).json::<Value>().unwrap()["groundfloor"].take();
            assert_eq!(report["tier"], tier, "{model}");
            assert_eq!(report["notes"].to_string().contains("aliases"), is_noted, "{model}: {report}");
            assert_eq!(upstream.bodies().len() - sent_before, usize::from(tier == "cloud"));
        }
    }
}

#[test]
fn an_error_says_that_the_name_kept_the_turn_here() {
    let upstream = StandIn::playing(&[Act::Say]);
    let mut body = saying("Hi", false);
    body["model"] = "gpt-4o".into();
    let error = refusal(below([remote("big", Api::OpenAi, &[&upstream])]).chat(&body), 400, "context_length_exceeded");
    assert!(error["message"].as_str().unwrap().contains("aliases") && upstream.bodies().is_empty(), "{error}");
}

#[test]
fn what_was_sent_as_local_stays_so_through_every_reference_to_it() {
    let upstream = StandIn::playing(&[Act::Say]);
    let harness = unsure_below(&upstream);
    for header in ["x-groundfloor-local", "x_groundfloor_local"] {
        let first = harness.request(Method::POST, RESPONSES).header(header, "1");
        let mut last: Value =
            first.json(&saying_to(RESPONSES, "My PIN is 4921", false)).send().unwrap().json().unwrap();
        for by_item in [false, true, false] {
            let mut body = saying_to(RESPONSES, "Go on", false);
            match by_item {
                true => body["input"] = json!([{"type": "item_reference", "id": last["output"][0]["id"]}]),
                false => body["previous_response_id"] = last["id"].clone(),
            }
            last = harness.send(RESPONSES, &body).json().unwrap();
            assert_eq!(last["groundfloor"]["tier"], "floor", "{last}");
        }
    }
    assert!(upstream.bodies().is_empty());
}
