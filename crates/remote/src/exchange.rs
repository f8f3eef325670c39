//! One request to one server.

use std::pin::pin;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use groundfloor_core::{Error, Reply};
use groundfloor_wire::Decoder;
use groundfloor_wire::chat::parse_error;
use groundfloor_wire::messages::BETA_HEADER;
use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use sse_stream::SseByteStream;

use crate::attempt::Attempt;
use crate::pool::Server;

/// A stream spends some 200 bytes on each token.
const MOST_REPLY_BYTES: usize = 64 << 20;

/// A connection can be used again only once its reply has been read to the end.
const LINGER: Duration = Duration::from_millis(20);

/// A proxy gave up waiting, while the model behind it probably worked on.
const GATEWAY_TIMEOUTS: [u16; 2] = [504, 524];

pub struct Fault {
    pub error: Error,
    /// Whether the same request might succeed later, or elsewhere.
    pub is_passing: bool,
    /// How long the server asked to be left alone.
    pub wait: Option<Duration>,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { is_passing: matches!(error, Error::Busy | Error::Unavailable(_)), wait: None, error }
    }
}

impl Server {
    pub async fn exchange(
        &self,
        body: String,
        betas: &[String],
        mut attempt: Attempt<'_>,
        on_text: &mut dyn FnMut(&str),
    ) -> Result<Reply, Fault> {
        let request = self.client.post(self.url.clone()).body(body);
        let request = betas.iter().fold(request, |request, beta| request.header(BETA_HEADER, beta));
        let response = request.send().await.map_err(|error| {
            attempt.is_billed = !error.is_connect();
            self.unanswered(&error)
        })?;
        attempt.is_billed = response.status().is_success() || GATEWAY_TIMEOUTS.contains(&response.status().as_u16());
        let headers = response.headers();
        let (wait, should_retry) =
            (asked_wait(headers), header(headers, "x-should-retry").and_then(|flag| flag.parse().ok()));
        let outcome = self.read(response, &mut *attempt.decoder, on_text).await;
        outcome.inspect(|reply| attempt.complete(reply)).map_err(|error| {
            let fault = Fault::from(self.without_key(error));
            Fault { is_passing: should_retry.unwrap_or(fault.is_passing), wait, ..fault }
        })
    }

    async fn read(
        &self,
        response: Response,
        decoder: &mut dyn Decoder,
        on_text: &mut dyn FnMut(&str),
    ) -> Result<Reply, Error> {
        let status = response.status();
        if status.is_redirection() {
            return Err(Error::Backend(format!("{} redirects ({status}); give the final address", self.address)));
        }
        let is_stream =
            header(response.headers(), CONTENT_TYPE.as_str()).is_some_and(|kind| kind.starts_with("text/event-stream"));
        let mut length = 0;
        let chunks = response.bytes_stream().map(|chunk| {
            let chunk = chunk.map_err(|error| self.unanswered(&error))?;
            length += chunk.len();
            if length > MOST_REPLY_BYTES {
                Err(Error::Backend(format!("{} sent a reply without end", self.address)))
            } else {
                Ok(chunk)
            }
        });
        if !(is_stream && status.is_success()) {
            let bytes = chunks.try_collect::<Vec<_>>().await?.concat();
            if !status.is_success() {
                return Err(parse_error(status.as_u16(), self.redact(&String::from_utf8_lossy(&bytes)).as_bytes()));
            }
            return decoder.whole(&bytes).inspect(|reply| {
                Some(&reply.text).filter(|text| !text.is_empty()).into_iter().for_each(|text| on_text(text))
            });
        }
        let mut events = pin!(SseByteStream::new(chunks));
        while let Some(event) = events.next().await {
            let event = event
                .map_err(|error| Error::Unavailable(format!("the stream from {} broke off: {error}", self.address)))?;
            match event.data.filter(|data| !data.is_empty()).map(|data| decoder.event(&data)).transpose()? {
                Some(None) => break,
                Some(Some(piece)) if !piece.is_empty() => on_text(&piece),
                _ => {}
            }
        }
        _ = tokio::time::timeout(LINGER, events.next()).await;
        decoder.finish()
    }

    fn unanswered(&self, error: &reqwest::Error) -> Error {
        if error.is_timeout() && !error.is_connect() {
            return Error::Unavailable(format!("{} gave no reply in {} s", self.address, self.timeout.as_secs_f64()));
        }
        let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
        let cause = causes.last().map_or("the request failed".into(), ToString::to_string);
        Error::Unavailable(format!("cannot reach {}: {cause}", self.address))
    }

    /// Some servers quote a key that they refuse, and errors reach clients and reports.
    fn redact(&self, text: &str) -> String {
        self.key.as_ref().map_or_else(|| text.into(), |key| text.replace(key, "[key]"))
    }

    fn without_key(&self, mut error: Error) -> Error {
        if let Error::Unavailable(text) | Error::Backend(text) = &mut error {
            *text = self.redact(text);
        }
        error
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| header(headers, name)?.parse::<f64>().ok();
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header(headers, "retry-after")?).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64())
    };
    let seconds = number("retry-after-ms")
        .map(|milliseconds| milliseconds / 1000.0)
        .or(number("retry-after"))
        .or_else(until_date)?;
    Duration::try_from_secs_f64(seconds).ok()
}
