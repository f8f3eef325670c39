//! `groundfloor serve`.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::{anyhow, bail};
use groundfloor::server::{Origin, Served, Server, Settings, StartError};
use groundfloor::{Config, Sharing, Stack, parse_host};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::floor::FloorArgs;
use super::progress::model_progress;

pub const KEY_VARIABLE: &str = "GROUNDFLOOR_API_KEY";

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    floor: FloorArgs,
    /// The address to listen on; any but loopback needs a key in GROUNDFLOOR_API_KEY [default: 127.0.0.1]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_host)]
    host: Option<IpAddr>,
    /// The port to listen on; 0 takes a free one [default: 8765]
    #[arg(long, short)]
    port: Option<u16>,
    /// Let web pages from this origin call the server; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<Origin>,
    /// Write turns to this folder, as cases for the gate and examples for fine-tuning
    #[arg(long, value_name = "FOLDER")]
    record: Option<PathBuf>,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        let config = self.floor.config()?;
        raise_descriptor_limit();
        let runtime = tokio::runtime::Runtime::new()?;
        let server = runtime.block_on(Server::start(self.settings(config.clone())?)).map_err(advise)?;
        let Stack { ladder, retriever, lendings: _lendings } =
            config.open_stack(Sharing::Lend, &mut model_progress())?;
        runtime.block_on(serve(server, Served { ladder, retriever }))
    }

    fn settings(self, config: Config) -> anyhow::Result<Settings> {
        let defaults = Settings::default();
        let host = self.host.or(config.host).unwrap_or(defaults.address.ip());
        let port = self.port.or(config.port).unwrap_or(defaults.address.port());
        Ok(Settings {
            address: SocketAddr::new(host, port),
            key: read_key(config.key_env.as_deref())?,
            allowed_origins: if self.allow_origin.is_empty() { config.allowed_origins } else { self.allow_origin },
            record: self.record.or(config.record),
            ..defaults
        })
    }
}

/// The usual soft limit is lower than the connections that the server takes. If it cannot be raised, it takes fewer.
fn raise_descriptor_limit() {
    const WANTED: libc::rlim_t = 4096;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls touch only `limit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 && limit.rlim_cur < WANTED {
            limit.rlim_cur = WANTED.min(limit.rlim_max);
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

pub fn read_key(variable: Option<&str>) -> anyhow::Result<Option<String>> {
    let value = std::env::var(variable.unwrap_or(KEY_VARIABLE)).unwrap_or_default();
    match value.trim() {
        // The name is not repeated, in case it is the key itself, pasted by mistake.
        "" if variable.is_some() => bail!("the environment variable that `key_env` names is not set"),
        "" => Ok(None),
        key => Ok(Some(key.into())),
    }
}

fn advise(error: StartError) -> anyhow::Error {
    let advice = match error {
        StartError::Exposed(_) => format!("set {KEY_VARIABLE}"),
        StartError::Record { .. } => "choose another --record".into(),
        StartError::Listen { .. } => "choose another --port or --host".into(),
    };
    anyhow!("{:#}; {advice}", anyhow!(error))
}

/// Signals are caught only from here on: while the model loads there is nothing to finish.
async fn serve(server: Server, served: Served) -> anyhow::Result<()> {
    let mut signals = StopSignals::catch()?;
    let describe = |tier: &groundfloor::Tier| match tier.window {
        Some(window) => format!("{} with a window of {window} tokens", tier.model),
        None => format!("{} as the tier {}", tier.model, tier.name),
    };
    let ready = format!("serving {}", served.ladder.tiers().iter().map(describe).collect::<Vec<_>>().join(", then "));
    server.offer(served);
    tracing::info!("{ready} at http://{}/v1", server.address());

    signals.next().await;
    tracing::info!("finishing the running turns; interrupt again to cancel them");
    tokio::select! {
        () = server.stop() => Ok(()),
        () = signals.next() => Ok(()),
    }
}

struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

impl StopSignals {
    fn catch() -> io::Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}
