//! A model behind another server's API, as a [`Responder`], or as a [`Writer`] that the grounded pipeline can run on.

mod attempt;
mod endpoint;
mod exchange;
mod pool;

use std::sync::LazyLock;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use groundfloor_core::{
    Api, Cancel, Cost, Error, Finish, Format, Generated, Meter, Reply, Responder, Task, Turn, Work, Writer,
};
use groundfloor_wire::{Decoder, chat, messages, restore_calls};
use serde_json::Value;
use tokio::runtime::Runtime;

use attempt::Attempt;
pub use endpoint::{Address, Endpoint, SetupError, is_loopback};
use pool::Pool;

/// A turn is not held up longer than this before a retry: another tier may be free.
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

/// Drives the connections. Each turn's own work stays on its caller's thread.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .expect("a runtime can be started")
});

/// A blocking client, whose replies have not been [verified](Turn::verify). Do not call it on an async runtime's own thread.
pub struct Remote {
    endpoint: Endpoint,
    pool: Pool,
}

impl Remote {
    pub fn new(endpoint: &Endpoint) -> Result<Self, SetupError> {
        Ok(Self { pool: Pool::new(endpoint)?, endpoint: endpoint.clone() })
    }

    /// Where requests go, without any query, which may hold a secret.
    pub fn address(&self) -> String {
        self.endpoint.addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(", ")
    }

    fn body(&self, turn: &Turn) -> Result<Value, Error> {
        let Endpoint { model, api, cap_field, is_measured, .. } = &self.endpoint;
        match api {
            Api::Anthropic => messages::upstream_body(turn, model),
            Api::OpenAi if !is_measured => chat::upstream_body(turn, model, cap_field),
            Api::OpenAi => {
                let mut body = chat::request_body(turn, model);
                // Most clients leave this to the server, and some servers refuse the field.
                body.as_object_mut()
                    .filter(|_| turn.parallel_calls)
                    .map(|fields| fields.shift_remove("parallel_tool_calls"));
                Ok(body)
            }
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        match self.endpoint.api {
            Api::OpenAi => Box::<chat::Chunks>::default(),
            Api::Anthropic => Box::<messages::Events>::default(),
        }
    }

    /// Tries each server in the conversation's own order, and then all again after a pause, until text has been sent.
    async fn ask(&self, turn: &Turn, meter: Option<&dyn Meter>, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
        let body = self.body(turn)?.to_string();
        let is_forwarded = turn.original.as_ref().is_some_and(|original| original.api == self.endpoint.api);
        let betas = if is_forwarded { &turn.asked.betas[..] } else { &[] };
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_jitter();
        let mut pauses = backoff.with_max_times(self.endpoint.retries).build();
        let mut last =
            Error::Unavailable(format!("{} failed lately, and is being left alone for a moment", self.address()));
        loop {
            let mut asked_wait = None;
            for server in self.pool.order(turn) {
                let mut has_sent = false;
                let mut on_piece = |piece: &str| {
                    has_sent = !turn.asked.is_unstreamed;
                    on_text(piece);
                };
                let attempt = Attempt::begin(turn, self.decoder(), meter)?;
                let fault = match server.exchange(body.clone(), betas, attempt, &mut on_piece).await {
                    Ok(reply) => return Ok(server.succeeded(reply)),
                    Err(fault) => fault,
                };
                if !fault.is_passing || self.endpoint.is_measured {
                    return Err(fault.error);
                }
                server.failed(fault.wait);
                if has_sent {
                    return Err(fault.error);
                }
                (last, asked_wait) = (fault.error, Some(fault.wait));
            }
            match pauses.next().zip(asked_wait).map(|(pause, asked)| asked.unwrap_or(pause).max(self.pool.rest())) {
                Some(pause) if pause <= LONGEST_PAUSE => tokio::time::sleep(pause).await,
                _ => return Err(last),
            }
        }
    }
}

impl Responder for Remote {
    fn respond(&self, turn: &Turn, cancel: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
        if turn.format == Format::Plan && !self.endpoint.is_measured {
            return self.respond(&turn.as_plan_request()?, cancel, on_text);
        }
        // Dropping the request closes its connection, which stops the server's work too.
        let mut reply = RUNTIME.block_on(async {
            tokio::select! {
                biased;
                () = cancel.wait(tokio::time::sleep) => Err(Error::Cancelled),
                reply = self.ask(turn, cancel.meter(), on_text) => reply,
            }
        })?;
        if !self.endpoint.is_measured {
            restore_calls(turn, &mut reply);
        }
        Ok(reply)
    }
}

/// A server that can keep to a JSON Schema, with the window that it was started with.
pub struct RemoteWriter {
    pub remote: Remote,
    pub window: usize,
}

impl Writer for RemoteWriter {
    fn window(&self) -> usize {
        self.window
    }

    fn count(&self, text: &str) -> usize {
        groundfloor_core::estimate_tokens(text)
    }

    fn write(&self, task: &Task, cancel: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Generated, Error> {
        let turn = Turn {
            format: task
                .schema
                .map_or(Format::Text, |schema| Format::JsonSchema { schema: schema.clone(), strict: false }),
            sampling: task.sampling.clone(),
            max_tokens: Some(task.max_tokens),
            stop: task.stop.to_vec(),
            ..Turn::new(task.messages.clone(), Vec::new())
        };
        let reply = self.remote.respond(&turn, cancel, on_text)?;
        turn.verify(&reply)?;
        let Reply { text, finish, usage, .. } = reply;
        let tokens = usage.prompt_tokens.saturating_sub(usage.cached_tokens) + usage.completion_tokens;
        let work = Work { generations: 1, tokens, passes: 0 };
        let cost =
            Cost { prompt_tokens: usage.prompt_tokens, cached_tokens: usage.cached_tokens, work, ..Cost::default() };
        match finish {
            Finish::ContentFilter => Err(Error::Declined(text)),
            _ => Ok(Generated {
                text,
                complete: finish != Finish::Length,
                tokens: usage.completion_tokens,
                cost,
                ..Generated::default()
            }),
        }
    }
}
