//! The calls that were put to users, so that a yes makes exactly the call that was shown.
//!
//! The APIs keep no state, and a client sends back only the question's words. So the calls are kept here, in memory,
//! under those words and the request that they answered. If they have been forgotten, the call is drafted again.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};

use lru::LruCache;

use super::history::reply_and_what_it_answers;
use crate::request::Request;
use crate::{Call, Message};

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

pub struct Confirmations {
    calls: Mutex<LruCache<u64, Vec<Call>>>,
    hasher: RandomState,
}

impl Default for Confirmations {
    fn default() -> Self {
        Self { calls: Mutex::new(LruCache::new(REMEMBERED)), hasher: RandomState::new() }
    }
}

impl Confirmations {
    pub(super) fn remember(&self, request: &Request, question: &str, calls: &[Call]) {
        self.calls().put(self.key(&request.messages, question), calls.to_vec());
    }

    /// The calls that the user's last message replies to, if the tools on offer still take them.
    pub(super) fn pending(&self, request: &Request) -> Option<Vec<Call>> {
        let (at, question) = reply_and_what_it_answers(&request.messages)?;
        let calls = self.calls().get(&self.key(&request.messages[..at], question))?.clone();
        let is_valid = |call: &Call| {
            let tool = request.catalog.position(&call.name).filter(|tool| request.offered.contains(tool));
            tool.is_some_and(|tool| request.tool(tool).schema.check(&call.arguments).is_ok())
        };
        calls.iter().all(is_valid).then_some(calls)
    }

    /// A client may trim the question or write its JSON again, and may change the clock in its system prompt.
    fn key(&self, before: &[Message], question: &str) -> u64 {
        let question = match serde_json::from_str::<serde_json::Value>(question) {
            Ok(json) => json.to_string(),
            Err(_) => question.trim().to_owned(),
        };
        self.hasher.hash_one((Message::last_request(before), question))
    }

    fn calls(&self) -> MutexGuard<'_, LruCache<u64, Vec<Call>>> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
