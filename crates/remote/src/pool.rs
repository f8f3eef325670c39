//! The servers of one tier: which a conversation goes to, and which are resting after failures.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use groundfloor_core::{Api, Message, Turn};
use groundfloor_wire::messages::VERSION;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Url};

use crate::{Address, Endpoint, SetupError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// After this many failures in a row a server rests, for twice as long after each further one.
const FAILURES_TO_REST: u32 = 3;
const FIRST_REST: Duration = Duration::from_secs(2);
const LONGEST_REST: Duration = Duration::from_secs(60);

pub struct Pool(Vec<Server>);

pub struct Server {
    pub address: Address,
    pub url: Url,
    pub client: Client,
    pub key: Option<String>,
    pub timeout: Duration,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    failures: u32,
    resting_until: Option<Instant>,
}

impl Pool {
    pub fn new(endpoint: &Endpoint) -> Result<Self, SetupError> {
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if endpoint.api == Api::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static(VERSION));
        }
        let mut key = None;
        if let Some(variable) = &endpoint.key_variable {
            let unusable = || SetupError::Key(variable.clone());
            let found = std::env::var(variable).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
            let found = key.insert(found.ok_or_else(unusable)?);
            let mut value = HeaderValue::from_str(&format!("Bearer {found}")).map_err(|_| unusable())?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let server = |address: &Address| {
            let url = address.route(endpoint.api);
            let mut client = Client::builder()
                .default_headers(headers.clone())
                // A redirect would carry the conversation, and perhaps the key, to a host that the user never named.
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .read_timeout(endpoint.timeout);
            // A proxy would read plain HTTP. Loading roots fails on a machine that has none, and it needs none.
            if url.scheme() == "http" {
                client = client.no_proxy().tls_certs_only([]);
            } else if address.is_loopback() {
                client = client.no_proxy();
            }
            Ok(Server {
                address: address.clone(),
                url,
                client: client.build()?,
                key: key.clone(),
                timeout: endpoint.timeout,
                health: Mutex::default(),
            })
        };
        endpoint.addresses.iter().map(server).collect::<Result<_, _>>().map(Self)
    }

    /// The servers that are not resting. The order depends only on how the conversation began, so that each of its
    /// turns finds the last one's cache, and a server's failure moves no conversations but its own.
    pub fn order(&self, turn: &Turn) -> Vec<&Server> {
        let first_request = turn.messages.iter().position(|message| matches!(message, Message::User(_)));
        let weight = |server: &&Server| {
            let mut hasher = DefaultHasher::new();
            server.address.hash(&mut hasher);
            turn.messages
                .iter()
                .take(first_request.map_or(0, |at| at + 1))
                .for_each(|message| message.text().hash(&mut hasher));
            hasher.finish()
        };
        let mut ready: Vec<&Server> = self.0.iter().filter(|server| server.health().rest().is_zero()).collect();
        ready.sort_by_cached_key(weight);
        ready
    }

    /// How long it is until a server may be tried.
    pub fn rest(&self) -> Duration {
        self.0.iter().map(|server| server.health().rest()).min().unwrap_or_default()
    }
}

impl Health {
    fn rest(&self) -> Duration {
        self.resting_until.map(|until| until.saturating_duration_since(Instant::now())).unwrap_or_default()
    }
}

impl Server {
    pub fn succeeded<T>(&self, reply: T) -> T {
        *self.health() = Health::default();
        reply
    }

    /// `wait` is how long the server asked to be left alone.
    pub fn failed(&self, wait: Option<Duration>) {
        let mut health = self.health();
        // The turns that were in flight when it went down tell of one failure.
        health.failures += u32::from(health.rest().is_zero());
        let rest = health.failures.checked_sub(FAILURES_TO_REST).map(|more| FIRST_REST * (1 << more.min(8)));
        health.resting_until = wait.max(rest).map(|rest| Instant::now() + rest.min(LONGEST_REST));
    }

    fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
