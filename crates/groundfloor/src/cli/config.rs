//! The configuration file. Every key is optional, and a flag beats its key.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use groundfloor::Strategy;
use groundfloor::server::Origin;
use serde::{Deserialize, Deserializer};

use super::files;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub model: Option<String>,
    pub calibration: Option<PathBuf>,
    pub window: Option<NonZeroUsize>,
    pub threads: Option<NonZeroUsize>,
    pub cache_mib: Option<usize>,
    pub queue: Option<usize>,
    pub strategy: Option<Strategy>,
    #[serde(deserialize_with = "deserialize_host")]
    pub host: Option<IpAddr>,
    pub port: Option<u16>,
    /// The name of the variable that holds the API key, so that this file holds no secret.
    pub key_env: Option<String>,
    pub allowed_origins: Vec<Origin>,
}

impl Config {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut config: Self = files::read(path, |text| Ok(toml::from_str(text)?))?;
        // A model file is looked for beside the configuration first, wherever the command was run.
        if let Some((folder, model)) = path.parent().zip(config.model.as_mut())
            && folder.join(&model).exists()
        {
            *model = folder.join(&model).display().to_string();
        }
        config.calibration = config.calibration.map(|file| path.with_file_name("").join(file));
        Ok(config)
    }
}

/// Other names are not looked up: whether an address is loopback decides whether a key is needed.
pub fn parse_host(text: &str) -> Result<IpAddr, &'static str> {
    if text == "localhost" {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    text.trim_matches(['[', ']']).parse().map_err(|_| "expected an IP address or localhost")
}

fn deserialize_host<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<IpAddr>, D::Error> {
    parse_host(&String::deserialize(deserializer)?).map(Some).map_err(serde::de::Error::custom)
}
