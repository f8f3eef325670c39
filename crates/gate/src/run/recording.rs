//! Replies from an earlier run, to be judged again with no model.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use groundfloor_core::text::decode;
use groundfloor_wire::chat::parse_reply;
use serde::Deserialize;
use serde_json::{Value, json};

use super::file::MARK;
use crate::{Case, Error, Exchange, Fingerprint, Outcome, Run, input};

/// A run file, or a log of `{"id", "replies": [an OpenAI assistant message]}` lines.
pub struct Recording {
    path: PathBuf,
    /// The label of the run file, if it is one.
    pub label: Option<String>,
    by_id: HashMap<String, Vec<Recorded>>,
}

struct Recorded {
    /// The request's fingerprint. A log has none.
    request: Option<String>,
    exchange: Exchange,
}

#[derive(Deserialize)]
struct LogLine {
    id: String,
    replies: Vec<Value>,
    #[serde(default)]
    seconds: Vec<f64>,
    error: Option<String>,
}

impl Recording {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let bytes = std::fs::read(path).map_err(|error| Error::file(path, error))?;
        // A run file's last line may be torn, so only the first is looked at here.
        let first = bytes.split(|&byte| byte == b'\n').find(|line| !line.trim_ascii().is_empty()).unwrap_or_default();
        let is_run = decode(first).and_then(|line| input::object(&line)).is_ok_and(|json| json.get(MARK).is_some());
        let mut by_id: HashMap<String, Vec<Recorded>> = HashMap::new();
        let mut label = None;
        if is_run {
            let run = Run::read(path)?;
            label = Some(run.label);
            for row in run.rows {
                if let Ok([exchange]) = <[Exchange; 1]>::try_from(row.exchanges) {
                    by_id
                        .entry(row.id)
                        .or_default()
                        .push(Recorded { request: Some(row.fingerprint.request), exchange });
                }
            }
        } else {
            input::read_lines(path, |_, value| {
                let line: LogLine = input::typed(value)?;
                let recorded = Recorded { request: None, exchange: line.exchange(by_id.is_empty())? };
                match by_id.insert(line.id.clone(), vec![recorded]) {
                    Some(_) => Err(format!("a second reply for {:?}", line.id)),
                    None => Ok(()),
                }
            })?;
        }
        Ok(Self { path: path.to_owned(), label, by_id })
    }

    pub fn holds(&self, case: &Case) -> bool {
        self.by_id.contains_key(&case.id)
    }

    /// What a case expects may have changed since, but not what it asks.
    pub fn replay(&self, case: &Case) -> Result<Exchange, Error> {
        let request = Fingerprint::of(case).request;
        let mut candidates = self.by_id.get(&case.id).into_iter().flatten();
        let found = candidates.find(|recorded| recorded.request.as_ref().is_none_or(|hash| *hash == request));
        found.map(|recorded| recorded.exchange.clone()).ok_or_else(|| {
            Error::file(&self.path, format!("holds no reply to the case {:?} as it now stands", case.id))
        })
    }
}

impl LogLine {
    fn exchange(&self, cold: bool) -> Result<Exchange, String> {
        let outcome = match (self.replies.as_slice(), &self.error) {
            (_, Some(error)) => Outcome::Error(error.clone()),
            ([message], None) => {
                let body = json!({"choices": [{"message": message}]}).to_string();
                Outcome::Reply(Box::new(parse_reply(body.as_bytes()).map_err(|error| error.to_string())?))
            }
            _ => return Err("`replies` must hold one message; a multi-turn task cannot be replayed".into()),
        };
        Ok(Exchange { outcome, cold, seconds: self.seconds.first().copied(), cpu_seconds: None, peak_bytes: None })
    }
}
