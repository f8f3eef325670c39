//! Models that are already on this machine, and names that lead nowhere.

use std::fs;

use groundfloor_models::Precision;
use serde_json::json;

use crate::mock_hub::MockHub;
use crate::tiny::{Tiny, WEIGHTS};
use crate::{assert_fails, engine};

#[test]
fn a_folder_is_imported_once_and_again_when_it_changes() {
    let (store, tiny) = (MockHub::start(), Tiny::new("qwen2"));
    let fetch = || {
        let mut last = None;
        let model = store.store.fetch(tiny.folder().to_str().unwrap(), &mut |step| last = Some(step)).unwrap();
        (model, last.map(|step| step.done == step.total))
    };
    let (model, finished) = fetch();
    assert_eq!((model.name.as_str(), finished), ("tiny", Some(true)));
    assert_eq!(fetch(), (model.clone(), None));

    tiny.edit("tokenizer_config.json", |settings| settings["chat_template"] = json!("changed"));
    let (changed, finished) = fetch();
    assert_eq!((&changed.path, finished), (&model.path, Some(true)));
    assert!(changed.verify().unwrap() && model.verify().is_err());
    assert_eq!(engine::load_vocabulary(&model.path).meta_val_str("tokenizer.chat_template").unwrap(), "changed");
}

#[test]
fn namesakes_are_kept_apart_and_removed_without_touching_their_folders() {
    let (hub, kept, gone) = (MockHub::start(), Tiny::new("llama"), Tiny::new("qwen2"));
    let [first, second] = [&kept, &gone].map(|tiny| hub.fetch(tiny.folder().to_str().unwrap()).unwrap());
    assert_ne!(first.path, second.path);
    drop(gone);
    let stored = hub.store.list().unwrap();
    assert_eq!(stored.len(), 2);
    for model in stored {
        hub.store.remove(&model.spec, &mut |_| {}).unwrap();
    }
    assert!(!first.path.exists() && !second.path.exists() && kept.file(WEIGHTS).exists());
}

#[test]
fn a_gguf_is_used_where_it_is() {
    let (hub, tiny) = (MockHub::start(), Tiny::new("llama"));
    let path = tiny.import(Precision::Q4).unwrap();
    let model = hub.fetch(path.to_str().unwrap()).unwrap();
    assert_eq!((model.name.as_str(), &model.path), ("tiny", &path));
    assert_fails(hub.store.remove(path.to_str().unwrap(), &mut |_| {}), "not in the store");
    assert!(path.exists() && !hub.store.home().exists());

    fs::write(&path, "GG").unwrap();
    assert_fails(hub.fetch(path.to_str().unwrap()), "not a GGUF file");
}

#[test]
fn mistaken_names_are_explained_without_asking_the_hub() {
    let hub = MockHub::start();
    for (spec, words) in [
        ("smolm3-3b", "give a preset (smollm3-3b, "),
        ("", "unknown model"),
        ("missing.gguf", "no such file"),
        ("models/missing.gguf", "no such file"),
        ("./missing", "no such file"),
        ("a/b/c", "no such file"),
    ] {
        assert_fails(hub.fetch(spec), words);
    }
    assert!(hub.state().requests.is_empty());
}
