use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use axum::http::{HeaderValue, Uri};

/// Where the server listens, and whom it lets in. The defaults admit only programs on this machine.
// Not `Debug`, which could put the key in a log.
#[derive(Clone)]
pub struct Settings {
    pub address: SocketAddr,
    /// Demanded on every route but `/health`. Any address other than loopback needs one.
    pub key: Option<String>,
    /// The web pages that may call the server.
    pub allowed_origins: Vec<Origin>,
    pub max_body_bytes: usize,
    /// The memory for the Responses that later requests may refer to.
    pub max_stored_bytes: usize,
    /// A folder to write every turn in. Without one, no conversation touches the disk.
    pub record: Option<PathBuf>,
    /// The time that a client has to send its headers, then again its body, and to take each part of its reply.
    pub read_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            address: (Ipv4Addr::LOCALHOST, 8765).into(),
            key: None,
            allowed_origins: Vec::new(),
            // Anthropic's own cap, so that images can reach a tier that reads them.
            max_body_bytes: 32 << 20,
            max_stored_bytes: 64 << 20,
            record: None,
            read_timeout: Duration::from_secs(30),
        }
    }
}

impl Settings {
    pub(super) fn is_local(&self) -> bool {
        self.address.ip().to_canonical().is_loopback()
    }

    /// An empty key would let anyone in, so it counts as none.
    pub(super) fn key(&self) -> Option<&str> {
        self.key.as_deref().filter(|key| !key.is_empty())
    }
}

/// A web origin as browsers send it, such as `http://localhost:3000`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Origin(pub(super) HeaderValue);

#[derive(Debug, thiserror::Error)]
#[error("an origin is a scheme and a host, such as http://localhost:3000, with no path or wildcard")]
pub struct BadOrigin;

impl FromStr for Origin {
    type Err = BadOrigin;

    fn from_str(text: &str) -> Result<Self, BadOrigin> {
        let text = text.trim_end_matches('/').to_ascii_lowercase();
        let uri = Uri::from_str(&text).map_err(|_| BadOrigin)?;
        let bare = uri.scheme().zip(uri.authority()).map(|(scheme, host)| format!("{scheme}://{host}"));
        if bare.as_ref() != Some(&text) || text.contains('*') {
            return Err(BadOrigin);
        }
        text.parse().map(Self).map_err(|_| BadOrigin)
    }
}

impl TryFrom<String> for Origin {
    type Error = BadOrigin;

    fn try_from(text: String) -> Result<Self, BadOrigin> {
        text.parse()
    }
}
