//! The floor: one model, a bounded queue of turns for it, and the strategy that takes them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use jiff::civil::Date;

use crate::answer::{Outcome, answer};
use crate::catalog::{LARGE_CATALOG, Shelf};
use crate::model::{Account, Budget, Model, milliseconds_since};
use crate::pipeline::{self, Confirmations};
use crate::queue::Queue;
use crate::request::Request;
use crate::{
    Backend, Calibration, Cancel, Decision, Embedder, Error, Finish, Format, Next, Prompt, Reply, Report, Responder,
    Strategy, Timings, ToolChoice, Turn, baseline,
};

#[derive(Clone, Debug)]
pub struct FloorOptions {
    /// The name that replies give for this floor.
    pub tier: String,
    pub strategy: Strategy,
    /// Turns that run at once, sharing the model's passes.
    pub parallel: usize,
    /// Turns that may wait behind the running ones. One more is refused as `Error::Busy`.
    pub queue: usize,
    /// Stands in for the date by this machine's clock, so that a run can be repeated.
    pub today: Option<Date>,
}

impl Default for FloorOptions {
    fn default() -> Self {
        Self { tier: "floor".into(), strategy: Strategy::default(), parallel: 4, queue: 32, today: None }
    }
}

/// Takes each turn on its caller's thread. Turns begin in the order that they came.
pub struct Floor {
    backend: Box<dyn Backend>,
    embedder: Option<Box<dyn Embedder>>,
    calibration: Calibration,
    shelf: Shelf,
    confirmations: Confirmations,
    options: FloorOptions,
    queue: Queue,
}

impl Floor {
    /// Without an embedder, large catalogs are narrowed by words alone.
    /// The calibration must have been fitted on this backend's weights, or be the default.
    pub fn new(
        backend: Box<dyn Backend>,
        embedder: Option<Box<dyn Embedder>>,
        calibration: Calibration,
        options: FloorOptions,
    ) -> Self {
        let queue = Queue::new(options.parallel, options.queue, backend.capacity());
        let (shelf, confirmations) = Default::default();
        Self { backend, embedder, calibration, shelf, confirmations, options, queue }
    }

    /// The most tokens that a conversation and its reply may hold.
    pub fn window(&self) -> usize {
        self.backend.window()
    }

    /// About how many tokens the model must hold for this turn.
    fn weight(&self, turn: &Turn) -> usize {
        let said: usize = turn.messages.iter().map(|message| message.text().len()).sum();
        let tools = (200 * turn.tools.len()).min(Budget::WITH_LOGITS.card_tokens);
        (said / 3 + tools + pipeline::REPLY_ROOM).min(self.window())
    }

    /// Indexes a large catalog before its turn takes a place in the queue, so that other clients' turns go on meanwhile.
    fn index_ahead(&self, turn: &Turn, cancel: &Cancel) -> Result<(), Error> {
        let has_a_choice = !matches!(turn.tool_choice, ToolChoice::None | ToolChoice::Named(_));
        if turn.tools.len() < LARGE_CATALOG || !has_a_choice || self.options.strategy != Strategy::Grounded {
            return Ok(());
        }
        let catalog = self.shelf.catalog(&turn.tools, &*self.backend, cancel)?;
        if catalog.is_indexed() {
            return Ok(());
        }
        let conversation = Prompt { messages: turn.messages.clone(), ..Prompt::default() };
        Model::new(&*self.backend, None, cancel, &Account::new()).count_within_window(&conversation)?;
        self.shelf.index(&catalog, self.embedder.as_deref(), cancel)
    }

    fn take_turn(&self, turn: &Turn, cancel: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
        let queued_at = Instant::now();
        turn.check()?;
        self.index_ahead(turn, cancel)?;
        let _place = self.queue.enter(self.weight(turn), cancel)?;
        let (queue_ms, account) = (milliseconds_since(queued_at), Account::new());
        let model = Model::new(&*self.backend, self.embedder.as_deref(), cancel, &account);
        let catalog = self.shelf.catalog(&turn.tools, &*self.backend, cancel)?;
        let request = Request::new(turn, catalog, self.options.today.unwrap_or_else(|| jiff::Zoned::now().date()))?;

        let (Outcome { text, calls, tokens, mut report, .. }, finish) = match self.by_strategy(&request, model, on_text)
        {
            Ok(outcome) if outcome.is_cut => (outcome, Finish::Length),
            Ok(outcome) if outcome.calls.is_empty() => (outcome, Finish::Stop),
            Ok(outcome) => (outcome, Finish::ToolCalls),
            Err(Error::Declined(text)) => (Outcome { text, ..Outcome::default() }, Finish::ContentFilter),
            Err(error) => return Err(error),
        };
        let Account { mut usage, work, timings, .. } = account.into_inner();
        // A yes to a confirmation is taken without reading the conversation.
        if usage.prompt_tokens == 0 {
            usage.prompt_tokens = self.backend.count_prompt(&request.bare_prompt())?;
        }
        usage.completion_tokens = tokens;
        if !calls.is_empty() {
            report.decision = Decision::Call;
        }
        report.notes.splice(..0, request.notes());
        let timings = Timings { queue_ms, total_ms: milliseconds_since(queued_at), ..timings };
        let (tier, strategy) = (self.options.tier.clone(), self.options.strategy);
        Ok(Reply { text, calls, finish, usage, report: Some(Report { tier, strategy, work, timings, ..report }) })
    }

    fn by_strategy(&self, request: &Request, model: Model, on_text: &mut dyn FnMut(&str)) -> Result<Outcome, Error> {
        let (turn, strategy) = (request.turn, self.options.strategy);
        let is_plan = turn.format == Format::Plan;
        if !is_plan && !turn.opening.is_empty() {
            let prompt = Prompt { next: Next::Text(turn.opening.clone()), ..request.bare_prompt() };
            return answer(request, model, &prompt, on_text);
        }
        if !is_plan && request.offered.is_empty() {
            return answer(request, model, &request.bare_prompt(), on_text);
        }
        let mut outcome = match strategy {
            Strategy::Full | Strategy::Compact if !is_plan => baseline::guided(request, model, strategy, on_text)?,
            Strategy::Native if !is_plan => baseline::native(request, model, on_text)?,
            _ => return pipeline::take_turn(request, model, &self.calibration, &self.confirmations, on_text),
        };
        outcome.report.considered = request.names(&request.offered);
        Ok(outcome)
    }
}

impl Responder for Floor {
    fn respond(&self, turn: &Turn, cancel: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
        turn.check_is_text()?;
        catch_unwind(AssertUnwindSafe(|| self.take_turn(turn, cancel, on_text)))
            .unwrap_or_else(|_| Err(Error::Backend("the turn met an internal fault".into())))
    }

    fn fault(&self) -> Option<String> {
        self.backend.fault()
    }

    fn count(&self, turn: &Turn) -> Result<usize, Error> {
        turn.check()?;
        let Self { backend, shelf, .. } = self;
        let catalog = shelf.catalog(&turn.tools, &**backend, &Cancel::default())?;
        let cards = catalog.entries.iter().map(|entry| entry.card.clone()).collect();
        backend.count_prompt(&Prompt { messages: turn.messages.clone(), cards, ..Prompt::default() })
    }
}
