//! One `[[tier]]` table.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use groundfloor_core::{Api, Strategy};
use groundfloor_ladder::Prices;
use groundfloor_remote::{Address, Endpoint, SetupError};
use serde::{Deserialize, Deserializer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TierApi {
    #[default]
    Embedded,
    Apple,
    OpenAi,
    Anthropic,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TierConfig {
    pub name: String,
    pub api: TierApi,
    pub model: Option<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub url: Vec<String>,
    pub key_env: Option<String>,
    /// The user's word that this loopback server sends nothing on. A port may as well be a tunnel or a proxy.
    #[serde(default)]
    pub local: bool,
    pub threshold: Option<f32>,
    pub strategy: Option<Strategy>,
    pub window: Option<NonZeroUsize>,
    pub calibration: Option<PathBuf>,
    pub input_price: Option<f64>,
    pub cached_input_price: Option<f64>,
    pub output_price: Option<f64>,
    pub daily_cap: Option<f64>,
    pub max_tokens: Option<NonZeroUsize>,
    pub timeout: Option<NonZeroU64>,
    pub retries: Option<usize>,
    pub max_tokens_field: Option<String>,
}

impl TierConfig {
    pub fn is_remote(&self) -> bool {
        matches!(self.api, TierApi::OpenAi | TierApi::Anthropic)
    }

    pub fn is_local(&self) -> bool {
        !self.is_remote() || self.local
    }

    pub fn prices(&self) -> Option<Prices> {
        let (input, output) = self.input_price.zip(self.output_price)?;
        Some(Prices { input, cached_input: self.cached_input_price.unwrap_or(input), output })
    }

    /// Where a remote tier is.
    pub fn endpoint(&self) -> Result<Endpoint, SetupError> {
        let api = if self.api == TierApi::Anthropic { Api::Anthropic } else { Api::OpenAi };
        let addresses = self.url.iter().map(|url| url.parse()).collect::<Result<_, _>>()?;
        let defaults = Endpoint::new(api, addresses, self.model.clone().unwrap_or_default());
        Ok(Endpoint {
            key_variable: self.key_env.clone(),
            timeout: self.timeout.map_or(defaults.timeout, |seconds| Duration::from_secs(seconds.get())),
            retries: self.retries.unwrap_or(defaults.retries),
            cap_field: self.max_tokens_field.clone().unwrap_or(defaults.cap_field.clone()),
            ..defaults
        })
    }

    /// The first fault, and the key that it is at.
    pub(super) fn check(&self) -> Result<(), (&'static str, String)> {
        let addresses = self.endpoint().map_err(|error| ("url", error.to_string()))?.addresses;
        let is_word = |text: &str, signs: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
        };
        let (is_remote, is_plain) = (self.is_remote(), self.is_remote() && self.strategy.is_none());
        let amounts = [
            ("input_price", self.input_price),
            ("cached_input_price", self.cached_input_price),
            ("output_price", self.output_price),
            ("daily_cap", self.daily_cap),
        ];
        let of_remotes = [
            ("url", !self.url.is_empty()),
            ("key_env", self.key_env.is_some()),
            ("timeout", self.timeout.is_some()),
            ("retries", self.retries.is_some()),
            ("max_tokens_field", self.max_tokens_field.is_some()),
        ];
        let rules = [
            (
                "name",
                !is_word(&self.name, "-_.") || self.name == "auto",
                "is letters, digits, `-`, `_` and `.`, and not \"auto\"",
            ),
            (
                "url",
                is_remote && self.url.is_empty(),
                "is needed: nothing is sent anywhere that this file does not name",
            ),
            ("model", is_remote && self.model.is_none(), "is needed, to name the model that the server is asked for"),
            (
                "key_env",
                self.key_env.as_ref().is_some_and(|name| !is_word(name, "_")),
                "is the name of an environment variable, not the key",
            ),
            ("local", self.local && !addresses.iter().all(Address::is_loopback), "is only for loopback addresses"),
            ("threshold", self.threshold.is_some_and(|share| !(0.0..=1.0).contains(&share)), "is a number from 0 to 1"),
            (
                "strategy",
                is_remote && !is_plain && (self.api, self.strategy) != (TierApi::OpenAi, Some(Strategy::Grounded)),
                "of a remote tier can only be \"grounded\", with the openai API",
            ),
            ("calibration", is_plain && self.calibration.is_some(), "of a remote tier needs strategy = \"grounded\""),
        ];
        let misplaced = of_remotes.map(|(key, is_set)| (key, is_set && !is_remote, "is only for remote tiers"));
        let negative = amounts.map(|(key, amount)| {
            (key, amount.is_some_and(|amount| !amount.is_finite() || amount < 0.0), "is a number of 0 or more")
        });
        let unpriced = amounts.map(|(key, amount)| {
            (key, amount.is_some() && self.prices().is_none(), "needs both prices, input_price and output_price")
        });
        let broken =
            rules.into_iter().chain(misplaced).chain(negative).chain(unpriced).find(|(_, is_broken, _)| *is_broken);
        broken.map_or(Ok(()), |(key, _, rule)| Err((key, format!("`{key}` {rule}"))))
    }
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "`url` is an address, or a list of them")]
    enum Urls {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Urls::deserialize(deserializer)? {
        Urls::One(url) => vec![url],
        Urls::Many(urls) => urls,
    })
}
