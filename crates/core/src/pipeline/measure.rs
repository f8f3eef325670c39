//! Runs one probe on the model, and adds what it finds to the facts. Nothing is decided here.

use super::evidence::{CallSignals, MeaningSignals, OpeningSignals};
use super::facts::{Consent, Facts, Id, Opening, Probe, Proposal};
use super::propose::{Failure, Proposed, Proposer};
use crate::calibration::dot;
use crate::json::spaced;
use crate::model::{Model, Reading, unless_full};
use crate::request::Request;
use crate::words::{spoken, words};
use crate::{Call, Effect, Error, Evidence, Message, Prompt, Question, phrases, planner};

/// A longer value is called "that" in a question about it.
const QUOTED_BYTES: usize = 40;

/// The most that a small task reads of a question or a reply, and of a system prompt.
const REPLY_BYTES: usize = 400;
const RULES_BYTES: usize = 1500;
const ACTIONS_TOKENS: usize = 60;

pub fn measure(request: &Request, model: Model, facts: &mut Facts, probe: Probe) -> Result<(), Error> {
    let prober = Prober { request, model, facts };
    match probe {
        Probe::Intent => facts.measured.intent = Some(planner::measure(request, model, facts.view.best_match())?),
        Probe::Consent => facts.measured.consent = Some(prober.consent()?),
        Probe::Opening => facts.measured.opening = Some(prober.opening(&facts.view.prompt)?),
        Probe::Propose(proposal) => {
            let proposed = prober.propose(&proposal)?;
            facts.proposed.push((proposal, proposed));
        }
        Probe::Fit(id) => {
            let answer = prober.fit(id)?;
            facts.measured.fits.insert(id, answer);
        }
        Probe::Value(id, argument) => {
            let found = prober.value(id, argument)?;
            facts.measured.values.insert((id, argument), found);
        }
        Probe::Closing(id) => {
            let lean = unless_full(model.lean_to_call(&prober.drafted(id)))?;
            facts.measured.closings.insert(id, lean.map(Option::unwrap_or_default));
        }
        Probe::Effect(tool) => {
            let effect = prober.effect(tool)?;
            facts.measured.effects.insert(tool, effect);
        }
        Probe::Asked(id) => {
            let evidence = prober.asked(id)?;
            facts.measured.asked.insert(id, evidence);
        }
        Probe::HouseRule(tool) => {
            let chance = prober.house_rule(tool)?;
            facts.measured.house_rules.insert(tool, chance);
        }
    }
    model.lap(|timings| &mut timings.decide_ms);
    Ok(())
}

struct Prober<'a> {
    request: &'a Request<'a>,
    model: Model<'a>,
    facts: &'a Facts,
}

impl Prober<'_> {
    fn propose(&self, proposal: &Proposal) -> Result<Proposed, Error> {
        let Self { request, model, facts } = *self;
        let proposer = Proposer { request, history: &facts.history, view: &facts.view, model };
        let proposed = match proposal {
            Proposal::First => return proposer.next(Vec::new(), None, None),
            Proposal::Instead(id) => proposer.next(Vec::new(), Some(facts.candidate(*id).tool), None),
            Proposal::After(id) => proposer.next(facts.calls_through(*id), None, None),
            Proposal::Again(id, barred) => proposer.again(facts.candidate(*id), barred),
            Proposal::LookUp(id, lacking) => {
                let candidate = facts.candidate(*id);
                let keys: Vec<&str> = lacking.iter().map(|&at| candidate.arguments[at].key()).collect();
                let hint = phrases::look_up(&candidate.call.name, &keys.join(", "));
                proposer.next(Vec::new(), Some(candidate.tool), Some(hint))
            }
        };
        Ok(unless_full(proposed)?.unwrap_or(Err(Failure::Cut)))
    }

    fn opening(&self, prompt: &Prompt) -> Result<Opening, Error> {
        let view = &self.facts.view;
        let mut signals =
            OpeningSignals { call_lean: 0.0, best_meaning: view.best_match().meaning, is_menu: view.is_menu() };
        let Some(lean) = self.model.lean_to_call(prompt)? else {
            let embedding = self.model.embed(self.facts.history.last_request())?;
            return Ok(Opening { signals, state: Vec::new(), embedding });
        };
        // A menu does not show how a call is written, so a model never leans to write one.
        if !view.is_menu() {
            signals.call_lean = lean.log_odds;
        }
        Ok(Opening { signals, state: lean.state, embedding: Vec::new() })
    }

    fn fit(&self, id: Id) -> Result<Reading, Error> {
        let has_state = self.facts.opening().is_ok_and(|opening| !opening.state.is_empty());
        match (self.facts.history.is_after_result, has_state) {
            (false, _) => self.ask(self.drafted(id), phrases::FITS),
            (true, false) => self.ask(self.drafted(id), phrases::GO_ON),
            // The state after a result already tells a head all that the answer would.
            (true, true) => Ok(Reading::default()),
        }
    }

    fn value(&self, id: Id, argument: usize) -> Result<(MeaningSignals, Reading), Error> {
        let argument = &self.facts.candidate(id).arguments[argument];
        let request = self.model.embed(self.facts.history.last_request())?;
        let purpose = self.model.embed(&format!("{}: {}", spoken(argument.key()), argument.summary))?;
        let value = self.model.embed(&words(&argument.value.to_string()).join(" "))?;
        let meaning = MeaningSignals { of_key: dot(&request, &purpose), of_value: dot(&request, &value) };
        if self.facts.measured.values.len() >= self.model.budget().value_questions {
            return Ok((meaning, Reading::default()));
        }
        let (key, value) = (argument.key(), spaced(&argument.value));
        let value = if value.len() > QUOTED_BYTES { "that" } else { &value };
        let answer = match argument.question() {
            Question::Given => self.ask(self.drafted(id), &phrases::was_given(key, value)),
            Question::Switch => {
                // Shown its draft, the model would only stand by it.
                let undrafted = Prompt { calls: Vec::new(), ..self.drafted(id) };
                self.ask(undrafted, &phrases::was_switch_wanted(key, &argument.summary))
            }
            _ => self.ask(self.drafted(id), &phrases::was_wanted(key, value)),
        };
        Ok((meaning, answer?))
    }

    /// The evidence of `fit`, less all that a result could have swayed.
    fn asked(&self, id: Id) -> Result<Evidence, Error> {
        let candidate = self.facts.candidate(id);
        let CallSignals { meaning, behind, name_said, least_overlap, .. } = candidate.signals;
        let signals = CallSignals { meaning, behind, name_said, least_overlap, ..CallSignals::default() };
        let opening = self.opening(&without_results(&self.facts.view.prompt))?;
        let drafted = Prompt { calls: vec![candidate.call.clone()], ..without_results(&candidate.prompt) };
        Ok(opening.evidence().and(signals.named()).and_answer(&self.ask(drafted, phrases::FITS)?))
    }

    /// What the tool says of itself, or else what the model makes of its description. That is asked only once.
    fn effect(&self, tool: usize) -> Result<Effect, Error> {
        let tool = self.request.tool(tool);
        if let Some(&known) = tool.effect.get() {
            return Ok(known);
        }
        let chances = unless_full(self.model.aside().pick(&phrases::effect_of(&tool.line), phrases::EFFECTS))?;
        let judged = match chances.unwrap_or_default() {
            [reads, writes, destroys] if reads > writes + destroys => Effect::Reads,
            [reads, writes, destroys] if destroys > reads + writes => Effect::Destroys,
            _ => Effect::Writes,
        };
        Ok(*tool.effect.get_or_init(|| judged))
    }

    fn consent(&self) -> Result<Consent, Error> {
        let history = &self.facts.history;
        let (question, reply) = (history.question.as_deref().unwrap_or_default(), history.last_request());
        // A long reply says more than yes or no, and a cut one might lose its "but".
        if reply.len() > REPLY_BYTES {
            return Ok(Consent { yes: 0.0, no: 0.0 });
        }
        let question = &question[question.ceil_char_boundary(question.len().saturating_sub(REPLY_BYTES))..];
        let chances = unless_full(self.model.aside().pick(&phrases::consent(question, reply), phrases::CONSENTS))?;
        let [yes, no, _] = chances.unwrap_or_default();
        Ok(Consent { yes, no })
    }

    /// Asked outright whether a rule applies, a small model nearly always says yes. So it first names the rule.
    fn house_rule(&self, tool: usize) -> Result<f32, Error> {
        let actions = self.model.write_line(&phrases::actions_to_confirm(&self.rules()?), ACTIONS_TOKENS)?;
        if actions.is_empty() || actions.starts_with(phrases::NO_ACTIONS) {
            return Ok(0.0);
        }
        let tool = self.request.tool(tool);
        let prompt = phrases::does_action(&actions, &format!("{}: {}", tool.name, tool.summary));
        Ok(unless_full(self.model.aside().pick(&prompt, ["Yes", "No"]))?.map_or(0.0, |[yes, _]| yes))
    }

    /// The system prompt, or of a long one the sentences that are nearest in meaning to a rule about confirming.
    fn rules(&self) -> Result<String, Error> {
        let instructions = &self.facts.history.instructions;
        if instructions.len() <= RULES_BYTES {
            return Ok(instructions.clone());
        }
        let rule = self.model.embed(phrases::CONFIRMATION_RULE)?;
        let mut sentences = Vec::new();
        for sentence in instructions.split_inclusive(['.', '\n', '。']).filter(|text| !text.trim().is_empty()) {
            sentences.push((dot(&rule, &self.model.embed(sentence)?), sentence.trim()));
        }
        sentences.sort_by(|a, b| b.0.total_cmp(&a.0));
        let nearest = sentences.iter().map(|(_, sentence)| *sentence).collect::<Vec<_>>().join("\n");
        Ok(nearest[..nearest.floor_char_boundary(RULES_BYTES / 2)].to_owned())
    }

    fn drafted(&self, id: Id) -> Prompt {
        Prompt { calls: self.facts.calls_through(id), ..self.facts.candidate(id).prompt.clone() }
    }

    /// Puts a question to the model as the user's next message, after the calls that the prompt has drafted.
    fn ask(&self, mut prompt: Prompt, question: &str) -> Result<Reading, Error> {
        let calls: Vec<Call> = std::mem::take(&mut prompt.calls);
        if !calls.is_empty() {
            prompt.messages.push(Message::Assistant { text: String::new(), calls });
        }
        prompt.messages.push(Message::User(format!("{question} {}", phrases::YES_OR_NO)));
        self.model.yes_or_no(&prompt)
    }
}

/// The prompt without the steps since the user last spoke, and with earlier results hidden.
fn without_results(prompt: &Prompt) -> Prompt {
    let last_user = prompt.messages.iter().rposition(|message| matches!(message, Message::User(_))).unwrap_or(0);
    let shown = |(at, message): (usize, &Message)| match message {
        Message::Assistant { .. } | Message::ToolResult { .. } if at > last_user => None,
        Message::ToolResult { call_id, .. } => Some(Message::result(call_id, phrases::HIDDEN_RESULT)),
        other => Some(other.clone()),
    };
    Prompt { messages: prompt.messages.iter().enumerate().filter_map(shown).collect(), ..prompt.clone() }
}
