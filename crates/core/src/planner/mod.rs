//! The planner, for voice and screen assistants: an utterance in, and out one of seven intents with its payload.
//!
//! The intent is scored, not generated, so that heads can weigh it. The rest is written under that intent's schema.

mod intent;
mod prompt;
mod screen;

use serde_json::{Value, json};

use crate::grounded::PRIOR_WEIGHT;
use crate::grounded::ground::{Grounds, Standing, Written, remove};
use crate::run::{Outcome, Run};
use crate::schema::Schema;
use crate::{Calibration, Choice, Error, Evidence, Message, Next, Output, Prompt};
pub use intent::{Intent, plan_schema};
pub use screen::Screen;

const INTENT_OPENING: &str = "{\"intent\": \"";
const ACTION_OPENING: &str = "{\"intent\": \"action\", \"payload\": {\"name\": \"";

pub fn take_turn(run: &mut Run) -> Result<Outcome, Error> {
    let planning = Planning::start(run)?;
    let evidence = planning.weigh(run)?;
    let allowed = |intent: &Intent| *intent != Intent::Action || !planning.actions.is_empty();
    let (intent, confidence) = Intent::likeliest(Intent::ALL.into_iter().filter(allowed), run.calibration, &evidence);
    run.commit(intent.decision(), confidence)?;
    let plan = planning.write(run, intent)?;
    (run.on_text)(&plan);
    Ok(Outcome { text: plan, calls: Vec::new(), complete: true })
}

/// What the choice of intent rests on.
#[derive(Clone)]
pub struct PlanObservation {
    pub evidence: Evidence,
    /// The plan, if the intent were to act. Only written when asked for.
    pub action: Option<String>,
}

impl PlanObservation {
    pub fn decide(&self, calibration: &Calibration) -> (Intent, f32) {
        Intent::likeliest(Intent::ALL, calibration, &self.evidence)
    }
}

pub fn observe(run: &mut Run, with_action: bool) -> Result<PlanObservation, Error> {
    let planning = Planning::start(run)?;
    let evidence = planning.weigh(run)?;
    let action = (with_action && !planning.actions.is_empty()).then(|| planning.write(run, Intent::Action));
    Ok(PlanObservation { evidence, action: action.transpose()? })
}

struct Planning {
    prompt: Prompt,
    screen: Screen,
    /// The actions that can be taken on this screen, each with its schema and how well it matches the utterance.
    actions: Vec<(usize, Value, crate::catalog::Match)>,
}

impl Planning {
    fn start(run: &mut Run) -> Result<Self, Error> {
        let screen = Screen::read(Message::last_request(&run.turn.messages));
        if screen.utterance.trim().is_empty() {
            return Err(Error::invalid("messages", "there is no utterance to plan for"));
        }
        let matches = run.search(&screen.utterance)?;
        let bind = |&tool: &usize| Some((tool, screen.bind(&run.catalog.entries[tool].schema.shape)?, matches[tool]));
        let actions: Vec<_> = run.offered.iter().filter_map(bind).collect();
        run.report.considered = actions.iter().map(|(tool, ..)| run.catalog.entries[*tool].name.clone()).collect();
        let prompt = prompt::build(run);
        run.lap(|timings| &mut timings.fit_ms);
        Ok(Self { prompt, screen, actions })
    }

    fn after(&self, opening: &str) -> Prompt {
        Prompt { next: Next::Text(opening.into()), ..self.prompt.clone() }
    }

    fn weigh(&self, run: &mut Run) -> Result<Evidence, Error> {
        let prompt = self.after(INTENT_OPENING);
        let state = run.state(&prompt)?;
        // First words tell the intents apart, and the state's pass has already scored them.
        let shown = |name: &'static str| name.split('_').next().filter(|_| run.backend.has_logits()).unwrap_or(name);
        let choices = Intent::ALL.map(|intent| Choice { text: shown(intent.name()), prior: 0.0 });
        let scores = run.score(&prompt, &choices, 0.0)?;
        let odds = Intent::ALL.into_iter().zip(scores).map(|(intent, score)| (intent.name(), score.max(-12.0) / 2.0));
        let best_meaning = self.actions.iter().map(|(.., found)| found.meaning).fold(0.0, f32::max);
        let embedding = run.embed(&self.screen.utterance)?;
        let evidence = Evidence::of(odds.chain([("best_meaning", best_meaning)]).chain(self.screen.signals()));
        run.lap(|timings| &mut timings.decide_ms);
        Ok(evidence.with_state("intent", state).with_state("utterance", embedding))
    }

    /// The plan, as JSON text.
    fn write(&self, run: &mut Run, intent: Intent) -> Result<String, Error> {
        let action = (intent == Intent::Action).then(|| self.choose(run)).transpose()?;
        let catalog = run.catalog.clone();
        let schema = intent.schema(action.map(|(tool, shape)| (catalog.entries[tool].name.as_str(), shape)));
        let generated = run.generate(&self.prompt, Output::Json(&schema), run.turn.max_tokens, false)?;
        run.usage.completion_tokens = generated.tokens;
        run.lap(|timings| &mut timings.fill_ms);
        let unusable = |fault| Error::NoValidOutput(format!("its plan cannot be used: {fault}"));
        let mut written: Value =
            serde_json::from_str(&generated.text).map_err(|_| unusable("it ran out of tokens".into()))?;
        if let Some((tool, _)) = action {
            let (schema, values) = (&catalog.entries[tool].schema, &mut written["payload"]["args"]);
            run.report.dropped = self.ground(schema, values);
            schema.check(&values.to_string()).map_err(unusable)?;
        }
        let spoken = written.get("spokenText").unwrap_or(&written["payload"]["question"]);
        Ok(json!({"spokenText": spoken, "intent": intent.name(), "payload": written["payload"]}).to_string())
    }

    fn choose(&self, run: &mut Run) -> Result<(usize, &Value), Error> {
        // Without its ending, a name would also be credited with every longer name that it begins.
        let ending = if run.backend.has_logits() { "\"," } else { "" };
        let names: Vec<String> =
            self.actions.iter().map(|(tool, ..)| format!("{}{ending}", run.catalog.entries[*tool].name)).collect();
        let priors = self.actions.iter().map(|(.., found)| PRIOR_WEIGHT * found.score);
        let choices: Vec<Choice> = names.iter().zip(priors).map(|(text, prior)| Choice { text, prior }).collect();
        let scores = run.score(&self.after(ACTION_OPENING), &choices, 0.0)?;
        run.lap(|timings| &mut timings.choose_ms);
        let best = self.actions.iter().zip(scores).max_by(|a, b| a.1.total_cmp(&b.1));
        best.map(|((tool, shape, _), _)| (*tool, shape)).ok_or_else(|| Error::invalid("tools", "no action is on offer"))
    }

    /// Drops the optional arguments that the utterance gives no hint of, and names them.
    fn ground(&self, schema: &Schema, values: &mut Value) -> Vec<String> {
        let grounds = Grounds::new(&[Message::User(self.screen.utterance.clone())]);
        let mut dropped = Vec::new();
        for argument in grounds.arguments(&schema.shape, values, &Written { text: "", odds: &[] }) {
            let is_hinted = ["overlap", "key_said"].iter().any(|signal| argument.evidence.signal(signal) > 0.0);
            let mut without = values.clone();
            remove(&mut without, &argument.path);
            if (argument.standing == Standing::Idle || !is_hinted) && schema.accepts(&without) {
                *values = without;
                dropped.push(argument.path.join("."));
            }
        }
        dropped
    }
}
