//! The `mcpServers` file that desktop assistants and editors share.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Deserializer};

use crate::variables::Variables;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    #[serde(rename = "mcpServers", alias = "servers")]
    pub(crate) servers: BTreeMap<String, Server>,
    #[serde(default, deserialize_with = "or_default")]
    exclude_tools: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    inputs: Vec<Input>,
    #[serde(skip)]
    pub(crate) variables: Variables,
}

/// A value that an editor would ask its user for.
#[derive(Debug, Deserialize)]
struct Input {
    id: String,
    default: Option<Scalar>,
}

/// Other programs keep keys of their own here, so unknown ones are passed over.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Server {
    pub command: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub args: Vec<Scalar>,
    /// A null takes the variable away.
    #[serde(deserialize_with = "or_default")]
    pub env: BTreeMap<String, Option<Scalar>>,
    pub env_file: Option<String>,
    pub cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub headers: BTreeMap<String, Scalar>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    disabled: Option<bool>,
    enabled: Option<bool>,
    /// Seconds, for starting and for each call.
    pub timeout: Option<u32>,
    #[serde(deserialize_with = "or_default")]
    auto_approve: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    always_allow: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    disabled_tools: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    exclude_tools: Vec<String>,
    #[serde(alias = "enabledTools")]
    include_tools: Option<Vec<String>>,
}

/// Text that a file may also write as a number or a boolean.
#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a string, a number or a boolean")]
pub(crate) enum Scalar {
    Text(String),
    Number(serde_json::Number),
    Boolean(bool),
}

impl Scalar {
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Number(number) => number.to_string(),
            Self::Boolean(boolean) => boolean.to_string(),
        }
    }
}

impl Settings {
    /// Reads the text of the file at `path`, which may have comments and trailing commas. An error names the line.
    pub fn parse(text: &str, path: &Path) -> Result<Self, String> {
        let mut text = format!("{text}\n");
        // Comments become spaces, so every line keeps its number.
        json_strip_comments::strip(&mut text).map_err(|_| "it has a stray `/`, or a comment that never ends")?;
        let mut json = serde_json::Deserializer::from_str(&text);
        let mut settings: Self = serde_path_to_error::deserialize(&mut json).map_err(|error| error.to_string())?;
        json.end().map_err(|error| error.to_string())?;

        for server in settings.servers.values_mut() {
            server.exclude_tools.extend_from_slice(&settings.exclude_tools);
        }
        let defaults =
            settings.inputs.iter().filter_map(|input| Some((input.id.clone(), input.default.as_ref()?.text())));
        settings.variables = Variables::new(path, defaults.collect()).map_err(|error| error.to_string())?;
        Ok(settings)
    }
}

impl Server {
    pub fn is_enabled(&self) -> bool {
        self.disabled != Some(true) && self.enabled != Some(false)
    }

    pub fn offers(&self, tool: &String) -> bool {
        let is_excluded = self.disabled_tools.contains(tool) || self.exclude_tools.contains(tool);
        !is_excluded && self.include_tools.as_ref().is_none_or(|included| included.contains(tool))
    }

    pub fn runs_unasked(&self, tool: &String) -> bool {
        self.auto_approve.contains(tool) || self.always_allow.contains(tool)
    }
}

/// Reads a null as if its key were left out.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
