//! Has the model propose one call: a tool, chosen by scoring whole names, and arguments, written under its schema.

use serde_json::Value;

use super::arguments::{self, Argument};
use super::choose::{Chosen, choose};
use super::evidence::CallSignals;
use super::history::History;
use super::view::View;
use crate::json::spaced;
use crate::model::Model;
use crate::request::Request;
use crate::{Call, Error, Generated, Generation, Message, Next, Output, Prompt, Status, calendar, phrases};

/// A call as the model wrote it. Nothing changes it afterwards.
pub struct Candidate {
    pub tool: usize,
    pub call: Call,
    pub values: Value,
    pub arguments: Vec<Argument>,
    pub signals: CallSignals,
    /// The log-probability of its name and all its arguments.
    pub logprob: f32,
    pub tokens: usize,
    /// What it was written after, the reply's earlier calls included.
    pub prompt: Prompt,
}

impl Candidate {
    /// Whether the model had to count days for any argument but these.
    pub fn needs_a_calendar(&self, barred: &[usize]) -> bool {
        self.arguments.iter().enumerate().any(|(at, argument)| argument.has_worked_out_date && !barred.contains(&at))
    }
}

/// Why there is no candidate.
#[derive(Clone, Debug)]
pub enum Failure {
    NoTool,
    /// The token cap or the window ended it, or it began to repeat itself.
    Cut,
    /// It breaks a rule that the grammar cannot enforce, even after being told which.
    Invalid(String),
}

pub type Proposed = Result<Candidate, Failure>;

pub struct Proposer<'a> {
    pub request: &'a Request<'a>,
    pub history: &'a History,
    pub view: &'a View,
    pub model: Model<'a>,
}

impl Proposer<'_> {
    /// The call that follows `earlier` in the reply, to any tool but `barred`. A hint is told to the model first.
    pub fn next(&self, earlier: Vec<Call>, barred: Option<usize>, hint: Option<String>) -> Result<Proposed, Error> {
        let hinted = |mut prompt: Prompt| {
            prompt.messages.extend(hint.clone().map(Message::System));
            Prompt { calls: earlier.clone(), ..prompt }
        };
        let tools: Vec<usize> = self.view.tools.iter().copied().filter(|&tool| Some(tool) != barred).collect();
        let Some(chosen) = choose(self.request, self.model, self.view, hinted(self.view.prompt.clone()), &tools)?
        else {
            return Ok(Err(Failure::NoTool));
        };
        let prompt = hinted(self.view.showing(self.request, self.model, chosen.tool)?);
        self.write(chosen, &prompt, &self.request.shape(chosen.tool))
    }

    /// The same call written again, under a grammar that bars these of its arguments.
    pub fn again(&self, first: &Candidate, barred: &[usize]) -> Result<Proposed, Error> {
        let mut prompt = first.prompt.clone();
        if first.needs_a_calendar(barred) {
            prompt.messages.push(Message::System(calendar::for_request(self.request, self.model)?));
        }
        let paths: Vec<&[String]> = barred.iter().map(|&at| &first.arguments[at].path[..]).collect();
        let shape = arguments::schema_without(&self.request.shape(first.tool), &first.values, &paths);
        let chosen = Chosen { tool: first.tool, logprob: first.signals.name_logprob, lead: first.signals.lead };
        self.write(chosen, &prompt, &shape)
    }

    /// Writes arguments under `shape`. If they break the tool's real schema, the model is told so and tries once more.
    fn write(&self, chosen: Chosen, prompt: &Prompt, shape: &Value) -> Result<Proposed, Error> {
        let tool = self.request.tool(chosen.tool);
        let mut opened = Prompt { next: Next::Arguments(tool.name.clone()), ..prompt.clone() };
        let earlier = prompt.calls.iter().flat_map(|call| [&call.name, &call.arguments]).chain([&tool.name]);
        let spent: usize = earlier.map(|text| self.model.count_text(text)).sum();
        let max_tokens = self.request.turn.max_tokens.map(|most| most.saturating_sub(spent));
        let mut is_second_try = false;
        loop {
            let generation = Generation { max_tokens, ..self.request.generation(&opened, Output::Json(shape)) };
            let written = self.model.generate(&generation, &mut |_| {})?;
            self.model.lap(|timings| &mut timings.fill_ms);
            let fault = match tool.schema.check(&written.text) {
                _ if !written.complete => return Ok(Err(Failure::Cut)),
                Ok(values) => return Ok(Ok(self.candidate(chosen, prompt, values, &written))),
                Err(fault) => fault,
            };
            if is_second_try {
                return Ok(Err(Failure::Invalid(format!("the arguments for {} are not valid: {fault}", tool.name))));
            }
            is_second_try = true;
            let call = Call::new(&tool.name, written.text);
            let error = Message::result(&call.id, phrases::invalid_arguments(&fault));
            opened.messages.extend([Message::Assistant { text: String::new(), calls: vec![call] }, error]);
        }
    }

    fn candidate(&self, chosen: Chosen, prompt: &Prompt, values: Value, written: &Generated) -> Candidate {
        let (history, name) = (self.history, &self.request.tool(chosen.tool).name);
        let arguments = arguments::list(history, &self.request.shape(chosen.tool), &values, written);
        let required = || arguments.iter().filter(|argument| argument.is_required).map(|argument| argument.signals);
        let found = self.view.matches[chosen.tool];
        let signals = CallSignals {
            meaning: found.meaning,
            behind: self.view.best_match().score - found.score,
            name_said: history.request.overlap(name),
            name_logprob: chosen.logprob,
            lead: chosen.lead,
            least_overlap: required().map(|signals| signals.overlap).fold(1.0, f32::min),
            least_value_logprob: required().map(|signals| signals.value_logprob).fold(0.0, f32::min),
            is_tool_used: history.steps.iter().any(|step| step.name == *name),
            is_repeat: history.repeats(name, &values).next().is_some(),
            is_after_failure: history.steps.last().is_some_and(|step| step.status == Status::Failed),
        };
        Candidate {
            tool: chosen.tool,
            call: Call::new(name, spaced(&values)),
            values,
            arguments,
            signals,
            logprob: chosen.logprob + written.odds.iter().map(|(_, logprob)| logprob).sum::<f32>(),
            tokens: self.model.count_text(name) + written.tokens,
            prompt: prompt.clone(),
        }
    }
}
