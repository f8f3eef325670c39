//! `groundfloor doctor`: what this machine can run, and what to fix.

use std::io;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use groundfloor::{APPLE, Config, FASTER_BUILD, TierConfig, ledger};
use groundfloor_core::text::printable;
use groundfloor_llama::Kernels;
use groundfloor_models::{RETRIEVER, Store};
use groundfloor_remote::Remote;
use indicatif::DecimalBytes;
use sysinfo::System;

use super::floor::FloorArgs;
use super::progress::model_progress;
use super::self_test;
use super::serve::{KEY_VARIABLE, read_key};
use super::terminal::report;

const CONNECT_PATIENCE: Duration = Duration::from_secs(3);

/// What a loaded model takes besides its weights and its cache, in a window of the default size.
const WORKING_BYTES: u64 = 800 << 20;

#[derive(clap::Args)]
pub struct Doctor {
    /// Also make real generations on every tier, and print a report that holds nothing private
    #[arg(long)]
    self_test: bool,
    #[command(flatten)]
    floor: FloorArgs,
}

/// Prints each finding as it is made, and remembers whether any needs fixing.
#[derive(Default)]
struct Findings {
    has_fault: bool,
}

impl Findings {
    fn add(&mut self, subject: &str, finding: anyhow::Result<String>) -> io::Result<()> {
        self.has_fault |= finding.is_err();
        let (mark, text) = finding.map_or_else(|error| ("FIX", format!("{error:#}")), |text| ("ok", text));
        report(&format!("{mark:<4} {subject:<16} {}\n", printable(&text)))
    }
}

impl Doctor {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut findings = Findings::default();
        let system = System::long_os_version().unwrap_or_else(|_| std::env::consts::OS.into());
        findings
            .add("groundfloor", Ok(format!("{} on {system}, {}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH)))?;
        findings.add("kernels", kernels())?;
        let apple = groundfloor_apple::availability()
            .map_or_else(|unavailable| unavailable.to_string(), |()| "available".into());
        findings.add("apple", Ok(format!("{apple} (this backend is untested on hardware)")))?;
        let config = match self.floor.config() {
            Ok(config) => config,
            Err(error) => {
                findings.add("configuration", Err(error))?;
                return Ok(ExitCode::FAILURE);
            }
        };
        let source = if self.floor.config.is_some() { "the file is valid" } else { "no file, so the defaults" };
        findings.add("configuration", Ok(format!("{source}{}", if config.offline { "; offline" } else { "" })))?;
        let store = Store::open()?;
        findings.add("memory", memory(&config, &store))?;
        if config.tiers.iter().any(|tier| config.is_grounded(tier)) {
            findings.add("retriever", check_retriever(&store))?;
        }
        findings.add("access", access(&config))?;
        for tier in config.ladder() {
            findings.add(&format!("tier {}", tier.name), check_tier(&config, &tier, &store))?;
        }
        if self.self_test {
            let start = Instant::now();
            let ladder = config.open(&mut model_progress());
            findings.add(
                "loading",
                ladder.as_ref().map(|_| format!("{:.1?}", start.elapsed())).map_err(|error| anyhow::anyhow!("{error}")),
            )?;
            for tier in ladder.iter().flat_map(|ladder| ladder.tiers()).filter(|tier| tier.is_local || !config.offline)
            {
                for trial in self_test::TRIALS {
                    let finding =
                        ladder.iter().map(|ladder| trial.run(ladder, &tier.name)).next().context("no ladder")?;
                    findings.add(&format!("{} {}", tier.name, trial.name), finding)?;
                }
            }
            findings.add("kernels that ran", Ok(list(&Kernels::that_ran())))?;
        }
        Ok(if findings.has_fault { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn kernels() -> anyhow::Result<String> {
    let kernels = Kernels::detect();
    let own = match Kernels::own_instructions().map_err(anyhow::Error::msg)? {
        Some(instructions) => format!("Q4_0, Q6_K, Q8_0 and attention on {instructions}"),
        None => "none".into(),
    };
    let found =
        format!("ours: {own}; llama.cpp's: {}; this CPU has: {}", list(&kernels.compiled), list(&kernels.present));
    ensure!(kernels.lacking().is_empty() && !kernels.are_slow(), "{found}; {FASTER_BUILD}");
    Ok(found)
}

fn list(names: &[&str]) -> String {
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

fn access(config: &Config) -> anyhow::Result<String> {
    let is_local = config.host.is_none_or(|host| host.to_canonical().is_loopback());
    let has_key = read_key(config.key_env.as_deref())?.is_some();
    ensure!(is_local || has_key, "other machines could reach `host`, so set {KEY_VARIABLE}");
    let reach = if is_local { "this machine" } else { "other machines too" };
    Ok(format!("a server answers {reach}, {} a key", if has_key { "with" } else { "without" }))
}

fn memory(config: &Config, store: &Store) -> anyhow::Result<String> {
    let mut system = System::new()?;
    system.refresh_memory();
    let needs = |tier: &TierConfig| {
        let options = config.options(tier);
        let weights = store.find(&options.model).ok()??.path.metadata().ok()?.len();
        Some(weights + options.engine.cache_bytes as u64 + WORKING_BYTES)
    };
    let needed: u64 = config.ladder().iter().filter(|tier| !tier.is_remote()).filter_map(needs).sum();
    let found = format!(
        "{} free of {}; the stored models need about {}",
        DecimalBytes(system.available_memory()),
        DecimalBytes(system.total_memory()),
        DecimalBytes(needed)
    );
    ensure!(needed <= system.total_memory(), "{found}; lower cache_mib, or choose a smaller model");
    Ok(found)
}

fn stored(store: &Store, model: &str) -> anyhow::Result<String> {
    let found =
        store.find(model)?.with_context(|| format!("{model} is not stored yet; run `groundfloor pull {model}`"))?;
    Ok(format!("{} is stored, {}", found.name, DecimalBytes(found.path.metadata()?.len())))
}

fn check_retriever(store: &Store) -> anyhow::Result<String> {
    store.find(RETRIEVER)?.map(|model| model.verify()).transpose()?;
    stored(store, RETRIEVER)
}

fn check_tier(config: &Config, tier: &TierConfig, store: &Store) -> anyhow::Result<String> {
    let options = config.options(tier);
    options.calibration.iter().try_for_each(|path| groundfloor::CalibrationFile::read(path).map(drop))?;
    match options.model.as_str() {
        APPLE if !tier.is_remote() => {
            return Ok(groundfloor_apple::availability().map(|()| "Apple's model is available".into())?);
        }
        model if !tier.is_remote() => {
            let found = stored(store, model)?;
            let is_verified = options.check(&mut |_| {})?;
            let checked =
                if is_verified { "its bytes match their checksum" } else { "it runs, but has no checksum to verify" };
            return Ok(format!("{found}; {checked}"));
        }
        _ if config.offline && !tier.local => return Ok("not used while offline".into()),
        _ => {}
    }
    let endpoint = tier.endpoint()?;
    let address = Remote::new(&endpoint)?.address();
    for address in &endpoint.addresses {
        if let Err(error) = address.probe(CONNECT_PATIENCE) {
            bail!(
                "nothing answers at {address} ({error}); start it, or correct `url`. Behind a proxy, try --self-test"
            );
        }
    }
    let spent = tier
        .daily_cap
        .map(|cap| ledger(store).spent(&tier.name).map(|spent| format!("; {spent:.2} of {cap:.2} spent today")));
    Ok(format!(
        "{address} takes connections{}",
        spent.transpose().context("its spending cannot be read")?.unwrap_or_default()
    ))
}
