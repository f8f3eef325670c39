//! A blocking client for the tools of MCP servers, over standard input and output or streamable HTTP.

mod connect;
mod processes;
mod settings;
mod variables;

use std::time::Duration;

use futures_util::future::join_all;
use groundfloor_core::{Call, Cancel, Tool};
use rmcp::ServiceError;
use rmcp::model::CallToolRequestParams;
use serde_json::Value;
use tokio::runtime::Runtime;

use connect::Connection;
pub use processes::kill_servers;
pub use settings::Settings;

const CLOSING_TIME: Duration = Duration::from_secs(2);

/// A tool as the model is offered it.
#[derive(Clone)]
pub struct Offered {
    pub tool: Tool,
    pub server: String,
    /// Its server's name for it. The model's is longer if two servers share this one.
    pub own_name: String,
    /// The settings let it run without asking.
    pub is_allowed: bool,
}

pub struct Servers {
    connections: Vec<Connection>,
    offered: Vec<Offered>,
    runtime: Runtime,
}

impl Servers {
    /// Starts every server at once. One that fails is left out, with a sentence to `tell`.
    /// So is one on another machine, if `offline`.
    pub fn start(settings: &Settings, offline: bool, tell: &mut dyn FnMut(&str)) -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let enabled: Vec<_> = settings.servers.iter().filter(|(_, server)| server.is_enabled()).collect();
        let opening = enabled.iter().map(|(name, server)| Connection::open(name, server, &settings.variables, offline));
        let started = runtime.block_on(join_all(opening));
        let (mut connections, mut offered) = (Vec::new(), Vec::<Offered>::new());
        for ((name, _), outcome) in enabled.iter().zip(started) {
            match outcome {
                Ok((connection, tools)) => {
                    connections.push(connection);
                    offered.extend(tools);
                }
                Err(cause) => tell(&format!("the server {name} is left out: {cause}")),
            }
        }
        let own_names: Vec<String> = offered.iter().map(|offer| offer.own_name.clone()).collect();
        let mut taken = own_names.clone();
        for offer in
            offered.iter_mut().filter(|offer| own_names.iter().filter(|name| **name == offer.own_name).count() > 1)
        {
            let mut name = format!("{}_{}", offer.server.replace(|c: char| !c.is_alphanumeric(), "_"), offer.own_name);
            while taken.contains(&name) {
                name.push('_');
            }
            tell(&format!("several servers have a tool {}; that of {} is called {name}", offer.own_name, offer.server));
            taken.push(name.clone());
            offer.tool.name = name;
        }
        Ok(Self { connections, offered, runtime })
    }

    pub fn offered(&self) -> &[Offered] {
        &self.offered
    }

    /// The call's result as text, or why it has none. The tools of a server that has died are taken off offer.
    pub fn call(&mut self, call: &Call, cancel: &Cancel) -> Result<String, String> {
        let offer = self.offered.iter().find(|offer| offer.tool.name == call.name).ok_or("there is no such tool")?;
        let connection =
            self.connections.iter().find(|connection| connection.name == offer.server).ok_or("its server has gone")?;
        let arguments = serde_json::from_str(&call.arguments)
            .map_err(|error| format!("the arguments are not a JSON object: {error}"))?;
        let request = CallToolRequestParams::new(offer.own_name.clone()).with_arguments(arguments);
        let (server, patience) = (connection.name.clone(), connection.timeout);
        let outcome = self.runtime.block_on(async {
            tokio::select! {
                () = cancel.wait(tokio::time::sleep) => Err("the user stopped waiting; the call may still take effect".to_owned()),
                () = tokio::time::sleep(patience) => Err(format!("the server {server} gave no result in {patience:?}; the call may still take effect")),
                result = connection.service.call_tool(request) => Ok(result),
            }
        })?;
        match outcome {
            Ok(result) => as_text(&serde_json::to_value(result).unwrap_or_default()),
            // The transport's own error quotes the address, which may have had a secret put into it.
            Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)) => {
                self.offered.retain(|offer| offer.server != server);
                let _runtime = self.runtime.enter();
                self.connections.retain(|connection| connection.name != server);
                Err(format!("the server {server} has stopped, so its tools are no longer on offer"))
            }
            Err(ServiceError::McpError(error)) => Err(error.message.into()),
            Err(error) => Err(format!("the server {server} failed: {error}")),
        }
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        let closing = join_all(self.connections.drain(..).map(|connection| async move {
            _ = connection.service.cancel().await;
            drop(connection.processes);
        }));
        _ = self.runtime.block_on(async { tokio::time::timeout(CLOSING_TIME, closing).await });
    }
}

fn as_text(result: &Value) -> Result<String, String> {
    let part = |part: &Value| match part["text"].as_str().or(part["resource"]["text"].as_str()).or(part["uri"].as_str())
    {
        Some(text) => text.to_owned(),
        None => format!("[{} left out]", part["type"].as_str().unwrap_or("content")),
    };
    let parts: Vec<String> = result["content"].as_array().into_iter().flatten().map(part).collect();
    let text = if parts.is_empty() {
        result.get("structuredContent").map_or("Done.".into(), Value::to_string)
    } else {
        parts.join("\n")
    };
    if result["isError"] == true { Err(text) } else { Ok(text) }
}
