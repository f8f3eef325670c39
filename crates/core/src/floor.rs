//! The floor: one model, a bounded queue of turns for it, and the strategy that takes them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use crate::catalog::{LARGE_CATALOG, Shelf};
use crate::queue::Queue;
use crate::run::{Models, Outcome, Run, count_within_window};
use crate::{
    Backend, Calibration, Cancel, Embedder, Error, Finish, Format, Next, Prompt, Reply, Responder, Strategy,
    ToolChoice, Turn,
};
use crate::{baseline, grounded, planner};

#[derive(Clone, Debug)]
pub struct FloorOptions {
    /// The name that replies give for this floor.
    pub tier: String,
    pub strategy: Strategy,
    /// Turns that run at once, sharing the model's passes.
    pub parallel: usize,
    /// Turns that may wait behind the running ones. One more is refused as `Error::Busy`.
    pub queue: usize,
}

impl Default for FloorOptions {
    fn default() -> Self {
        Self { tier: "floor".into(), strategy: Strategy::default(), parallel: 4, queue: 32 }
    }
}

/// Takes each turn on its caller's thread. Turns begin in the order that they came.
pub struct Floor {
    models: Models,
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
        Self { models: Models { backend, embedder, calibration, shelf: Shelf::default() }, options, queue }
    }

    /// The most tokens that a conversation and its reply may hold.
    pub fn window(&self) -> usize {
        self.models.backend.window()
    }

    /// About how many tokens the model must hold for this turn.
    fn weight(&self, turn: &Turn) -> usize {
        let said: usize = turn.messages.iter().map(|message| message.text().len()).sum();
        let tools = (200 * turn.tools.len()).min(grounded::MOST_CARD_TOKENS);
        (said / 3 + tools + grounded::REPLY_ROOM).min(self.window())
    }

    /// Indexes a large catalog before its turn takes a place in the queue, so that other clients' turns go on meanwhile.
    fn index_ahead(&self, turn: &Turn, cancel: &Cancel) -> Result<(), Error> {
        let has_a_choice = !matches!(turn.tool_choice, ToolChoice::None | ToolChoice::Named(_));
        if turn.tools.len() < LARGE_CATALOG || !has_a_choice || self.options.strategy != Strategy::Grounded {
            return Ok(());
        }
        turn.check()?;
        let Models { backend, embedder, shelf, .. } = &self.models;
        let catalog = shelf.catalog(&turn.tools, &**backend, cancel)?;
        if catalog.is_indexed() {
            return Ok(());
        }
        count_within_window(&**backend, &Prompt { messages: turn.messages.clone(), ..Prompt::default() })?;
        shelf.index(&catalog, embedder.as_deref(), cancel)
    }

    fn take_turn(&self, run: &mut Run) -> Result<Outcome, Error> {
        match self.options.strategy {
            _ if run.turn.format == Format::Plan => planner::take_turn(run),
            _ if !run.turn.opening.is_empty() => {
                run.answer(&Prompt { next: Next::Text(run.turn.opening.clone()), ..run.bare_prompt() })
            }
            _ if run.offered.is_empty() => run.answer(&run.bare_prompt()),
            Strategy::Grounded => grounded::take_turn(run),
            Strategy::Full | Strategy::Compact => baseline::guided(run),
            Strategy::Native => baseline::native(run),
        }
    }
}

impl Responder for Floor {
    fn respond(&self, turn: &Turn, cancel: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
        turn.check_is_text()?;
        let queued_at = Instant::now();
        let take = || {
            self.index_ahead(turn, cancel)?;
            let _place = self.queue.enter(self.weight(turn), cancel)?;
            let mut run = Run::start(turn, &self.models, &self.options, cancel, queued_at, on_text)?;
            match self.take_turn(&mut run) {
                Err(Error::Declined(text)) => Ok(Reply {
                    finish: Finish::ContentFilter,
                    ..run.finish(Outcome { text, calls: Vec::new(), complete: true })
                }),
                outcome => Ok(run.finish(outcome?)),
            }
        };
        catch_unwind(AssertUnwindSafe(take))
            .unwrap_or_else(|_| Err(Error::Backend("the turn met an internal fault".into())))
    }

    fn fault(&self) -> Option<String> {
        self.models.backend.fault()
    }

    fn count(&self, turn: &Turn) -> Result<usize, Error> {
        turn.check()?;
        let Models { backend, shelf, .. } = &self.models;
        let catalog = shelf.catalog(&turn.tools, &**backend, &Cancel::default())?;
        let cards = catalog.entries.iter().map(|entry| entry.card.clone()).collect();
        backend.count_prompt(&Prompt { messages: turn.messages.clone(), cards, ..Prompt::default() })
    }
}
