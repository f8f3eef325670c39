//! Lets a user's short-lived commands use a model that their server already holds.
//!
//! The server listens on a Unix socket in a folder that only its user can open, named after the model and its settings.
//! A connection is one turn, as lines of JSON. It reaches that one model, and never a higher tier.

use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use groundfloor_core::{Cancel, Error, Reply, Responder, Turn};
use groundfloor_models::Store;
use serde::{Deserialize, Serialize};

use crate::open::Fetched;
use crate::resident::Resident;

/// A server that is stopped, as by Ctrl-Z, accepts connections and says nothing.
const GREETING_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
enum Line {
    Window(usize),
    /// The greeting of a server whose model has broken down.
    Fault(String),
    Text(String),
    Done(Box<Result<Reply, Error>>),
}

impl Fetched {
    pub(crate) fn socket(&self, store: &Store) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        let heads = serde_json::to_string(&self.calibration).unwrap_or_default();
        (env!("CARGO_PKG_VERSION"), &self.model.weights, self.options.floor.strategy.name(), heads).hash(&mut hasher);
        store.home().join("sockets").join(format!("{:016x}", hasher.finish()))
    }
}

/// A socket that is being served. Dropping it takes the socket away.
pub struct Lending(PathBuf);

impl Lending {
    /// Nothing, if another server already lends this model or no socket can be made. Borrowers then load their own.
    pub(crate) fn start(path: PathBuf, window: usize, responder: &Arc<dyn Responder>) -> Option<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent()?).ok()?;
        UnixStream::connect(&path).err()?;
        _ = fs::remove_file(&path);
        let (listener, responder) = (UnixListener::bind(&path).ok()?, Arc::downgrade(responder));
        std::thread::spawn(move || {
            for (stream, responder) in listener.incoming().map_while(|stream| stream.ok().zip(responder.upgrade())) {
                std::thread::spawn(move || lend(&stream, window, &*responder));
            }
        });
        Some(Self(path))
    }
}

impl Drop for Lending {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

fn lend(stream: &UnixStream, window: usize, responder: &dyn Responder) -> io::Result<()> {
    if let Some(fault) = responder.fault() {
        return send(stream, &Line::Fault(fault));
    }
    send(stream, &Line::Window(window))?;
    let (mut lines, cancel) = (BufReader::new(stream).lines(), Cancel::default());
    let turn: Turn = serde_json::from_str(&lines.next().transpose()?.unwrap_or_default())?;
    std::thread::scope(|scope| {
        scope.spawn(|| (lines.next(), cancel.cancel()));
        let outcome = responder.respond(&turn, &cancel, &mut |text| _ = send(stream, &Line::Text(text.into())));
        _ = send(stream, &Line::Done(Box::new(outcome)));
        stream.shutdown(Shutdown::Both)
    })
}

fn send(mut stream: &UnixStream, line: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(line)? + "\n").as_bytes())
}

/// A server's model, and the same one in this process for when the server has gone or its window is too small.
pub(crate) struct Borrowed {
    path: PathBuf,
    pub window: usize,
    may_be_larger: bool,
    own: Arc<Resident>,
}

impl Borrowed {
    /// `window` is the one that the user asked for, if they did.
    pub fn find(path: &Path, window: Option<usize>, own: Arc<Resident>) -> Option<Self> {
        let (_, theirs) = connect(path).filter(|(_, theirs)| window.is_none_or(|ours| ours == *theirs))?;
        Some(Self { path: path.into(), window: theirs, may_be_larger: window.is_none(), own })
    }
}

/// What is wrong with the model of the server that lends it at `path`, if there is such a server.
pub(crate) fn fault_of_lender(path: &Path) -> Option<String> {
    if let (_, Line::Fault(fault)) = greet(path)? { Some(fault) } else { None }
}

fn connect(path: &Path) -> Option<(BufReader<UnixStream>, usize)> {
    if let (reader, Line::Window(window)) = greet(path)? { Some((reader, window)) } else { None }
}

fn greet(path: &Path) -> Option<(BufReader<UnixStream>, Line)> {
    let (mut reader, mut line) = (BufReader::new(UnixStream::connect(path).ok()?), String::new());
    reader.get_ref().set_read_timeout(Some(GREETING_PATIENCE)).and_then(|()| reader.read_line(&mut line)).ok()?;
    reader.get_ref().set_read_timeout(Some(Cancel::POLL)).ok()?;
    Some((reader, serde_json::from_str(&line).ok()?))
}

impl Responder for Borrowed {
    fn respond(&self, turn: &Turn, cancel: &Cancel, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
        let Some((mut reader, _)) = connect(&self.path).filter(|(reader, _)| send(reader.get_ref(), turn).is_ok())
        else {
            return self.own.respond(turn, cancel, on_text);
        };
        let mut line = Vec::new();
        loop {
            cancel.check()?;
            if reader.read_until(b'\n', &mut line).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                continue;
            }
            match serde_json::from_slice(&std::mem::take(&mut line)) {
                Ok(Line::Text(text)) => on_text(&text),
                Ok(Line::Done(outcome)) if self.may_be_larger && matches!(*outcome, Err(Error::Overflow { .. })) => {
                    return self.own.respond(turn, cancel, on_text);
                }
                Ok(Line::Done(outcome)) => return *outcome,
                _ => return Err(Error::Unavailable("the server that held the model has stopped".into())),
            }
        }
    }
}
