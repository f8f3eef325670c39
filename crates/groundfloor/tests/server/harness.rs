use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use groundfloor::server::{Served, Server, Settings};
use groundfloor::{Cancel, Error, Finish, Ladder, Reply, Responder, Turn, Usage};
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub const CHAT: &str = "/v1/chat/completions";
pub const RESPONSES: &str = "/v1/responses";
pub const MESSAGES: &str = "/v1/messages";
pub const APIS: [&str; 3] = [CHAT, RESPONSES, MESSAGES];
pub const PATIENCE: Duration = Duration::from_secs(20);

/// Everything that any server of this process has logged, at any level.
pub static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

pub trait Script: Fn(&Turn, &Cancel, &mut dyn FnMut(&str)) -> Result<Reply, Error> + Send + Sync + 'static {}
impl<F: Fn(&Turn, &Cancel, &mut dyn FnMut(&str)) -> Result<Reply, Error> + Send + Sync + 'static> Script for F {}

struct Scripted<S>(S);

impl<S: Script> Responder for Scripted<S> {
    fn respond(&self, turn: &Turn, cancel: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
        self.0(turn, cancel, on_text)
    }
}

pub fn scripted(script: impl Script) -> Arc<dyn Responder> {
    Arc::new(Scripted(script))
}

pub fn answer(text: &str) -> Reply {
    Reply { text: text.into(), calls: Vec::new(), finish: Finish::Stop, usage: Usage::default(), report: None }
}

/// Repeats the last message, a word at a time.
pub fn echo(turn: &Turn, _: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
    let text = turn.messages.last().unwrap().text();
    text.split_inclusive(' ').for_each(on_text);
    Ok(answer(text))
}

pub fn saying(text: &str, stream: bool) -> Value {
    json!({"model": "auto", "stream": stream, "messages": [{"role": "user", "content": text}]})
}

/// The same as `saying`, in the form of the API at `path`.
pub fn saying_to(path: &str, text: &str, stream: bool) -> Value {
    if path == RESPONSES { json!({"model": "auto", "stream": stream, "input": text}) } else { saying(text, stream) }
}

/// The default settings, on a free port.
pub fn settings() -> Settings {
    let mut settings = Settings::default();
    settings.address.set_port(0);
    settings
}

pub struct Harness {
    pub server: Server,
    pub runtime: Runtime,
    client: Client,
}

impl Harness {
    pub fn serving(script: impl Script) -> Self {
        Self::with(settings(), script)
    }

    pub fn with(settings: Settings, script: impl Script) -> Self {
        let harness = Self::loading(settings);
        harness.offer(script);
        harness
    }

    pub fn loading(settings: Settings) -> Self {
        static LOGGING: Once = Once::new();
        LOGGING
            .call_once(|| tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(|| Log).init());
        let runtime = Runtime::new().unwrap();
        let server = runtime.block_on(Server::start(settings)).unwrap();
        let client = Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap();
        Self { server, runtime, client }
    }

    pub fn offer(&self, script: impl Script) {
        self.server.offer(Served { ladder: Ladder::of("local", "scripted", scripted(script)), retriever: None });
    }

    pub fn of_ladder(settings: Settings, ladder: Ladder) -> Self {
        let harness = Self::loading(settings);
        harness.server.offer(Served { ladder, retriever: None });
        harness
    }

    pub fn send(&self, path: &str, body: &Value) -> Response {
        self.request(Method::POST, path).json(body).send().unwrap()
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.server.address()))
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    pub fn post(&self) -> RequestBuilder {
        self.request(Method::POST, CHAT)
    }

    pub fn chat(&self, body: &Value) -> Response {
        self.post().json(body).send().unwrap()
    }

    /// Sends a chat request by hand. `framing` is the header that tells the body's length.
    pub fn raw(&self, framing: &str, body: &str) -> TcpStream {
        self.raw_to(CHAT, framing, body)
    }

    pub fn raw_to(&self, path: &str, framing: &str, body: &str) -> TcpStream {
        let mut socket = TcpStream::connect(self.server.address()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let request = format!("POST {path} HTTP/1.1\r\nHost: localhost\r\n{framing}\r\n\r\n{body}");
        socket.write_all(request.as_bytes()).unwrap();
        socket
    }

    pub fn raw_chat(&self, body: &Value) -> TcpStream {
        let body = body.to_string();
        self.raw(&format!("Content-Length: {}", body.len()), &body)
    }
}

struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn raw_status(socket: &mut TcpStream) -> u16 {
    let mut line = [0; "HTTP/1.1 200".len()];
    socket.read_exact(&mut line).unwrap();
    str::from_utf8(&line).unwrap().trim_start_matches("HTTP/1.1 ").parse().unwrap()
}

/// Checks that `response` is an error in OpenAI's shape, and returns that error.
#[track_caller]
pub fn refusal(response: Response, status: u16, code: &str) -> Value {
    assert_eq!(response.status(), status);
    let error = response.json::<Value>().unwrap()["error"].take();
    assert_eq!(error["code"], code);
    assert!(error["message"].is_string() && error["type"].is_string() && error.get("param").is_some(), "{error}");
    error
}

/// The data of each event of a stream. `[DONE]` is given as a string.
pub fn events(response: Response) -> Vec<Value> {
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    let text = response.text().unwrap();
    let data = text.lines().filter_map(|line| line.strip_prefix("data: "));
    data.map(|data| data.parse().unwrap_or_else(|_| json!(data))).collect()
}

#[track_caller]
pub fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}
