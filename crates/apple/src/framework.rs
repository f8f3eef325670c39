//! The calls into FoundationModels.

use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use foundation_models::async_api::AsyncSession;
use foundation_models::{
    Availability, FMError, GenerationOptions, GenerationSchema, LanguageModelSession, SamplingMode, Segment,
    StreamEvent, SystemLanguageModel, Transcript, TranscriptEntry, TranscriptInstructions, TranscriptPrompt,
    TranscriptResponse, Unavailability,
};
use groundfloor_core::{Backend, Cancel, Error, Message, Opaque, Task, estimate_tokens};
use serde_json::Value;

use crate::errors::classify;
use crate::sealed::{Model, Sealed};
use crate::{Unavailable, WINDOW};

/// A cold first request has taken 25 seconds.
const DEADLINE: Duration = Duration::from_secs(180);
const COUNT_DEADLINE: Duration = Duration::from_secs(2);

/// Text this long fits no window, so it is not worth sending to be counted.
const LONGEST_COUNTED: usize = 256 << 10;

pub fn availability() -> Result<(), Unavailable> {
    let (reason, cure) = match SystemLanguageModel::availability() {
        Availability::Available => return Ok(()),
        Availability::Unavailable(Unavailability::DeviceNotEligible) => {
            ("this Mac is not eligible", "use the embedded engine")
        }
        Availability::Unavailable(Unavailability::AppleIntelligenceNotEnabled) => (
            "Apple Intelligence is off",
            "switch it on in System Settings, with one supported language for the Mac and for Siri",
        ),
        Availability::Unavailable(Unavailability::ModelNotReady) => {
            ("it is still being downloaded", "try again in a few minutes")
        }
        Availability::Unavailable(Unavailability::OsTooOld) => {
            ("the system, or the SDK that built this, is too old", "use macOS 26 and Xcode 26.4")
        }
        _ => ("the system gives no reason", "check Apple Intelligence in System Settings"),
    };
    Err(Unavailable { reason, cure })
}

/// Availability is asked again at each generation, so a model that is switched on later is then used.
pub fn system() -> Result<Box<dyn Backend>, Unavailable> {
    if let Ok(session) = LanguageModelSession::builder().build() {
        session.prewarm();
    }
    Ok(Box::new(Opaque(Sealed(Framework { window: AtomicUsize::new(WINDOW), in_use: Mutex::new(()) }))))
}

struct Framework {
    /// The most that the system has reported. It says 0 for a while after a cold start.
    window: AtomicUsize,
    /// The model is shared by the whole system, and requests made at once would only queue there.
    in_use: Mutex<()>,
}

impl Framework {
    fn begin(&self, cancel: &Cancel) -> Result<MutexGuard<'_, ()>, Error> {
        let turn = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        cancel.check()?;
        availability().map(|()| turn).map_err(|unavailable| Error::Unavailable(unavailable.to_string()))
    }

    fn failure(&self, error: &FMError) -> Error {
        classify(error.code(), error.message(), self.window())
    }
}

impl Model for Framework {
    fn window(&self) -> usize {
        let reported = SystemLanguageModel::context_size();
        self.window.fetch_max(reported, Ordering::Relaxed).max(reported)
    }

    /// Counting needs macOS 26.4.
    fn count(&self, text: &str) -> usize {
        let counted = || wait(SystemLanguageModel::token_count(text), &Cancel::default(), COUNT_DEADLINE).ok()?.ok();
        (1..LONGEST_COUNTED).contains(&text.len()).then(counted).flatten().unwrap_or_else(|| estimate_tokens(text))
    }

    fn text(
        &self,
        task: &Task,
        cancel: &Cancel,
        on_piece: &mut dyn FnMut(&str) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let _turn = self.begin(cancel)?;
        let (messages, options, (sender, updates)) = (task.messages.clone(), options(task), mpsc::channel());
        // A stream blocks and has no handle, so it runs on a thread that can be left behind.
        thread::spawn(move || {
            let (pieces, mut sent) = (sender.clone(), String::new());
            let on_event = move |event: StreamEvent| {
                let piece = match event {
                    StreamEvent::Chunk(piece) => Some(piece),
                    StreamEvent::Replace(all) => all.strip_prefix(&sent),
                    _ => return,
                };
                sent += piece.unwrap_or_default();
                if pieces.send(piece.map_or(Update::Rewrote, |piece| Update::Piece(piece.into()))).is_err() {
                    // The one way to stop a stream: the crate catches this, and cancels.
                    std::panic::resume_unwind(Box::new("the reader has gone"));
                }
            };
            _ = sender.send(Update::Ended(
                open(&messages).and_then(|(session, prompt)| session.stream_with(prompt, options, on_event)),
            ));
        });
        let mut heard = Instant::now();
        loop {
            check(cancel, heard, DEADLINE)?;
            match updates.recv_timeout(Cancel::POLL) {
                Ok(Update::Piece(piece)) if on_piece(&piece).is_break() => return Ok(()),
                Ok(Update::Rewrote) => {
                    return Err(Error::Backend("Apple's model rewrote text that was already sent".into()));
                }
                Ok(Update::Ended(outcome)) => return outcome.map_err(|error| self.failure(&error)),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::Backend("Apple's stream ended without a word".into()));
                }
                Ok(Update::Piece(_)) => heard = Instant::now(),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    fn json(&self, task: &Task, schema: &Value, cancel: &Cancel) -> Result<String, Error> {
        let _turn = self.begin(cancel)?;
        let rejected =
            |error: FMError| Error::invalid("", format!("Apple's model rejects the schema: {}", error.message()));
        let schema = GenerationSchema::from_json_schema(schema.to_string()).map_err(rejected)?;
        let (session, prompt) = open(&task.messages).map_err(|error| self.failure(&error))?;
        let pending =
            AsyncSession::new(&session).respond_generating(prompt, &schema, !task.is_described, options(task));
        let response = wait(pending.map_err(|error| self.failure(&error))?, cancel, DEADLINE)?;
        response.and_then(|response| response.content.json_string()).map_err(|error| self.failure(&error))
    }
}

enum Update {
    Piece(String),
    Rewrote,
    Ended(Result<(), FMError>),
}

/// A session that holds all but the last message, and that message. A session is never used twice: it keeps history.
fn open(messages: &[Message]) -> Result<(LanguageModelSession, &str), FMError> {
    let entry = |message: &Message| match message {
        Message::System(text) => TranscriptEntry::Instructions(TranscriptInstructions::new(text.as_str().into())),
        Message::Assistant { text, .. } => {
            TranscriptEntry::Response(TranscriptResponse::new(vec![Segment::text(text)]))
        }
        other => TranscriptEntry::Prompt(TranscriptPrompt::new(other.text().into())),
    };
    let (prompt, history) = messages.split_last().map_or(("", messages), |(last, history)| (last.text(), history));
    let builder = LanguageModelSession::builder();
    let builder = if history.is_empty() {
        builder
    } else {
        builder.transcript(Transcript::from_entries(history.iter().map(entry).collect()))
    };
    Ok((builder.build()?, prompt))
}

fn options(Task { sampling, max_tokens, .. }: &Task) -> GenerationOptions {
    let options = GenerationOptions::new().with_maximum_response_tokens(*max_tokens as u32);
    if sampling.temperature == 0.0 {
        return options.with_sampling(SamplingMode::Greedy);
    }
    // Only these two modes carry a seed.
    let mode = sampling
        .top_k
        .map_or(SamplingMode::TopP(sampling.top_p.unwrap_or(1.0).into()), |k| SamplingMode::TopK(k as u32));
    let options = options.with_sampling(mode).with_temperature(sampling.temperature.min(1.0).into());
    sampling.seed.into_iter().fold(options, GenerationOptions::with_sampling_seed)
}

fn check(cancel: &Cancel, start: Instant, deadline: Duration) -> Result<(), Error> {
    cancel.check()?;
    if start.elapsed() < deadline {
        Ok(())
    } else {
        Err(Error::Unavailable(format!("Apple's model gave no reply in {deadline:?}")))
    }
}

/// Blocks on a future. Dropping it, as an error here does, cancels its task.
fn wait<T>(future: impl Future<Output = T>, cancel: &Cancel, deadline: Duration) -> Result<T, Error> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker, start) = (pin!(future), Arc::new(Unpark(thread::current())).into(), Instant::now());
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok(value);
        }
        check(cancel, start, deadline)?;
        thread::park_timeout(Cancel::POLL);
    }
}
