//! Recent responses and their items, for clients that send an id in place of the history. It lives in memory alone.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

/// What the store's own bookkeeping takes for each id.
const OVERHEAD_BYTES: usize = 160;

pub struct Store {
    most_bytes: usize,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    /// Under a response's id, its whole conversation as a JSON array of items. Under an item's id, the item.
    texts: HashMap<String, Arc<str>>,
    /// The one used longest ago comes first.
    order: VecDeque<String>,
    bytes: usize,
}

impl Store {
    pub fn new(most_bytes: usize) -> Self {
        Self { most_bytes, kept: Mutex::default() }
    }

    pub(super) fn get(&self, id: &str) -> Option<Value> {
        let mut kept = self.kept();
        let text = kept.texts.get(id)?.clone();
        let id = kept.order.iter().rposition(|other| other == id).and_then(|at| kept.order.remove(at))?;
        kept.order.push_back(id);
        drop(kept);
        serde_json::from_str(&text).ok()
    }

    pub(super) fn put(&self, id: &str, value: &Value) {
        let (text, mut kept) = (Arc::<str>::from(value.to_string()), self.kept());
        if text.len() + OVERHEAD_BYTES > self.most_bytes {
            return;
        }
        kept.bytes += text.len() + OVERHEAD_BYTES;
        kept.texts.insert(id.into(), text);
        kept.order.push_back(id.into());
        while kept.bytes > self.most_bytes
            && let Some(oldest) = kept.order.pop_front()
        {
            kept.bytes -= kept.texts.remove(&oldest).map_or(0, |text| text.len() + OVERHEAD_BYTES);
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
        ["a", "b", "c"].iter().for_each(|id| store.put(id, &value));
        store.get("a");
        store.put("d", &value);
        store.put("huge", &"x".repeat(4000).into());
        assert_eq!(["a", "b", "c", "d", "huge"].map(|id| store.get(id).is_some()), [true, false, true, true, false]);
    }
}
