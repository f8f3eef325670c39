//! From a configuration to a ladder that is ready for turns.

use std::sync::Arc;
use std::time::Duration;

use groundfloor_core::{Backend, Embedder, Floor, Opaque, Responder};
use groundfloor_ladder::{Ladder, Ledger, Tier};
use groundfloor_models::{Progress, Store};
use groundfloor_remote::{Remote, RemoteWriter};

use crate::calibration::{CalibrationFile, Identity, Reads};
use crate::open::boxed;
use crate::resident::Resident;
use crate::sharing::{Borrowed, Lending};
use crate::{APPLE, Config, OpenError, Parts, TierConfig};

/// The window assumed of a server that the grounded pipeline runs on.
const REMOTE_WINDOW: usize = 4096;

/// Whether models are shared with the user's other groundfloor processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    None,
    /// Lets them use the models that this one loads.
    Lend,
    /// Uses a model that a running server holds, rather than load it again.
    Borrow,
}

pub struct Stack {
    pub ladder: Ladder,
    /// The sentence model that ranks tools, if any tier uses one.
    pub retriever: Option<Arc<dyn Embedder>>,
    /// The models are lent for as long as these live.
    pub lendings: Vec<Lending>,
}

impl Config {
    /// Fetches and loads every tier. This blocks: call it, and take turns, outside any async runtime.
    pub fn open(&self, on_progress: &mut dyn FnMut(Progress)) -> Result<Ladder, OpenError> {
        Ok(self.open_stack(Sharing::None, on_progress)?.ladder)
    }

    pub fn open_stack(&self, sharing: Sharing, on_progress: &mut dyn FnMut(Progress)) -> Result<Stack, OpenError> {
        self.check().map_err(|(at, _, reason)| fault(&self.tiers[at], reason))?;
        let (configs, store) = (self.ladder(), Store::open()?);
        // A missing key is found before any model is fetched.
        let remotes = configs.iter().map(|tier| tier.is_remote().then(|| self.remote(tier)).transpose());
        let remotes = remotes.collect::<Result<Vec<_>, _>>()?;
        let retriever = configs
            .iter()
            .find(|tier| self.is_grounded(tier))
            .and_then(|tier| self.options(tier).open_retriever(on_progress));

        let (mut tiers, mut lendings) = (Vec::new(), Vec::new());
        for (config, remote) in configs.iter().zip(remotes) {
            let options = self.options(config);
            let (mut tier, taught_threshold) = match remote {
                Some(remote) if config.strategy.is_none() => {
                    (Tier::local(&config.name, &options.model, Arc::new(remote)), None)
                }
                Some(remote) => {
                    let (backend, model, file) = grounded_on(remote, config)?;
                    let floor = Floor::new(backend, boxed(retriever.clone()), file.heads, options.floor);
                    (
                        Tier {
                            window: Some(floor.window()),
                            ..Tier::local(&config.name, &model.name, Arc::new(floor))
                        },
                        file.threshold,
                    )
                }
                None => {
                    if options.model == APPLE && configs.len() == 1 {
                        groundfloor_apple::availability()?;
                    }
                    let fetched = options.fetch(on_progress)?;
                    let (model, threshold, socket) =
                        (fetched.model.name.clone(), fetched.calibration.threshold, fetched.socket(&store));
                    let own = Resident::new(
                        fetched,
                        retriever.clone(),
                        self.unload_after.map(|seconds| Duration::from_secs(seconds.get())),
                    );
                    let borrowed = (sharing == Sharing::Borrow)
                        .then(|| Borrowed::find(&socket, options.engine.window, own.clone()))
                        .flatten();
                    let (window, responder): (_, Arc<dyn Responder>) = match borrowed {
                        Some(borrowed) => (borrowed.window, Arc::new(borrowed)),
                        None => (own.floor()?.window(), own),
                    };
                    lendings.extend(
                        (sharing == Sharing::Lend).then(|| Lending::start(socket, window, &responder)).flatten(),
                    );
                    (Tier { window: Some(window), ..Tier::local(&config.name, &model, responder) }, threshold)
                }
            };
            tier.window = tier.window.or(config.window.map(usize::from));
            tier.threshold = config.threshold.or(taught_threshold).unwrap_or(tier.threshold);
            tiers.push(Tier {
                is_local: config.is_local(),
                is_remote: config.is_remote(),
                prices: config.prices(),
                daily_cap: config.daily_cap,
                max_tokens: config.max_tokens.map(usize::from),
                ..tier
            });
        }
        let mut ladder = Ladder::new(tiers);
        ladder.offline = self.offline;
        ladder.aliases.clone_from(&self.aliases);
        ladder.tool_rules = self.tools.clone();
        ladder.ledger = Some(ledger(&store));
        Ok(Stack { ladder, retriever, lendings })
    }

    /// The parts of the lowest tier, for teaching it.
    pub fn load_floor(&self, on_progress: &mut dyn FnMut(Progress)) -> Result<Parts, OpenError> {
        let tier = &self.ladder()[0];
        let options = self.options(tier);
        if !tier.is_remote() {
            return options.load(on_progress);
        }
        if tier.strategy.is_none() || self.offline && !tier.local {
            return Err(fault(tier, "a remote floor is taught only with strategy = \"grounded\", and not offline"));
        }
        let (backend, model, file) = grounded_on(self.remote(tier)?, tier)?;
        Ok(Parts { backend, retriever: boxed(options.open_retriever(on_progress)), calibration: file.heads, model })
    }

    fn remote(&self, tier: &TierConfig) -> Result<Remote, OpenError> {
        let mut endpoint = tier.endpoint().map_err(|error| fault(tier, error))?;
        // A tier that will never be called needs no key.
        endpoint.key_variable.take_if(|_| self.offline && !tier.local);
        Remote::new(&endpoint).map_err(|error| fault(tier, error))
    }
}

/// Where each tier's spending is counted.
pub fn ledger(store: &Store) -> Ledger {
    Ledger::at(store.home().join("spending.json"))
}

fn grounded_on(remote: Remote, tier: &TierConfig) -> Result<(Box<dyn Backend>, Identity, CalibrationFile), OpenError> {
    let name = tier.model.clone().unwrap_or_default();
    let model = Identity { weights: format!("{name} on a server"), name };
    let given =
        tier.calibration.as_deref().map(|path| CalibrationFile::read(path).map(|file| (file, path))).transpose()?;
    let file = CalibrationFile::choose(given, &model, Reads::Words)?;
    Ok((Box::new(Opaque(RemoteWriter { remote, window: tier.window.map_or(REMOTE_WINDOW, usize::from) })), model, file))
}

fn fault(tier: &TierConfig, reason: impl ToString) -> OpenError {
    OpenError::Tier { name: tier.name.clone(), reason: reason.to_string() }
}
