//! The `mcpServers` file that desktop assistants and editors share.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Settings {
    #[serde(rename = "mcpServers", alias = "servers")]
    pub(crate) servers: BTreeMap<String, Server>,
}

/// Other programs keep keys of their own here, so unknown ones are passed over.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Server {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    #[serde(rename = "type")]
    pub kind: String,
    pub disabled: bool,
    /// Seconds, for starting and for each call.
    pub timeout: Option<u32>,
    #[serde(alias = "alwaysAllow")]
    pub auto_approve: Vec<String>,
}

impl Settings {
    /// An error names the line.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut json = serde_json::Deserializer::from_str(text);
        let settings = serde_path_to_error::deserialize(&mut json).map_err(|error| error.to_string())?;
        json.end().map(|()| settings).map_err(|error| error.to_string())
    }
}

/// Replaces each `${NAME}` with that variable: the one way for a server to get a secret of ours.
pub(crate) fn expand(text: &str) -> Result<String, String> {
    let Some((before, (name, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return Ok(text.into());
    };
    let (name, default) =
        name.split_once(":-").map_or((name, None), |(name, default)| (name, Some(default.to_owned())));
    let value = std::env::var(name.trim_start_matches("env:"))
        .ok()
        .or(default)
        .ok_or_else(|| format!("the variable {name} is not set"))?;
    Ok(format!("{before}{value}{}", expand(after)?))
}
