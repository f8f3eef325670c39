//! A large new catalog, brought by several clients at once.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use groundfloor_core::*;
use serde_json::json;

use crate::script::Script;

const TOOLS: usize = 1000;

#[derive(Default)]
struct Counting {
    embedded: AtomicUsize,
    /// Indexing stops after each step for as long as a test holds this.
    gate: Mutex<()>,
}

impl Embedder for Counting {
    fn embed(&self, texts: &[&str], _: &Cancel) -> Result<Vec<Vec<f32>>, Error> {
        Ok(vec![vec![1.0]; texts.len()])
    }

    fn embed_catalog(&self, texts: &[&str], cancel: &Cancel) -> Result<Vec<Vec<f32>>, Error> {
        self.embedded.fetch_add(texts.len(), Ordering::Relaxed);
        drop(self.gate.lock());
        self.embed(texts, cancel)
    }

    fn count(&self, _: &str) -> Option<usize> {
        Some(1)
    }
}

#[test]
fn it_is_indexed_once_while_other_turns_go_on_even_if_its_first_clients_leave() {
    let embedder = Arc::new(Counting::default());
    let (model, options) =
        (Script::calling("tool0", json!({})), FloorOptions { parallel: 1, ..FloorOptions::default() });
    let floor = Floor::new(Box::new(model), Some(Box::new(embedder.clone())), Calibration::default(), options);
    let tool = |number| Tool {
        name: format!("tool{number}"),
        description: String::new(),
        parameters: json!({}),
        ..Tool::default()
    };
    let take = |tools: usize, cancel: &Cancel| {
        let turn = Turn::new(vec![Message::User("Use tool0.".into())], (0..tools).map(tool).collect());
        floor.respond(&turn, cancel, &mut |_| {})
    };

    let (gate, leaving) = (embedder.gate.lock().unwrap(), Cancel::default());
    std::thread::scope(|scope| {
        let first_clients = [(); 4].map(|()| scope.spawn(|| take(TOOLS, &leaving)));
        while embedder.embedded.load(Ordering::Relaxed) == 0 {
            std::thread::yield_now();
        }
        assert!(take(0, &Cancel::default()).is_ok());
        leaving.cancel();
        drop(gate);
        assert!(first_clients.into_iter().all(|client| client.join().unwrap() == Err(Error::Cancelled)));
    });
    assert!(embedder.embedded.load(Ordering::Relaxed) < TOOLS);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| take(TOOLS, &Cancel::default()).unwrap());
        }
    });
    assert_eq!(embedder.embedded.load(Ordering::Relaxed), TOOLS);
}
