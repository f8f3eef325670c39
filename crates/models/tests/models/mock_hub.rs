//! A hub on loopback, and an empty store that uses it.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use groundfloor_models::{Error, Hub, Model, Store};
use serde_json::{Value, json};
use sha1::Sha1;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

pub const TOKEN: &str = "hf_mocktoken";
/// Small, so that most listings take several pages.
const PAGE_FILES: usize = 2;

/// What goes wrong with one request for a file.
#[derive(Clone)]
pub enum Fault {
    HangUpAfter(usize),
    Status(u16),
    IgnoreRange,
    WrongRange,
    Body(Vec<u8>),
    RedirectTo(String),
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub offset: Option<usize>,
    pub has_token: bool,
}

#[derive(Default)]
pub struct State {
    repos: BTreeMap<String, BTreeMap<String, Vec<u8>>>,
    /// Each request for a file takes the next of these.
    pub faults: VecDeque<Fault>,
    pub requests: Vec<Request>,
}

pub struct MockHub {
    pub url: String,
    pub store: Store,
    state: Arc<Mutex<State>>,
    _home: TempDir,
}

impl MockHub {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let request = read_request(&stream);
                let reply = shared.lock().unwrap().answer(request);
                // A client that has seen enough may hang up.
                let _ = stream.write_all(&reply);
            }
        });
        let home = TempDir::new().unwrap();
        let store = Store::at(home.path().join("store")).with_hub(Hub::new(&url, Some(TOKEN)));
        Self { url, store, state, _home: home }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn offer(&self, repo: &str, file: &str, bytes: &[u8]) {
        self.state().repos.entry(repo.into()).or_default().insert(file.into(), bytes.into());
    }

    pub fn fetch(&self, spec: &str) -> Result<Model, Error> {
        self.store.fetch(spec, &mut |_| {})
    }

    pub fn file_requests(&self) -> Vec<Request> {
        self.state().requests.iter().filter(|request| request.path.contains("/resolve/")).cloned().collect()
    }
}

impl State {
    fn answer(&mut self, request: Request) -> Vec<u8> {
        self.requests.push(request.clone());
        let reply = match request.path.strip_prefix("/api/models/") {
            Some(path) => self.listing(path),
            None => self.file(&request),
        };
        reply.unwrap_or_else(|| reply_with(403, "", b""))
    }

    fn listing(&self, path: &str) -> Option<Vec<u8>> {
        let (repo, query) = path.split_once("/tree/main?")?;
        let files = self.repos.get(repo)?;
        let start = query.strip_prefix("cursor=").map_or(0, |cursor| cursor.parse().unwrap());
        let page: Vec<_> = files.iter().skip(start).take(PAGE_FILES).map(|(path, bytes)| listed(path, bytes)).collect();
        let next = start + PAGE_FILES;
        let link = format!("link: </api/models/{repo}/tree/main?cursor={next}>; rel=\"next\"\r\n");
        Some(reply_with(200, if next < files.len() { &link } else { "" }, json!(page).to_string().as_bytes()))
    }

    fn file(&mut self, request: &Request) -> Option<Vec<u8>> {
        let (repo, file) = request.path[1..].split_once("/resolve/main/")?;
        let bytes = self.repos.get(repo)?.get(file)?;
        let from = |offset: Option<usize>| match offset {
            None => reply_with(200, "", bytes),
            Some(offset) => {
                let range = format!("content-range: bytes {offset}-{}/{}\r\n", bytes.len() - 1, bytes.len());
                reply_with(206, &range, &bytes[offset..])
            }
        };
        Some(match self.faults.pop_front() {
            None => from(request.offset),
            Some(Fault::HangUpAfter(sent)) => {
                let whole = from(request.offset);
                let unsent = bytes.len() - request.offset.unwrap_or(0) - sent;
                whole[..whole.len() - unsent].into()
            }
            Some(Fault::Status(status)) => reply_with(status, "", b""),
            Some(Fault::IgnoreRange) => from(None),
            Some(Fault::WrongRange) => from(Some(1)),
            Some(Fault::Body(body)) => reply_with(200, "", &body),
            Some(Fault::RedirectTo(url)) => reply_with(302, &format!("location: {url}{}\r\n", request.path), b""),
        })
    }
}

fn listed(path: &str, bytes: &[u8]) -> Value {
    let blob = Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(bytes).finalize();
    let lfs = (!path.ends_with(".json")).then(|| json!({"oid": hex::encode(Sha256::digest(bytes))}));
    json!({"type": "file", "path": path, "size": bytes.len(), "oid": hex::encode(blob), "lfs": lfs})
}

fn read_request(stream: &TcpStream) -> Request {
    let lines: Vec<_> =
        BufReader::new(stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    Request {
        path: lines[0].split(' ').nth(1).unwrap().into(),
        offset: lines.iter().find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok()),
        has_token: lines.iter().any(|line| line.contains(TOKEN)),
    }
}

fn reply_with(status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
    let head =
        format!("HTTP/1.1 {status} Mock\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
    [head.as_bytes(), body].concat()
}
