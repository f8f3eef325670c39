//! A model behind another server's Chat Completions API, as a [`Responder`].

use std::io::Read;
use std::net::IpAddr;
use std::time::Duration;

use groundfloor_core::{Cancel, Error, Reply, Responder, Turn};
use groundfloor_wire::chat::{parse_error, parse_reply, request_body};
use reqwest::Url;
use reqwest::blocking::Client;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: u64 = 16 << 20;
const ROUTE: &str = "/chat/completions";

/// Where a server is, and what to ask it for.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The API's base, such as `http://127.0.0.1:11434/v1`. A bare host gets `/v1`.
    pub url: String,
    pub model: String,
    /// The environment variable that holds the key. No key is sent unless one is named.
    pub key_variable: Option<String>,
    /// How long one reply may take.
    pub timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("{0:?} is not an http or https address, such as http://127.0.0.1:11434/v1")]
    Url(String),
    #[error("the address holds a user name or password; give the key through an environment variable")]
    Credentials,
    #[error("the environment variable {0} holds no usable key")]
    Key(String),
    #[error("cannot set up an HTTP client")]
    Client(#[from] reqwest::Error),
}

/// A blocking client. Do not build or call it on an async runtime's thread.
pub struct Remote {
    client: Client,
    url: Url,
    model: String,
    key: Option<String>,
    timeout: Duration,
}

impl Remote {
    pub fn new(endpoint: &Endpoint) -> Result<Self, SetupError> {
        let url = completions_url(&endpoint.url)?;
        let mut headers = HeaderMap::new();
        let mut key = None;
        if let Some(variable) = &endpoint.key_variable {
            let unusable = || SetupError::Key(variable.clone());
            let found = std::env::var(variable).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
            let found = key.insert(found.ok_or_else(unusable)?);
            let mut value = HeaderValue::from_str(&format!("Bearer {found}")).map_err(|_| unusable())?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let mut client = Client::builder()
            .default_headers(headers)
            // A redirect would carry the conversation to a host that the user never named.
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(endpoint.timeout);
        if is_loopback(&url) {
            client = client.no_proxy();
            if url.scheme() == "http" {
                // Loading roots fails on a machine that has none, and this client never needs them.
                client = client.tls_certs_only([]);
            }
        }
        Ok(Self { client: client.build()?, url, model: endpoint.model.clone(), key, timeout: endpoint.timeout })
    }

    /// Where requests go, without the query, which may hold a secret.
    pub fn address(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path().trim_end_matches(ROUTE))
    }

    fn post(&self, turn: &Turn) -> Result<Reply, Error> {
        let mut body = request_body(turn, &self.model);
        // Most clients leave this to the server, and some servers refuse the field.
        if let Some(fields) = body.as_object_mut().filter(|_| turn.parallel_calls) {
            fields.shift_remove("parallel_tool_calls");
        }
        let request = self.client.post(self.url.clone()).timeout(self.timeout).json(&body);
        let response = request.send().map_err(|error| self.unanswered(&error))?;
        let status = response.status();
        if status.is_redirection() {
            return Err(Error::Backend(format!("{} redirects ({status}); give the final address", self.address())));
        }
        let mut bytes = Vec::new();
        let read = response.take(MAX_REPLY_BYTES).read_to_end(&mut bytes);
        read.map_err(|error| Error::Backend(format!("the reply from {} broke off: {error}", self.address())))?;
        if status.is_success() {
            return parse_reply(&bytes);
        }
        // Some servers quote a key that they refuse, and errors end up in reports.
        let text = String::from_utf8_lossy(&bytes);
        let text = self.key.as_ref().map_or_else(|| text.to_string(), |key| text.replace(key, "[key]"));
        Err(parse_error(status.as_u16(), text.as_bytes()))
    }

    fn unanswered(&self, error: &reqwest::Error) -> Error {
        let address = self.address();
        if error.is_timeout() && !error.is_connect() {
            return Error::Backend(format!("{address} gave no reply in {} s", self.timeout.as_secs_f64()));
        }
        let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
        let cause = causes.last().map_or("the request failed".into(), ToString::to_string);
        Error::Backend(format!("cannot reach {address}: {cause}"))
    }
}

impl Responder for Remote {
    /// The reply is not streamed, so its text arrives in one piece and a cancellation waits for it.
    fn respond(&self, turn: &Turn, cancel: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
        cancel.check()?;
        let reply = self.post(turn)?;
        cancel.check()?;
        if !reply.text.is_empty() {
            on_text(&reply.text);
        }
        Ok(reply)
    }
}

fn completions_url(base: &str) -> Result<Url, SetupError> {
    let parsed = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = parsed.ok_or_else(|| SetupError::Url(base.into()))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(SetupError::Credentials);
    }
    let path = match url.path().trim_end_matches('/') {
        "" => format!("/v1{ROUTE}"),
        path => format!("{}{ROUTE}", path.trim_end_matches(ROUTE)),
    };
    url.set_path(&path);
    Ok(url)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_base_reaches_the_same_route() {
        for base in ["http://h:1", "http://h:1/", "http://h:1/v1", "http://h:1/v1/", "http://h:1/v1/chat/completions"] {
            assert_eq!(completions_url(base).unwrap().as_str(), "http://h:1/v1/chat/completions");
        }
        assert_eq!(completions_url("https://h/ai?v=2").unwrap().as_str(), "https://h/ai/chat/completions?v=2");
    }

    #[test]
    fn other_schemes_and_passwords_are_refused() {
        assert!(matches!(completions_url("localhost:8080/v1"), Err(SetupError::Url(_))));
        assert!(matches!(completions_url("http://me:secret@h/v1"), Err(SetupError::Credentials)));
    }

    #[test]
    fn only_this_machine_is_loopback() {
        let loopback = |base| is_loopback(&completions_url(base).unwrap());
        assert!(loopback("http://localhost:1") && loopback("http://127.0.0.2") && loopback("http://[::1]:1"));
        assert!(!loopback("http://localhost.example") && !loopback("http://192.0.2.1"));
    }
}
