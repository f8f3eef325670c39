//! One turn in progress: the checked request, the model, and the account of what the turn has cost.

use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use crate::catalog::{Catalog, Match, Shelf};
use crate::schema::Schema;
use crate::{
    Backend, Calibration, Call, Cancel, Choice, Cost, Decision, Embedder, Error, Finish, FloorOptions, Format,
    Generated, Generation, Message, Output, Prompt, Reply, Report, Scored, Timings, Turn, Usage,
};

pub struct Models {
    pub backend: Box<dyn Backend>,
    pub embedder: Option<Box<dyn Embedder>>,
    pub calibration: Calibration,
    pub shelf: Shelf,
}

pub struct Run<'a> {
    pub turn: &'a Turn,
    pub backend: &'a dyn Backend,
    pub embedder: Option<&'a dyn Embedder>,
    pub calibration: &'a Calibration,
    pub cancel: &'a Cancel,
    pub catalog: Arc<Catalog>,
    /// The positions in the catalog of the tools that `tool_choice` allows.
    pub offered: Vec<usize>,
    pub must_call: bool,
    /// What an answer must conform to.
    pub format: Option<Schema>,
    pub report: Report,
    pub usage: Usage,
    pub on_text: &'a mut dyn FnMut(&str),
    queued_at: Instant,
    lap_start: Instant,
}

/// The assistant's message. Its text has already been sent.
pub struct Outcome {
    pub text: String,
    pub calls: Vec<Call>,
    pub complete: bool,
}

impl<'a> Run<'a> {
    pub fn start(
        turn: &'a Turn,
        models: &'a Models,
        options: &'a FloorOptions,
        cancel: &'a Cancel,
        queued_at: Instant,
        on_text: &'a mut dyn FnMut(&str),
    ) -> Result<Self, Error> {
        let lap_start = Instant::now();
        turn.check()?;
        let catalog = models.shelf.catalog(&turn.tools, &*models.backend, cancel)?;
        let offered: Vec<usize> =
            (0..turn.tools.len()).filter(|&tool| turn.tool_choice.allows(&turn.tools[tool].name)).collect();
        let format = format_schema(&turn.format)?;

        let schemas =
            offered.iter().map(|&tool| &catalog.entries[tool]).map(|entry| (entry.name.as_str(), &entry.schema));
        let notes = (schemas.chain(format.iter().map(|schema| ("response_format", schema))))
            .flat_map(|(owner, schema)| {
                schema.loosened.iter().map(move |fault| format!("{owner}: {fault}, so it is not enforced"))
            })
            .collect();
        let timings = Timings { queue_ms: milliseconds(queued_at, lap_start), ..Timings::default() };
        Ok(Self {
            turn,
            backend: &*models.backend,
            embedder: models.embedder.as_deref(),
            calibration: &models.calibration,
            cancel,
            offered,
            must_call: turn.tool_choice.demands_a_call(),
            format,
            report: Report {
                tier: options.tier.clone(),
                strategy: options.strategy,
                notes,
                timings,
                ..Report::default()
            },
            usage: Usage::default(),
            catalog,
            on_text,
            queued_at,
            lap_start,
        })
    }

    /// The conversation, with no tools in view.
    pub fn bare_prompt(&self) -> Prompt {
        Prompt { messages: self.turn.messages.clone(), ..Prompt::default() }
    }

    /// Books the time since the last lap to one step.
    pub fn lap(&mut self, step: fn(&mut Timings) -> &mut f64) {
        let now = Instant::now();
        *step(&mut self.report.timings) += milliseconds(std::mem::replace(&mut self.lap_start, now), now);
    }

    /// Generates with the client's sampling. Text is sent on only if `send` is set.
    pub fn generate(
        &mut self,
        prompt: &Prompt,
        output: Output,
        max_tokens: Option<usize>,
        send: bool,
    ) -> Result<Generated, Error> {
        let stop = if matches!(output, Output::Json(_)) { &[][..] } else { &self.turn.stop };
        let generation = Generation { prompt, output, sampling: &self.turn.sampling, max_tokens, stop };
        let on_text = &mut *self.on_text;
        let generated = self.backend.generate(&generation, self.cancel, &mut |text| {
            if send {
                on_text(text);
            }
        })?;
        self.spend(generated.cost);
        Ok(generated)
    }

    pub fn score(&mut self, prompt: &Prompt, choices: &[Choice], margin: f32) -> Result<Vec<f32>, Error> {
        self.backend.score(prompt, choices, margin, self.cancel).map(|scored| self.take(scored))
    }

    pub fn urge_to_call(&mut self, prompt: &Prompt) -> Result<f32, Error> {
        self.backend.urge_to_call(prompt, self.cancel).map(|scored| self.take(scored))
    }

    pub fn state(&mut self, prompt: &Prompt) -> Result<Vec<f32>, Error> {
        self.backend.state(prompt, self.cancel).map(|scored| self.take(scored))
    }

    fn take<T>(&mut self, scored: Scored<T>) -> T {
        self.spend(scored.cost);
        scored.value
    }

    /// A turn has several prompts. Its usage is that of the first, and its work is that of all.
    fn spend(&mut self, cost: Cost) {
        if self.usage.prompt_tokens == 0 {
            self.usage.prompt_tokens = cost.prompt_tokens;
            self.usage.cached_tokens = cost.cached_tokens.saturating_sub(self.report.work.tokens);
        }
        self.book(cost);
    }

    /// Counts work that was not on a prompt of the conversation.
    pub fn book(&mut self, cost: Cost) {
        self.report.work += cost.work;
        self.report.timings.model_ms += cost.model_time.as_secs_f64() * 1000.0;
    }

    /// The text's vector, which is empty without an embedder.
    pub fn embed(&mut self, text: &str) -> Result<Vec<f32>, Error> {
        let Some(embedder) = self.embedder else { return Ok(Vec::new()) };
        let start = Instant::now();
        let vector = embedder.embed(&[text], self.cancel)?.concat();
        self.report.timings.model_ms += milliseconds(start, Instant::now());
        Ok(vector)
    }

    /// How well each tool of the catalog matches the text.
    pub fn search(&mut self, text: &str) -> Result<Vec<Match>, Error> {
        let vector = self.embed(text)?;
        Ok(self.catalog.index(self.embedder, self.cancel)?.search(text, &vector))
    }

    /// States the confidence, and ends the turn if that is less than it demands. A question is always worth putting.
    pub fn commit(&mut self, decision: Decision, confidence: f32) -> Result<(), Error> {
        (self.report.decision, self.report.confidence) = (decision, Some(confidence));
        if self.report.is_unsure(self.turn.least_confidence) { Err(Error::Unsure(confidence)) } else { Ok(()) }
    }

    /// Writes an answer in the format that the client asked for.
    pub fn answer(&mut self, prompt: &Prompt) -> Result<Outcome, Error> {
        let generated = match self.format.take() {
            None => self.generate(prompt, Output::Text, self.turn.max_tokens, true)?,
            Some(schema) => self.answer_in_json(prompt, &schema)?,
        };
        (self.usage.completion_tokens, self.report.stop) = (generated.tokens, generated.stop);
        self.lap(|timings| &mut timings.answer_ms);
        Ok(Outcome { text: generated.text, calls: Vec::new(), complete: generated.complete })
    }

    fn answer_in_json(&mut self, prompt: &Prompt, schema: &Schema) -> Result<Generated, Error> {
        // A grammar gives the keys, but only the schema's descriptions say what belongs under them.
        let card = schema.for_card();
        let mut told = prompt.clone();
        if card.to_string().contains("\"description\":") {
            told.instruct(format!(
                "Give your final answer as JSON that fits this schema:\n{}",
                crate::json::spaced(&card)
            ));
        }
        let fits = self.backend.count_prompt(&told)? < self.backend.window() * 3 / 4;
        let generated =
            self.generate(if fits { &told } else { prompt }, Output::Json(&schema.shape), self.turn.max_tokens, true)?;
        match schema.check(&generated.text) {
            Err(fault) if generated.complete => {
                Err(Error::NoValidOutput(format!("its answer breaks response_format: {fault}")))
            }
            _ => Ok(generated),
        }
    }

    /// Replies with a sentence of our own.
    pub fn say(&mut self, text: String) -> Outcome {
        self.usage.completion_tokens = self.backend.count_text(&text);
        (self.on_text)(&text);
        Outcome { text, calls: Vec::new(), complete: true }
    }

    pub fn finish(mut self, Outcome { text, calls, complete }: Outcome) -> Reply {
        if !calls.is_empty() {
            self.report.decision = Decision::Call;
        }
        let finish = match (complete, calls.is_empty()) {
            (false, _) => Finish::Length,
            (true, true) => Finish::Stop,
            (true, false) => Finish::ToolCalls,
        };
        self.report.timings.total_ms = milliseconds(self.queued_at, Instant::now());
        Reply { text, calls, finish, usage: self.usage, report: Some(self.report) }
    }
}

impl Prompt {
    /// Adds to the system prompt, after the client's own.
    pub(crate) fn instruct(&mut self, text: String) {
        let opening = self.messages.iter().take_while(|message| matches!(message, Message::System(_))).count();
        self.messages.insert(opening, Message::System(text));
    }
}

/// The prompt's tokens, or an overflow if they leave no room for a reply.
pub fn count_within_window(backend: &dyn Backend, prompt: &Prompt) -> Result<usize, Error> {
    let (tokens, window) = (backend.count_prompt(prompt)?, backend.window());
    if tokens < window { Ok(tokens) } else { Err(Error::Overflow { needed: tokens + 1, window }) }
}

pub fn format_schema(format: &Format) -> Result<Option<Schema>, Error> {
    let (schema, strict) = match format {
        Format::Text | Format::Plan => return Ok(None),
        Format::JsonObject => (&json!({"type": "object"}), false),
        Format::JsonSchema { schema, strict } => (schema, *strict),
    };
    let invalid = |fault: &String| Error::invalid("response_format", format!("the schema cannot be used: {fault}"));
    let schema = Schema::for_answer(schema).map_err(|fault| invalid(&fault))?;
    match schema.loosened.first() {
        Some(fault) if strict => Err(invalid(fault)),
        _ => Ok(Some(schema)),
    }
}

fn milliseconds(start: Instant, end: Instant) -> f64 {
    (end - start).as_micros() as f64 / 1000.0
}
