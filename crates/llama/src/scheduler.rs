//! The model's thread. It owns the context, and reads the tokens of every running turn in shared passes.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use groundfloor_core::{Cancel, Cost, Error};
use llama_cpp_2::DecodeError;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::token::LlamaToken;

use crate::cpu::Crowding;
use crate::engine_error;
use crate::load::{self, Context};
use crate::slots::{ReaderId, Slots, common_prefix};
use crate::vocab::Token;

/// Tokens to a pass. A cancelled turn stops between passes.
pub const BATCH: usize = 256;

/// Beside a turn that is writing, a long prompt is read in smaller steps, so that the writer keeps its pace.
const SHARED_BATCH: usize = 48;

/// The most positions that one read gives logits for.
pub const MAX_ROWS: usize = 40;

/// How long a pass waits for the turns of the last one to come back with their next tokens.
const GATHERING: Duration = Duration::from_millis(6);

/// A turn waits for another that is reading this many of the same tokens.
const WORTH_SHARING: usize = 32;

const STOPPED: &str = "the model's thread has stopped";
const GARBLED: &str = "the model's output is not a number, so its weights are probably damaged; fetch them again";

pub struct Read {
    pub reader: ReaderId,
    pub tokens: Vec<Token>,
    /// The positions whose logits are wanted, which end `tokens`.
    pub rows: Range<usize>,
    pub cancel: Cancel,
}

/// The logits of each row in turn, and what they cost.
type Outcome = Result<(Vec<f32>, Cost), Error>;

enum Message {
    Read(Read, Sender<Outcome>),
    Do(Box<dyn FnOnce(&mut Model) + Send>),
}

pub struct Scheduler {
    running: Option<(Sender<Message>, JoinHandle<()>)>,
    /// Whether the last logits held anything but numbers.
    is_garbled: Arc<AtomicBool>,
}

impl Scheduler {
    pub fn start(context: Context, slots: Slots, rewinds: bool, threads: usize) -> Self {
        let (messages, inbox) = mpsc::channel();
        let is_garbled = Arc::<AtomicBool>::default();
        let model = Model {
            pads: rewinds && load::prefers_fours(context.borrow_owner()),
            crowding: Crowding::new(threads),
            context,
            slots,
            rewinds,
            waiting: Vec::new(),
            barred_from: ReaderId::MAX,
            is_garbled: is_garbled.clone(),
        };
        Self { running: Some((messages, std::thread::spawn(move || model.serve(&inbox)))), is_garbled }
    }

    /// Why the model can run nothing more, if it has broken down.
    pub fn fault(&self) -> Option<String> {
        if self.running.as_ref().is_none_or(|(_, thread)| thread.is_finished()) {
            return Some(STOPPED.into());
        }
        self.is_garbled.load(Ordering::Relaxed).then(|| GARBLED.into())
    }

    pub fn read(&self, read: Read) -> Outcome {
        self.ask(|reply| Message::Read(read, reply))?
    }

    /// Runs `work` between two passes.
    pub fn with<T: Send + 'static>(&self, work: impl FnOnce(&mut Model) -> T + Send + 'static) -> Result<T, Error> {
        self.ask(|reply| Message::Do(Box::new(move |model| drop(reply.send(work(model))))))
    }

    /// Ends a reader's hold on its slot, without waiting for the pass in progress.
    pub fn release(&self, reader: ReaderId, forget: bool) {
        self.send(Message::Do(Box::new(move |model| model.release(reader, forget))));
    }

    fn ask<T>(&self, message: impl FnOnce(Sender<T>) -> Message) -> Result<T, Error> {
        let (reply, answer) = mpsc::channel();
        self.send(message(reply));
        answer.recv().map_err(|_| engine_error(STOPPED))
    }

    fn send(&self, message: Message) {
        _ = self.running.as_ref().map(|(messages, _)| messages.send(message));
    }
}

impl Drop for Scheduler {
    /// Waits for the model to be freed, which must not race with the process's exit.
    fn drop(&mut self) {
        if let Some((messages, thread)) = self.running.take() {
            drop(messages);
            _ = thread.join();
        }
    }
}

pub struct Model {
    pub context: Context,
    pub slots: Slots,
    rewinds: bool,
    /// Whether each pass is filled up to a multiple of four tokens.
    pads: bool,
    crowding: Crowding,
    /// The reads that are not finished, oldest first.
    waiting: Vec<Waiting>,
    /// When the cells run out, readers from this one on wait until an earlier one ends.
    barred_from: ReaderId,
    is_garbled: Arc<AtomicBool>,
}

struct Waiting {
    read: Read,
    reply: Sender<Outcome>,
    cost: Cost,
}

/// One waiting read's part of a pass.
struct Part {
    waiting: usize,
    slot: usize,
    positions: Range<usize>,
}

impl Model {
    fn serve(mut self, inbox: &Receiver<Message>) {
        let (mut expected, mut deadline) = (0, Instant::now());
        loop {
            let is_idle = self.waiting.iter().all(|waiting| waiting.read.reader >= self.barred_from);
            let message = match is_idle {
                true => match inbox.recv() {
                    Ok(message) => Some(message),
                    Err(_) => return,
                },
                false if self.waiting.len() < expected => {
                    inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
                }
                false => inbox.try_recv().ok(),
            };
            match message {
                Some(Message::Read(read, reply)) => self.waiting.push(Waiting { read, reply, cost: Cost::default() }),
                Some(Message::Do(work)) => work(&mut self),
                None => {
                    expected = self.waiting.len();
                    self.crowding.begin_pass();
                    self.pass();
                    self.crowding.end_pass();
                    deadline = Instant::now() + GATHERING;
                }
            }
        }
    }

    pub fn release(&mut self, reader: ReaderId, forget: bool) {
        if let Some(slot) = self.slots.release(reader).filter(|_| forget) {
            self.slots.clear(slot, &mut self.context);
        }
        self.barred_from = ReaderId::MAX;
    }

    fn pass(&mut self) {
        for cancelled in self.waiting.extract_if(.., |waiting| waiting.read.cancel.check().is_err()) {
            _ = cancelled.reply.send(Err(Error::Cancelled));
        }
        let start = Instant::now();
        let parts = self.plan();
        let mut outcomes: Vec<_> = match self.decode(&parts) {
            Ok(finished) if !self.are_sound(&finished) => self.fail(&parts, GARBLED),
            Ok(finished) => finished.into_iter().map(|(waiting, logits)| (waiting, Ok(logits))).collect(),
            Err(DecodeError::NoKvCacheSlot) if self.make_room() => return,
            Err(error) => self.fail(&parts, &error.to_string()),
        };
        for Part { waiting, positions, .. } in &parts {
            let cost = &mut self.waiting[*waiting].cost;
            cost.cached_tokens = if cost.work.passes == 0 { positions.start } else { cost.cached_tokens };
            cost.work.tokens += positions.len();
            cost.work.passes += usize::from(!positions.is_empty());
            cost.model_time += start.elapsed();
        }
        outcomes.sort_by_key(|(waiting, _)| std::cmp::Reverse(*waiting));
        for (waiting, outcome) in outcomes {
            let Waiting { reply, cost, .. } = self.waiting.remove(waiting);
            _ = reply.send(outcome.map(|logits| (logits, cost)));
        }
    }

    /// Whether these logits are numbers. The answer stands as the model's health until there are more.
    fn are_sound(&self, finished: &[(usize, Vec<f32>)]) -> bool {
        // Without a short circuit, this compiles to vector instructions.
        let is_sound = |logits: &[f32]| logits.iter().fold(true, |is_sound, &logit| is_sound & (logit < f32::INFINITY));
        let are_sound = finished.iter().all(|(_, logits)| is_sound(logits));
        if finished.iter().any(|(_, logits)| !logits.is_empty()) {
            self.is_garbled.store(!are_sound, Ordering::Relaxed);
        }
        are_sound
    }

    /// Ends every read of a pass with this error, and drops their state.
    fn fail(&mut self, parts: &[Part], cause: &str) -> Vec<(usize, Result<Vec<f32>, Error>)> {
        parts.iter().for_each(|part| self.slots.clear(part.slot, &mut self.context));
        parts.iter().map(|part| (part.waiting, Err(engine_error(cause)))).collect()
    }

    /// Shares out the next pass. The oldest read gets a part, so that none starves, and then the shortest go first.
    fn plan(&mut self) -> Vec<Part> {
        let (slots, context) = (&mut self.slots, &mut self.context);
        let mut order: Vec<(usize, usize, usize)> = (self.waiting.iter().enumerate())
            .filter(|(_, waiting)| waiting.read.reader < self.barred_from)
            .map(|(at, Waiting { read, .. })| (read, slots.coverage(&read.tokens[..read.rows.start], context), at))
            .map(|(read, covered, at)| (read.tokens.len() - covered, covered, at))
            .collect();
        if let [_oldest, others @ ..] = &mut order[..] {
            others.sort_unstable();
        }
        let is_alone = order.len() == 1;
        let has_writer = order.iter().any(|&(unread, ..)| unread < SHARED_BATCH);
        let (mut parts, mut taken) = (Vec::<Part>::new(), 0);
        for (unread, covered, waiting) in order {
            let read = &self.waiting[waiting].read;
            let room = if is_alone || unread <= SHARED_BATCH {
                BATCH
            } else if has_writer {
                SHARED_BATCH
            } else if parts.is_empty() {
                BATCH / 2
            } else {
                BATCH
            };
            let is_on_its_way = |part: &Part| {
                let theirs = &self.waiting[part.waiting].read.tokens;
                self.rewinds && common_prefix(theirs, &read.tokens[..read.rows.start]) >= covered + WORTH_SHARING
            };
            if taken >= room || parts.iter().any(is_on_its_way) {
                continue;
            }
            let Some(slot) = slots.place(&read.tokens[..read.rows.start], read.reader, context) else { continue };
            let start = slots.tokens(slot).len();
            // Logits last only until the next pass, so all the rows go in the last one.
            let fits = read.tokens.len() - start <= room - taken;
            let end = if fits { read.tokens.len() } else { (start + room - taken).min(read.rows.start) };
            taken += end - start;
            parts.push(Part { waiting, slot, positions: start..end });
        }
        parts
    }

    /// Runs the pass, and gives the logits of each read that it finishes.
    fn decode(&mut self, parts: &[Part]) -> Result<Vec<(usize, Vec<f32>)>, DecodeError> {
        let mut entries: Vec<(usize, usize, Token, bool)> = Vec::new();
        let mut finished = Vec::new();
        for Part { waiting, slot, positions } in parts {
            let Read { tokens, rows, .. } = &self.waiting[*waiting].read;
            entries.extend(positions.clone().map(|at| (*slot, at, tokens[at], rows.contains(&at))));
            finished
                .extend((positions.end == tokens.len()).then(|| (*waiting, entries.len() - rows.len()..entries.len())));
        }
        while self.pads && entries.len() > 1 && !entries.len().is_multiple_of(4) {
            let (slot, at, token, _) = entries[entries.len() - 1];
            entries.push((slot, at + 1, token, false));
        }
        if !entries.is_empty() {
            let mut batch = LlamaBatch::new(entries.len(), 1);
            for &(slot, at, token, is_row) in &entries {
                batch.add(LlamaToken(token as i32), at as i32, &[slot as i32], is_row).expect("the batch has room");
            }
            self.context.with_dependent_mut(|_, context| context.decode(&mut batch))?;
        }
        entries.iter().for_each(|&(slot, _, token, _)| self.slots.extend(slot, &[token]));
        let context = self.context.borrow_dependent();
        let logits =
            |rows: Range<usize>| rows.map(|row| context.get_logits_ith(row as i32)).collect::<Vec<_>>().concat();
        Ok(finished.into_iter().map(|(waiting, rows)| (waiting, logits(rows))).collect())
    }

    /// Frees cells: those of a parked prompt, or else those of the latest reader, which must then wait.
    fn make_room(&mut self) -> bool {
        if self.slots.evict(None, &mut self.context).is_some() {
            return true;
        }
        let Some(latest) = self.slots.holders().max().filter(|_| self.slots.holders().count() > 1) else {
            return false;
        };
        self.release(latest, true);
        self.barred_from = latest;
        true
    }
}
