//! Where a model is served, and what to ask for.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use groundfloor_core::Api;
use reqwest::Url;

const CHAT_ROUTE: &str = "/chat/completions";

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub api: Api,
    /// Servers of the same model. A conversation keeps to one of them.
    pub addresses: Vec<Address>,
    pub model: String,
    /// The environment variable that holds the key. No key is sent unless one is named.
    pub key_variable: Option<String>,
    /// How long a server may stay silent.
    pub timeout: Duration,
    /// How many more times all the servers are tried, after a failure that may pass.
    pub retries: usize,
    /// The field in which an OpenAI-compatible server takes the token cap.
    pub cap_field: String,
    /// The server is being scored, so the turn goes as it is, once and unstreamed.
    pub is_measured: bool,
}

impl Endpoint {
    pub fn new(api: Api, addresses: Vec<Address>, model: String) -> Self {
        let is_openai = addresses.iter().any(|address| address.0.host_str() == Some("api.openai.com"));
        let cap_field = if is_openai { "max_completion_tokens" } else { "max_tokens" }.into();
        Self {
            api,
            addresses,
            model,
            key_variable: None,
            timeout: Duration::from_secs(600),
            retries: 2,
            cap_field,
            is_measured: false,
        }
    }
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

/// An API's base, as its vendor's SDK takes it. It is shown without its query, which may hold a secret.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address(Url);

impl FromStr for Address {
    type Err = SetupError;

    fn from_str(base: &str) -> Result<Self, SetupError> {
        let parsed = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let without_secrets = base.rsplit('@').next().and_then(|rest| rest.split('?').next()).unwrap_or_default();
        let url = parsed.ok_or_else(|| SetupError::Url(without_secrets.into()))?;
        if !url.username().is_empty() || url.password().is_some() {
            Err(SetupError::Credentials)
        } else {
            Ok(Self(url))
        }
    }
}

impl Address {
    pub fn is_loopback(&self) -> bool {
        self.0.host_str().is_some_and(is_loopback)
    }

    /// Whether anything listens there. Nothing is sent.
    pub fn probe(&self, patience: Duration) -> std::io::Result<()> {
        let mut tries = self
            .0
            .socket_addrs(|| None)?
            .into_iter()
            .map(|to| std::net::TcpStream::connect_timeout(&to, patience).map(drop));
        let first = tries.next().unwrap_or(Err(std::io::ErrorKind::NotFound.into()));
        first.or_else(|error| tries.find(Result::is_ok).unwrap_or(Err(error)))
    }

    pub(crate) fn route(&self, api: Api) -> Url {
        let mut url = self.0.clone();
        url.set_path(&match (api, self.0.path().trim_end_matches('/')) {
            (Api::OpenAi, "") => format!("/v1{CHAT_ROUTE}"),
            (Api::OpenAi, path) => format!("{}{CHAT_ROUTE}", path.trim_end_matches(CHAT_ROUTE)),
            (Api::Anthropic, path) => {
                format!("{}/v1/messages", path.trim_end_matches("/messages").trim_end_matches("/v1"))
            }
        });
        url
    }
}

/// Whether a host, as a URL writes it, is this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{}{}",
            self.0.origin().ascii_serialization(),
            self.0.path().trim_end_matches('/').trim_end_matches(CHAT_ROUTE)
        )
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(base: &str, api: Api) -> String {
        base.parse::<Address>().unwrap().route(api).into()
    }

    #[test]
    fn every_spelling_of_a_base_reaches_the_same_route() {
        for base in ["http://h:1", "http://h:1/", "http://h:1/v1", "http://h:1/v1/"] {
            assert_eq!(route(base, Api::OpenAi), "http://h:1/v1/chat/completions");
            assert_eq!(route(base, Api::Anthropic), "http://h:1/v1/messages");
        }
        assert_eq!(route("https://h/ai/chat/completions?v=2", Api::OpenAi), "https://h/ai/chat/completions?v=2");
    }

    #[test]
    fn other_schemes_and_passwords_are_refused() {
        assert!(matches!("localhost:8080/v1".parse::<Address>(), Err(SetupError::Url(_))));
        for base in ["http://me:secret@h/v1", "me:secret@h/v1", "http://me:secret@h:99999", "h/v1?key=secret"] {
            assert!(!base.parse::<Address>().unwrap_err().to_string().contains("secret"), "{base}");
        }
    }

    #[test]
    fn only_this_machine_is_loopback() {
        let loopback = |base: &str| base.parse::<Address>().unwrap().is_loopback();
        assert!(loopback("http://localhost:1") && loopback("http://127.0.0.2") && loopback("http://[::1]:1"));
        assert!(!loopback("http://localhost.example") && !loopback("http://192.0.2.1"));
    }
}
