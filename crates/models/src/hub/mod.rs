//! A client for the Hugging Face hub and its mirrors.

mod checksum;
mod download;
mod repo;

use std::error::Error as _;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt, fs, iter};

use reqwest::blocking::{Client, Response};
use reqwest::header::RANGE;
use reqwest::{StatusCode, Url};

use crate::Progress;
use crate::error::{Error, Result};
pub(crate) use repo::Repo;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
/// How long the hub may stay silent. Mirrors can take minutes to start on a file that they do not hold yet.
const PATIENCE: Duration = Duration::from_secs(300);
const CONNECT_PATIENCE: Duration = Duration::from_secs(20);

/// Where models are downloaded from.
#[derive(Clone)]
pub struct Hub {
    endpoint: String,
    token: Option<String>,
}

impl Hub {
    pub fn new(endpoint: &str, token: Option<&str>) -> Self {
        let token = token.map(str::trim).filter(|token| !token.is_empty());
        Self { endpoint: endpoint.trim_end_matches('/').into(), token: token.map(Into::into) }
    }

    /// The hub at `HF_ENDPOINT`, with `HF_TOKEN` or else the token that `hf auth login` saved.
    pub fn from_env() -> Self {
        let token = variable("HF_TOKEN").or_else(|| {
            let hub_home = variable("HF_HOME").map(PathBuf::from);
            let hub_home = hub_home.or_else(|| Some(dirs::home_dir()?.join(".cache/huggingface")))?;
            fs::read_to_string(hub_home.join("token")).ok()
        });
        Self::new(variable("HF_ENDPOINT").as_deref().unwrap_or(DEFAULT_ENDPOINT), token.as_deref())
    }

    /// Downloads and verifies one file of a repository, and returns its path below `folder`.
    pub fn download(
        &self,
        repo: &str,
        file: &str,
        folder: &Path,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<PathBuf> {
        self.repo(repo)?.download(file, folder, progress)
    }

    pub(crate) fn repo(&self, name: &str) -> Result<Repo> {
        Repo::list(Connection::open(self.clone())?, name)
    }
}

impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

struct Connection {
    hub: Hub,
    client: Client,
}

impl Connection {
    fn open(hub: Hub) -> Result<Self> {
        let url = Url::parse(&hub.endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| Error::Hub("HF_ENDPOINT is not an http or https URL".into()))?;
        if hub.token.as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::Hub("HF_TOKEN holds characters that no token has".into()));
        }
        let mut builder = Client::builder()
            .user_agent(concat!("groundfloor/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_PATIENCE)
            .timeout(PATIENCE);
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            builder = builder.no_proxy();
        }
        Ok(Self { hub, client: builder.build().map_err(|error| Error::Hub(describe(error)))? })
    }

    /// Asks for `path` on the hub, from byte `offset` on. Errors call it `what`.
    ///
    /// The client drops the token when a redirect leaves the hub's host, as large files' redirects do.
    fn get(&self, path: &str, offset: u64, what: &str) -> Result<Response> {
        let mut request = self.client.get(format!("{}{path}", self.hub.endpoint));
        if let Some(token) = &self.hub.token {
            request = request.bearer_auth(token);
        }
        if offset > 0 {
            request = request.header(RANGE, format!("bytes={offset}-"));
        }
        let response = request.send().map_err(|error| transfer_failed(what, describe(error)))?;
        let status = response.status();
        let hint = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if self.hub.token.is_some() => {
                "check the name, and that your token may read it"
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "check the name, or set HF_TOKEN if it is gated",
            StatusCode::NOT_FOUND | StatusCode::GONE | StatusCode::UNAVAILABLE_FOR_LEGAL_REASONS => "check the name",
            StatusCode::RANGE_NOT_SATISFIABLE if offset > 0 => return self.get(path, 0, what),
            StatusCode::OK | StatusCode::PARTIAL_CONTENT => return Ok(response),
            _ => return Err(transfer_failed(what, format!("the hub answered {status}"))),
        };
        Err(Error::Unavailable { what: what.into(), reason: format!("the hub answered {status}; {hint}") })
    }
}

fn transfer_failed(what: &str, reason: impl ToString) -> Error {
    Error::Transfer { what: what.into(), reason: reason.to_string() }
}

/// The error and its causes, less the URL, which is signed after a redirect.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}
