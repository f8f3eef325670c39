//! Where replies come from: the embedded model, a server, or a recording.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::ensure;
use groundfloor::{AUTO, Config, Floor, Ladder, Options, Parts, TierConfig};
use groundfloor_core::{Api, Responder};
use groundfloor_gate::{Case, Exchange, Journal, Meter, Recording, Runner, Settings};
use groundfloor_remote::{Address, Endpoint, Remote};

use crate::cli::floor::FloorArgs;
use crate::cli::progress::model_progress;
use crate::cli::terminal::say;

#[derive(clap::Args)]
pub struct SourceArgs {
    #[command(flatten)]
    floor: FloorArgs,
    /// Score this OpenAI-compatible server instead; --model is then the name to ask it for [default name: auto]
    #[arg(long, conflicts_with_all = ["window", "threads", "strategy", "calibration", "profile", "actions"])]
    url: Option<String>,
    /// The environment variable that holds the server's key
    #[arg(long, value_name = "VARIABLE", requires = "url")]
    key_env: Option<String>,
    /// The process of a local server, to measure its CPU time and memory
    #[arg(long, requires = "url")]
    pid: Option<u32>,
    /// How long to wait for one reply from the server
    #[arg(long, value_name = "SECONDS", default_value_t = 1800, requires = "url")]
    timeout: u32,
    /// Keep the model's work in this file, so that scoring other heads on the same cases is quick; scores the floor alone
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "replay"])]
    journal: Option<PathBuf>,
    /// Judge the replies recorded in a run file or a log, with no model
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "model", "window", "threads", "strategy", "calibration"])]
    replay: Option<PathBuf>,
}

pub enum Source {
    Embedded(Config),
    Journalled(Config, PathBuf),
    Server { remote: Remote, model: String, pid: Option<u32> },
    Recorded { recording: Recording, path: PathBuf },
}

impl SourceArgs {
    /// Loads no model yet.
    pub fn resolve(&self) -> anyhow::Result<Source> {
        if let Some(path) = &self.replay {
            return Ok(Source::Recorded { recording: Recording::read(path)?, path: path.clone() });
        }
        let Some(url) = self.url.clone() else {
            let mut config = self.floor.config()?;
            let Some(journal) = self.journal.clone() else { return Ok(Source::Embedded(config)) };
            config.tiers.truncate(1);
            return Ok(Source::Journalled(config, journal));
        };
        let address: Address = url.parse()?;
        let config = self.floor.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        let is_of_local_tier = |tier: &TierConfig| {
            tier.local && tier.endpoint().is_ok_and(|endpoint| endpoint.addresses.contains(&address))
        };
        ensure!(
            !(self.floor.offline || config.offline) || config.tiers.iter().any(is_of_local_tier),
            "while offline, --url may only be the address of a tier that the configuration marks `local`"
        );
        let model = self.floor.model.clone().unwrap_or_else(|| AUTO.into());
        let timeout = Duration::from_secs(self.timeout.into());
        let endpoint = Endpoint::new(Api::OpenAi, vec![address], model.clone());
        let remote =
            Remote::new(&Endpoint { key_variable: self.key_env.clone(), timeout, is_measured: true, ..endpoint })?;
        Ok(Source::Server { remote, model, pid: self.pid })
    }
}

impl Source {
    pub fn label(&self) -> String {
        match self {
            Self::Embedded(config) if config.tiers.len() > 1 => "ladder".into(),
            Self::Embedded(config) if config.tiers[0].is_remote() => config.tiers[0].name.clone(),
            Self::Embedded(config) | Self::Journalled(config, _) => {
                config.options(&config.tiers[0]).floor.strategy.name().into()
            }
            Self::Server { model, .. } => model.clone(),
            Self::Recorded { recording, path } => {
                recording.label.clone().unwrap_or_else(|| path.file_stem().unwrap_or_default().display().to_string())
            }
        }
    }

    pub fn settings(&self) -> Settings {
        let or_default = |value: Option<usize>| value.map_or("default".into(), |value| value.to_string());
        let settings = match self {
            Self::Embedded(config) | Self::Journalled(config, _) => {
                let options = config.options(&config.tiers[0]);
                let tiers = config.tiers.iter().map(|tier| {
                    let Options { model, engine, floor, calibration, .. } = config.options(tier);
                    let addresses = tier.endpoint().map(|endpoint| endpoint.addresses).unwrap_or_default();
                    let more = (addresses, engine.window, floor.strategy, calibration.as_deref().map(stamped));
                    format!("{} ({model}, threshold {:?}, {more:?})", tier.name, tier.threshold)
                });
                let tiers = (config.tiers.len() > 1 || config.tiers[0].is_remote())
                    .then(|| ("tiers", tiers.collect::<Vec<_>>().join(", ")));
                let switches = [("profile", "apple", options.profile.is_some()), ("offline", "on", config.offline)];
                let switches =
                    switches.into_iter().filter(|(.., is_on)| *is_on).map(|(name, value, _)| (name, value.into()));
                let always = [
                    ("groundfloor", env!("CARGO_PKG_VERSION").into()),
                    ("model", stamped(Path::new(&options.model))),
                    ("strategy", options.floor.strategy.name().into()),
                    ("calibration", options.calibration.as_deref().map_or("default".into(), stamped)),
                    ("window", or_default(options.engine.window)),
                    ("threads", or_default(options.engine.threads)),
                ];
                always.into_iter().chain(switches).chain(tiers).collect()
            }
            Self::Server { remote, model, .. } => vec![("url", remote.address()), ("model", model.clone())],
            Self::Recorded { path, .. } => vec![("replay", stamped(path))],
        };
        settings.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }

    /// A recording answers only the cases that it holds.
    pub fn narrow<'a>(&self, mut cases: Vec<&'a Case>) -> anyhow::Result<Vec<&'a Case>> {
        if let Self::Recorded { recording, path } = self {
            let selected = cases.len();
            cases.retain(|case| recording.holds(case));
            ensure!(!cases.is_empty(), "{} holds no reply to any of these cases", path.display());
            if cases.len() < selected {
                say(&format!("{} holds replies to {} of the {selected} cases", path.display(), cases.len()));
            }
        }
        Ok(cases)
    }

    /// Hands each case's exchange to `keep`. With no cases, no model is loaded.
    pub fn ask_each<'a>(
        self,
        cases: &[&'a Case],
        mut keep: impl FnMut(&'a Case, Exchange) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut ask = |responder: &dyn Responder, meter| {
            let mut runner = Runner::new(responder, meter);
            cases.iter().try_for_each(|case| keep(case, runner.ask(case)?))
        };
        match self {
            _ if cases.is_empty() => Ok(()),
            Self::Embedded(config) => ask(&config.open(&mut model_progress())?, Meter::watch(std::process::id()).ok()),
            Self::Journalled(config, path) => {
                let parts = journalled(config.load_floor(&mut model_progress())?, Some(&path))?;
                let options = config.options(&config.tiers[0]).floor;
                let floor = Floor::new(parts.backend, parts.retriever, parts.calibration, options);
                let mut ladder = Ladder::of(&config.tiers[0].name, &parts.model.name, Arc::new(floor));
                ladder.tool_rules = config.tools;
                ask(&ladder, None)
            }
            Self::Server { remote, pid, .. } => ask(&remote, pid.map(Meter::watch).transpose()?),
            Self::Recorded { recording, .. } => cases.iter().try_for_each(|case| keep(case, recording.replay(case)?)),
        }
    }
}

/// The same parts, with their answers kept in a journal if one is named.
pub fn journalled(parts: Parts, journal: Option<&Path>) -> anyhow::Result<Parts> {
    let Some(path) = journal else { return Ok(parts) };
    let journal = Journal::open(path, &parts.model.weights, parts.backend)?;
    let retriever = parts.retriever.map(|retriever| journal.with_embedder(retriever));
    Ok(Parts { backend: Box::new(journal), retriever, ..parts })
}

/// A name, with the time of its last change if it is a file, so that a run does not resume on a rewritten one.
fn stamped(name: &Path) -> String {
    let file = name.metadata().ok().filter(|metadata| metadata.is_file());
    match file.and_then(|file| file.modified().ok()?.duration_since(UNIX_EPOCH).ok()) {
        Some(changed) => format!("{} (written at {})", name.display(), changed.as_secs()),
        None => name.display().to_string(),
    }
}
