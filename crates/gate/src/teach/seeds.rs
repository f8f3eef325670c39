//! Planner cases of our own, for the intents that a user's cases leave out. Without them those would never be chosen.

use groundfloor_core::{Message, Screen};
use serde::Deserialize;

use crate::Case;
use crate::judge::{Expected, Plan};

const SEEDS: &str = include_str!("seeds.jsonl");

#[derive(Deserialize)]
struct Seed {
    intent: String,
    user: String,
    #[serde(default)]
    elements: Vec<String>,
}

/// The seeds that `cases` need, put under the same system prompt and actions.
pub fn seeds(cases: &[&Case]) -> Vec<Case> {
    let Some(&template) = cases.iter().find(|case| case.is_plan()) else { return Vec::new() };
    let is_taught =
        |intent: &str| cases.iter().any(|case| matches!(&case.expected, Expected::Plan(plan) if plan.intent == intent));
    let seeds = SEEDS.lines().map(|line| serde_json::from_str::<Seed>(line).expect("the seeds are valid"));
    let case = |(position, Seed { intent, user, elements })| {
        let mut turn = template.turn.clone();
        turn.messages.retain(|message| matches!(message, Message::System(_)));
        turn.messages.push(Message::User(Screen { elements, utterance: user }.message()));
        let (suite, id, group) = ("built-in".into(), format!("seed-{position}"), intent.clone());
        let expected = Expected::Plan(Plan { intent, name: None, arguments: Default::default(), mentions: None });
        Case { suite, id, group, family: template.family.clone(), position, turn, expected }
    };
    seeds.enumerate().filter(|(_, seed)| !is_taught(&seed.intent)).map(case).collect()
}
