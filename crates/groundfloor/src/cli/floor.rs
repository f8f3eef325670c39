//! The flags of every command that runs a model.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use groundfloor::{Opened, Options, Strategy};

use super::config::Config;
use super::progress::model_progress;

#[derive(clap::Args)]
pub struct FloorArgs {
    /// A preset, a hub repository, a GGUF file or a folder of safetensors [default: the default preset]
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
    /// A TOML file of settings; flags beat it
    #[arg(long, value_name = "FILE", env = "GROUNDFLOOR_CONFIG")]
    pub config: Option<PathBuf>,
}

impl FloorArgs {
    /// Fetches and loads the model, showing progress.
    pub fn open(&self) -> anyhow::Result<Opened> {
        open(self.options(&self.read_config()?))
    }

    pub fn read_config(&self) -> anyhow::Result<Config> {
        self.config.as_deref().map_or_else(|| Ok(Config::default()), Config::read)
    }

    pub fn options(&self, config: &Config) -> Options {
        let Options { model, mut engine, mut floor, .. } = Options::default();
        engine.window = self.window.or(config.window).map(NonZeroUsize::get);
        engine.threads = self.threads.or(config.threads).map(NonZeroUsize::get);
        engine.cache_bytes = config.cache_mib.map_or(engine.cache_bytes, |mib| mib.saturating_mul(1 << 20));
        floor.strategy = self.strategy.or(config.strategy).unwrap_or(floor.strategy);
        floor.queue = config.queue.unwrap_or(floor.queue);
        let calibration = self.calibration.clone().or(config.calibration.clone());
        Options { model: self.model.clone().or(config.model.clone()).unwrap_or(model), calibration, engine, floor }
    }
}

pub fn open(options: Options) -> anyhow::Result<Opened> {
    Ok(options.open(&mut model_progress())?)
}

fn strategy_parser() -> impl TypedValueParser<Value = Strategy> {
    PossibleValuesParser::new(Strategy::ALL.map(Strategy::name))
        .try_map(|name| Strategy::ALL.into_iter().find(|strategy| strategy.name() == name).ok_or("unknown strategy"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_beat_the_file_and_the_file_beats_the_defaults() {
        let config = "model = 'a'\nwindow = 512\nthreads = 3\ncache_mib = 2\nqueue = 5\nstrategy = 'full'";
        let (model, window) = (Some("b".into()), NonZeroUsize::new(1024));
        let flags = FloorArgs { model, window, threads: None, strategy: None, calibration: None, config: None };
        let Options { model, engine, floor, .. } = flags.options(&toml::from_str(config).unwrap());
        assert_eq!((model.as_str(), engine.window), ("b", Some(1024)));
        assert_eq!((engine.threads, engine.cache_bytes), (Some(3), 2 << 20));
        assert_eq!((floor.strategy, floor.queue), (Strategy::Full, 5));
    }
}
