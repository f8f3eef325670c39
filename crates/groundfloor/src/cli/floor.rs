//! The flags of every command that runs a model.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::ensure;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use groundfloor::{Config, Ladder, Profile, Sharing, Strategy, TierApi, TierConfig};

use super::progress::model_progress;

#[derive(clap::Args, Default)]
pub struct FloorArgs {
    /// A preset, a hub repository, a GGUF file, a folder of safetensors, or `apple` (untested on hardware) [default: the default preset]
    #[arg(long, short)]
    pub model: Option<String>,
    /// The tokens that the model holds at once [default: 8192, or the model's own limit if smaller]
    #[arg(long, value_name = "TOKENS")]
    pub window: Option<NonZeroUsize>,
    /// The CPU threads to use [default: every core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// How a turn with tools is put to the model [default: grounded]
    #[arg(long, value_parser = strategy_parser())]
    pub strategy: Option<Strategy>,
    /// A file from `groundfloor calibrate` [default: the shipped one, for the default model]
    #[arg(long, value_name = "FILE")]
    pub calibration: Option<PathBuf>,
    /// Confine the embedded engine to what Apple's model can do
    #[arg(long)]
    pub profile: Option<Profile>,
    /// Keep every turn on this machine, whatever tiers are configured
    #[arg(long)]
    pub offline: bool,
    /// A TOML file of settings and tiers; flags beat it
    #[arg(long, value_name = "FILE", env = "GROUNDFLOOR_CONFIG")]
    pub config: Option<PathBuf>,
}

impl FloorArgs {
    /// The ladder for a command that may as well use a running server's model.
    pub fn open(&self) -> anyhow::Result<Ladder> {
        Ok(self.config()?.open_stack(Sharing::Borrow, &mut model_progress())?.ladder)
    }

    pub fn config(&self) -> anyhow::Result<Config> {
        self.apply(self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default())
    }

    /// The flags about a model are about the lowest one that runs on this machine, or else about a grounded remote one.
    fn apply(&self, mut config: Config) -> anyhow::Result<Config> {
        config.tiers = config.ladder();
        let is_grounded =
            |tier: &TierConfig| tier.strategy.is_some() && self.model.is_none() && self.strategy.is_none();
        let own = config.tiers.iter().position(|tier| !tier.is_remote()).or(config.tiers.iter().position(is_grounded));
        let has_flags =
            self.model.is_some() || self.window.is_some() || self.strategy.is_some() || self.calibration.is_some();
        ensure!(
            own.is_some() || !has_flags,
            "--model, --window, --strategy and --calibration need a tier that runs on this machine, and the configuration has none"
        );
        if let Some(tier) = own.map(|own| &mut config.tiers[own]) {
            if self.model.is_some() {
                tier.calibration =
                    tier.calibration.take().or(config.calibration.clone().filter(|_| tier.model.is_none()));
                (tier.api, tier.model) = (TierApi::Embedded, self.model.clone());
            }
            tier.window = self.window.or(tier.window);
            tier.strategy = self.strategy.or(tier.strategy);
            tier.calibration = self.calibration.clone().or(tier.calibration.take());
        }
        Ok(Config {
            threads: self.threads.or(config.threads),
            profile: self.profile.or(config.profile),
            offline: self.offline || config.offline,
            ..config
        })
    }
}

fn strategy_parser() -> impl TypedValueParser<Value = Strategy> {
    PossibleValuesParser::new(Strategy::ALL.map(Strategy::name))
        .try_map(|name| Strategy::ALL.into_iter().find(|strategy| strategy.name() == name).ok_or("unknown strategy"))
}

#[cfg(test)]
mod tests {
    use groundfloor::Options;

    use super::*;

    #[test]
    fn flags_beat_the_file_and_the_file_beats_the_defaults() {
        let file =
            "model = 'a'\nwindow = 512\nthreads = 3\ncache_mib = 2\nqueue = 5\nstrategy = 'full'\ncalibration = 'c'";
        let flags = FloorArgs { model: Some("b".into()), window: NonZeroUsize::new(1024), ..FloorArgs::default() };
        let config = flags.apply(Config::parse(file).unwrap()).unwrap();
        let Options { model, engine, floor, calibration, .. } = config.options(&config.tiers[0]);
        assert_eq!((model.as_str(), engine.window, calibration), ("b", Some(1024), Some("c".into())));
        assert_eq!((engine.threads, engine.cache_bytes), (Some(3), 2 << 20));
        assert_eq!((floor.strategy, floor.queue), (Strategy::Full, 5));
    }

    #[test]
    fn a_model_flag_never_falls_through_to_a_remote_tier() {
        let file = "[[tier]]\nname = 'a'\napi = 'openai'\nmodel = 'm'\nurl = 'http://h'\nstrategy = 'grounded'";
        let apply = |flags: FloorArgs| flags.apply(Config::parse(file).unwrap());
        assert!(apply(FloorArgs { model: Some("./mine.gguf".into()), ..FloorArgs::default() }).is_err());
        let taught = apply(FloorArgs { calibration: Some("c".into()), ..FloorArgs::default() }).unwrap();
        assert_eq!(taught.tiers[0].calibration, Some("c".into()));
    }
}
