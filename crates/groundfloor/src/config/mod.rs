//! The configuration file. Every key is optional.

mod tier;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use groundfloor_core::Strategy;
use groundfloor_ladder::ToolRules;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use crate::files::{self, FileError};
use crate::server::Origin;
use crate::{APPLE, Options, Profile};
pub use tier::{TierApi, TierConfig};

/// What `--config` reads. `docs/cli.md` and `docs/ladder.md` describe each key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub model: Option<String>,
    pub calibration: Option<PathBuf>,
    pub window: Option<NonZeroUsize>,
    pub strategy: Option<Strategy>,
    pub profile: Option<Profile>,
    pub threads: Option<NonZeroUsize>,
    pub cache_mib: Option<usize>,
    pub disk_cache_mib: Option<u64>,
    pub parallel: Option<NonZeroUsize>,
    pub queue: Option<usize>,
    /// Seconds without a turn, after which a model's memory is freed.
    pub unload_after: Option<NonZeroU64>,
    /// Lowest first. With none, there is one embedded tier.
    #[serde(rename = "tier")]
    pub tiers: Vec<TierConfig>,
    /// Model names that mean the whole ladder, as `auto` does.
    pub aliases: Vec<String>,
    /// What tools do, and which need a confirmation.
    pub tools: ToolRules,
    pub offline: bool,
    /// The folder in which a server records its turns.
    pub record: Option<PathBuf>,
    #[serde(deserialize_with = "deserialize_host")]
    pub host: Option<IpAddr>,
    pub port: Option<u16>,
    /// The name of the variable that holds the API key, so that this file holds no secret.
    pub key_env: Option<String>,
    pub allowed_origins: Vec<Origin>,
}

impl Config {
    /// An error names its line. Paths in the file are taken from its own folder.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let mut config = files::read(path.as_ref(), Self::parse)?;
        let folder = path.as_ref().with_file_name("");
        let tiers = config
            .tiers
            .iter_mut()
            .map(|tier| (tier.model.as_mut().filter(|_| tier.api == TierApi::Embedded), &mut tier.calibration));
        for (model, calibration) in tiers.chain([(config.model.as_mut(), &mut config.calibration)]) {
            if let Some(model) = model.filter(|model| folder.join(model).exists()) {
                *model = folder.join(&model).display().to_string();
            }
            *calibration = calibration.take().map(|file| folder.join(file));
        }
        config.record = config.record.map(|record| folder.join(record));
        Ok(config)
    }

    /// Reads TOML text. An error names its line.
    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Places {
            #[serde(default)]
            tier: Vec<Spanned<BTreeMap<Spanned<String>, IgnoredAny>>>,
        }
        let line = |at: usize| text[..at].split('\n').count();
        // The library's own message would quote the line, which may hold a key that was pasted by mistake.
        let describe = |error: toml::de::Error| {
            format!("line {}: {}", line(error.span().map_or(0, |span| span.start)), error.message())
        };
        let config: Self = toml::from_str(text).map_err(describe)?;
        let Err((tier, key, fault)) = config.check() else { return Ok(config) };
        let table = &toml::from_str::<Places>(text).map_err(describe)?.tier[tier];
        let place = table.get_ref().keys().find(|found| found.get_ref() == key).map_or(table.span(), Spanned::span);
        Err(format!("line {}: {fault}", line(place.start)))
    }

    /// The first fault, with the position of its tier and its key.
    pub(crate) fn check(&self) -> Result<(), (usize, &'static str, String)> {
        self.tiers.iter().enumerate().try_for_each(|(at, tier)| {
            if self.tiers[..at].iter().any(|lower| lower.name == tier.name) {
                return Err((at, "name", format!("another tier is called {}", tier.name)));
            }
            tier.check().map_err(|(key, fault)| (at, key, fault))
        })
    }

    /// The tiers in order, or the one that stands in for none.
    pub fn ladder(&self) -> Vec<TierConfig> {
        let floor = || vec![TierConfig { name: Options::default().floor.tier, ..TierConfig::default() }];
        if self.tiers.is_empty() { floor() } else { self.tiers.clone() }
    }

    /// Whether the tier runs the grounded pipeline, which ranks tools with the retriever.
    pub fn is_grounded(&self, tier: &TierConfig) -> bool {
        (!tier.is_remote() || tier.strategy.is_some()) && self.options(tier).floor.strategy == Strategy::Grounded
    }

    /// How a tier's model is run. The top-level keys stand for those that an on-device tier leaves out.
    pub fn options(&self, tier: &TierConfig) -> Options {
        let Options { model, mut engine, mut floor, disk_cache_bytes, .. } = Options::default();
        let inherited = Some(self).filter(|_| tier.api == TierApi::Embedded);
        engine.window = tier.window.or(inherited.and_then(|top| top.window)).map(NonZeroUsize::get);
        engine.threads = self.threads.map(NonZeroUsize::get);
        engine.cache_bytes = self.cache_mib.map_or(engine.cache_bytes, |mib| mib.saturating_mul(1 << 20));
        let profile = inherited.and_then(|top| top.profile);
        engine.forgets = profile.is_some() && self.cache_mib.is_none();
        floor.tier.clone_from(&tier.name);
        floor.strategy = tier.strategy.or(self.strategy).unwrap_or(floor.strategy);
        floor.parallel = self.parallel.map_or(floor.parallel, NonZeroUsize::get);
        floor.queue = self.queue.unwrap_or(floor.queue);
        // A calibration belongs to one model's weights.
        let is_same_model = tier.model.as_ref().is_none_or(|own| own == self.model.as_ref().unwrap_or(&model));
        let shared_calibration = inherited.filter(|_| is_same_model).and_then(|top| top.calibration.clone());
        Options {
            model: if tier.api == TierApi::Apple {
                APPLE.into()
            } else {
                tier.model.clone().or(self.model.clone()).unwrap_or(model)
            },
            calibration: tier.calibration.clone().or(shared_calibration),
            disk_cache_bytes: self.disk_cache_mib.map_or(disk_cache_bytes, |mib| mib.saturating_mul(1 << 20)),
            profile,
            engine,
            floor,
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_in_a_tier_names_its_line_and_no_secret() {
        let big = "[[tier]]\nname = 'floor'\napi = 'embedded'\n\n[[tier]]\nname = 'big'\napi = 'openai'\n";
        let whole = format!("{big}model = 'm'\nurl = 'http://127.0.0.1:1'\n");
        assert_eq!(Config::parse(&whole).unwrap().tiers.len(), 2);
        for (text, line, word) in [
            (format!("{big}model = 'm'"), 5, "url"),
            (format!("{big}model = 'm'\nurl = 'nowhere'"), 9, "http"),
            (format!("{whole}key = 'sk-SECRET'"), 10, "key_env"),
            (format!("{whole}key_env = 'sk-SECRET'"), 10, "variable"),
            (format!("{whole}daily_cap = 5"), 10, "prices"),
            (format!("{whole}threshold = 80"), 10, "0 to 1"),
            (whole.replace("127.0.0.1", "big.example") + "local = true", 10, "loopback"),
            (whole.replace("'big'", "'floor'"), 6, "another tier"),
            (whole.replace("'openai'", "'gemini'"), 7, "anthropic"),
            (whole.replace("'openai'", "'embedded'"), 9, "remote"),
        ] {
            let error = Config::parse(&text).unwrap_err();
            assert!(
                error.starts_with(&format!("line {line}:")) && error.contains(word) && !error.contains("SECRET"),
                "{error}"
            );
        }
    }
}
