//! Starts one server, and lists its tools.

use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use groundfloor_remote::is_loopback;
use groundfloor_wire::tools::parse_tools;
use rmcp::service::RunningService;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{RoleClient, ServiceError, ServiceExt};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, Command};

use crate::Offered;
use crate::processes::ProcessGroup;
use crate::settings::{Scalar, Server};
use crate::variables::Variables;

const DEFAULT_TIMEOUT_SECONDS: u32 = 60;

/// All that a server gets of our environment, which may hold keys.
const INHERITED: [&str; 9] = ["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER"];

type Service = RunningService<RoleClient, ()>;

pub struct Connection {
    pub name: String,
    pub service: Service,
    pub timeout: Duration,
    pub processes: Option<ProcessGroup>,
}

impl Connection {
    pub async fn open(
        name: &str,
        server: &Server,
        variables: &Variables,
        offline: bool,
    ) -> Result<(Self, Vec<Offered>), String> {
        let timeout = Duration::from_secs(server.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS).into());
        let start = async {
            let (service, processes) = match (&server.command, &server.url) {
                _ if server.kind.as_deref() == Some("sse") => {
                    return Err("the older HTTP+SSE transport is not supported; use streamable HTTP".into());
                }
                (Some(command), None) => spawn(command, server, variables).await?,
                (None, Some(url)) => (dial(url, server, variables, offline).await?, None),
                _ => return Err("it needs either `command` or `url`".to_owned()),
            };
            let listed = service.list_all_tools().await.map_err(|error| match error {
                ServiceError::TransportSend(_) => "it stopped before it listed its tools".into(),
                error => format!("it does not list its tools: {error}"),
            })?;
            Ok((service, processes, serde_json::to_value(listed).unwrap_or_default()))
        };
        let (service, processes, listed) =
            tokio::time::timeout(timeout, start).await.map_err(|_| format!("it did not start in {timeout:?}"))??;
        let tools = parse_tools(&listed).map_err(|error| error.to_string())?.into_iter().map(|tool| Offered {
            server: name.into(),
            own_name: tool.name.clone(),
            is_allowed: server.runs_unasked(&tool.name),
            tool,
        });
        let offered = tools.filter(|offer| server.offers(&offer.own_name)).collect();
        Ok((Self { name: name.into(), service, timeout, processes }, offered))
    }
}

async fn spawn(
    program: &str,
    server: &Server,
    variables: &Variables,
) -> Result<(Service, Option<ProcessGroup>), String> {
    let mut command = Command::new(variables.expand(program)?);
    command.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    if let Some(file) = &server.env_file {
        command.envs(variables.read_env_file(file)?);
    }
    for (name, value) in &server.env {
        match value {
            Some(value) => command.env(name, variables.expand(&value.text())?),
            None => command.env_remove(name),
        };
    }
    for argument in &server.args {
        command.arg(variables.expand(&argument.text())?);
    }
    if let Some(folder) = &server.cwd {
        let found = Some(variables.path(folder)?).filter(|found| found.is_dir());
        command.current_dir(found.ok_or_else(|| format!("its `cwd`, {folder}, is no folder"))?);
    }
    // In a group of its own, so that Ctrl-C stops a turn and not the servers.
    command.process_group(0).kill_on_drop(true);
    let spawned = TokioChildProcess::builder(command).stderr(Stdio::piped()).spawn();
    let (transport, stderr) = spawned.map_err(|error| format!("cannot run {program}: {error}"))?;
    let processes = transport.id().map(ProcessGroup::led_by);
    let last_words = Arc::new(Mutex::new(String::new()));
    let listening = stderr.map(|stderr| tokio::spawn(keep_last_line(stderr, last_words.clone())));
    match ().serve(transport).await {
        Ok(service) => Ok((service, processes)),
        Err(error) => {
            if let Some(listening) = listening {
                _ = tokio::time::timeout(Duration::from_millis(200), listening).await;
            }
            let said = last_words.lock().map(|said| said.clone()).unwrap_or_default();
            Err(if said.is_empty() {
                format!("it does not speak MCP: {error}")
            } else {
                format!("it stopped, saying: {said}")
            })
        }
    }
}

/// A server whose standard error is never read would block on it.
async fn keep_last_line(mut stderr: ChildStderr, last: Arc<Mutex<String>>) {
    let mut buffer = [0; 2048];
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        if let (Some(line), Ok(mut last)) =
            (String::from_utf8_lossy(&buffer[..length]).trim().lines().next_back(), last.lock())
        {
            *last = line.into();
        }
    }
}

async fn dial(url: &str, server: &Server, variables: &Variables, offline: bool) -> Result<Service, String> {
    let address = variables.expand(url)?;
    let is_local = reqwest::Url::parse(&address).is_ok_and(|address| address.host_str().is_some_and(is_loopback));
    if offline && !is_local {
        return Err("it is not on this machine, and groundfloor is offline".into());
    }
    let header = |(name, value): (&String, &Scalar)| {
        let header = name.parse().ok().zip(variables.expand(&value.text())?.parse().ok());
        header.ok_or_else(|| format!("the header {name} is not valid"))
    };
    let headers = server.headers.iter().map(header).collect::<Result<_, String>>()?;
    // A redirect would carry the headers to a host that the user never named.
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    // A proxy would read plain HTTP, and would take a local request off the machine.
    let client = if address.starts_with("https:") && !is_local { client } else { client.no_proxy() };
    let client = client.build().map_err(|error| error.to_string())?;
    let config = StreamableHttpClientTransportConfig::with_uri(address).custom_headers(headers);
    // The transport's own error quotes the address, which may have had a secret put into it.
    ().serve(StreamableHttpClientTransport::with_client(client, config))
        .await
        .map_err(|_| format!("no MCP server answers at {url}"))
}
