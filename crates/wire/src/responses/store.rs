//! Recent responses and their items, for clients that send an id in place of the history. It lives in memory alone.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use serde_json::Value;

/// What the store's own bookkeeping takes for each id.
const OVERHEAD_BYTES: usize = 160;

pub struct Store {
    most_bytes: usize,
    kept: Mutex<Kept>,
}

struct Kept {
    /// Under a response's id, its whole conversation as a JSON array of items. Under an item's id, the item.
    entries: LruCache<String, Entry>,
    bytes: usize,
}

#[derive(Clone)]
struct Entry {
    json: Arc<str>,
    local_only: bool,
}

impl Store {
    pub fn new(most_bytes: usize) -> Self {
        Self { most_bytes, kept: Mutex::new(Kept { entries: LruCache::unbounded(), bytes: 0 }) }
    }

    /// The value, and whether it must stay on this machine.
    pub(super) fn get(&self, id: &str) -> Option<(Value, bool)> {
        let Entry { json, local_only } = self.kept().entries.get(id)?.clone();
        Some((serde_json::from_str(&json).ok()?, local_only))
    }

    pub(super) fn put(&self, id: &str, value: &Value, local_only: bool) {
        let json = Arc::<str>::from(value.to_string());
        if json.len() + OVERHEAD_BYTES > self.most_bytes {
            return;
        }
        let mut kept = self.kept();
        kept.bytes += json.len() + OVERHEAD_BYTES;
        kept.entries.put(id.into(), Entry { json, local_only });
        while kept.bytes > self.most_bytes
            && let Some((_, oldest)) = kept.entries.pop_lru()
        {
            kept.bytes -= oldest.json.len() + OVERHEAD_BYTES;
        }
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_longest_ago_makes_room() {
        let (store, value) = (Store::new(3 * 1200), Value::from("x".repeat(1000)));
        ["a", "b", "c"].iter().for_each(|id| store.put(id, &value, false));
        store.get("a");
        store.put("d", &value, false);
        store.put("huge", &"x".repeat(4000).into(), false);
        assert_eq!(["a", "b", "c", "d", "huge"].map(|id| store.get(id).is_some()), [true, false, true, true, false]);
    }
}
