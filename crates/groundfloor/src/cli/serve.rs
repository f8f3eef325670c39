//! `groundfloor serve`.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::{anyhow, bail};
use groundfloor::Opened;
use groundfloor::server::{Origin, Served, Server, Settings, StartError};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::config::{Config, parse_host};
use super::floor::{self, FloorArgs};

const KEY_VARIABLE: &str = "GROUNDFLOOR_API_KEY";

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
}

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        let config = self.floor.read_config()?;
        let options = self.floor.options(&config);
        let runtime = tokio::runtime::Runtime::new()?;
        let server = runtime.block_on(Server::start(self.settings(config)?)).map_err(advise)?;

        let tier = options.floor.tier.clone();
        let Opened { floor, model, .. } = floor::open(options)?;
        let served = Served { window: floor.window(), responder: Arc::new(floor), model, tier };
        runtime.block_on(serve(server, served))
    }

    fn settings(self, config: Config) -> anyhow::Result<Settings> {
        let defaults = Settings::default();
        let host = self.host.or(config.host).unwrap_or(defaults.address.ip());
        let port = self.port.or(config.port).unwrap_or(defaults.address.port());
        Ok(Settings {
            address: SocketAddr::new(host, port),
            key: read_key(config.key_env.as_deref())?,
            allowed_origins: if self.allow_origin.is_empty() { config.allowed_origins } else { self.allow_origin },
            ..defaults
        })
    }
}

fn read_key(variable: Option<&str>) -> anyhow::Result<Option<String>> {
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
        StartError::Listen { .. } => "choose another --port or --host".into(),
    };
    anyhow!("{:#}; {advice}", anyhow!(error))
}

/// Signals are caught only from here on: while the model loads there is nothing to finish.
async fn serve(server: Server, served: Served) -> anyhow::Result<()> {
    let mut signals = StopSignals::catch()?;
    let ready = format!("serving {} with a window of {} tokens", served.model, served.window);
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
