//! Pulling from a hub that sometimes misbehaves.

use std::sync::mpsc;
use std::{fs, thread};

use groundfloor_models::{Stage, TEST_MODEL};
use serde_json::json;

use crate::mock_hub::{Fault, MockHub, TOKEN};
use crate::tiny::Tiny;
use crate::{assert_fails, engine};

const REPO: &str = "acme/model";

fn gguf(filler: u8) -> Vec<u8> {
    b"GGUF".iter().copied().chain((0..5000).map(|index| (index % 251) as u8 ^ filler)).collect()
}

fn hub_with(faults: impl IntoIterator<Item = Fault>) -> MockHub {
    let hub = MockHub::start();
    hub.offer(REPO, "model.gguf", &gguf(0));
    hub.state().faults.extend(faults);
    hub
}

/// A hub whose store holds the first 1000 bytes from a fetch that failed.
fn interrupted() -> MockHub {
    let hub = hub_with([Fault::HangUpAfter(1000)].into_iter().chain(vec![Fault::Status(503); 5]));
    assert_fails(hub.fetch(REPO), "503");
    hub.state().requests.clear();
    hub
}

fn fetched(hub: &MockHub, spec: &str) -> Vec<u8> {
    fs::read(hub.fetch(spec).unwrap().path).unwrap()
}

fn offsets(hub: &MockHub) -> Vec<Option<usize>> {
    hub.file_requests().iter().map(|request| request.offset).collect()
}

fn offer_folder(hub: &MockHub, repo: &str, tiny: &Tiny) {
    for file in fs::read_dir(tiny.folder()).unwrap().flatten() {
        hub.offer(repo, file.file_name().to_str().unwrap(), &fs::read(file.path()).unwrap());
    }
}

fn staging_is_empty(hub: &MockHub) -> bool {
    fs::read_dir(hub.store.home().join("staging")).unwrap().next().is_none()
}

#[test]
fn a_stored_model_needs_no_network() {
    let hub = hub_with([]);
    assert_eq!(fetched(&hub, REPO), gguf(0));
    hub.state().requests.clear();
    assert_eq!(hub.fetch(REPO).unwrap().name, REPO);
    assert!(hub.state().requests.is_empty());
}

#[test]
fn a_flaky_connection_is_resumed_for_as_long_as_it_gains() {
    let hub = hub_with(vec![Fault::HangUpAfter(1000); 4]);
    assert_eq!(fetched(&hub, REPO), gguf(0));
    assert_eq!(offsets(&hub), [None, Some(1000), Some(2000), Some(3000), Some(4000)]);
}

#[test]
fn a_partial_file_is_no_model_and_the_next_fetch_resumes_it() {
    let hub = interrupted();
    assert_eq!(hub.store.find(REPO).unwrap(), None);
    assert_eq!(hub.store.list().unwrap(), []);
    assert_eq!(fetched(&hub, REPO), gguf(0));
    assert_eq!(offsets(&hub), [Some(1000)]);
}

#[test]
fn only_the_right_range_is_appended() {
    for (fault, requests) in [(Fault::IgnoreRange, 2), (Fault::WrongRange, 3), (Fault::Status(416), 3)] {
        let hub = hub_with([Fault::HangUpAfter(1000), fault]);
        assert_eq!(fetched(&hub, REPO), gguf(0));
        assert_eq!(hub.file_requests().len(), requests);
    }
}

#[test]
fn a_file_that_changed_on_the_hub_starts_over() {
    let hub = interrupted();
    hub.offer(REPO, "model.gguf", &gguf(1));
    assert_eq!(fetched(&hub, REPO), gguf(1));
    assert_eq!(offsets(&hub), [None]);
}

#[test]
fn a_spoiled_partial_file_starts_over() {
    let hub = interrupted();
    let only_child = |folder| fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    fs::write(only_child(only_child(hub.store.home().join("staging"))), [0; 1000]).unwrap();
    assert_eq!(fetched(&hub, REPO), gguf(0));
    assert_eq!(offsets(&hub), [Some(1000), None]);
}

#[test]
fn an_unfinished_download_can_be_removed() {
    let hub = interrupted();
    hub.store.remove(REPO, &mut |_| {}).unwrap();
    assert!(staging_is_empty(&hub));
}

#[test]
fn wrong_or_surplus_bytes_are_discarded() {
    for body in [gguf(1), [gguf(0), gguf(0)].concat()] {
        let hub = hub_with([Fault::Body(body)]);
        assert_fails(hub.fetch(REPO), "checksum");
        assert!(staging_is_empty(&hub));
        assert_eq!(fetched(&hub, REPO), gguf(0));
    }
}

#[test]
fn small_files_are_verified_too() {
    let (hub, tiny) = (MockHub::start(), Tiny::new("llama"));
    offer_folder(&hub, REPO, &tiny);
    let config = fs::read(tiny.file("config.json")).unwrap();
    hub.state().faults.push_back(Fault::Body(config.to_ascii_uppercase()));
    assert_fails(hub.fetch(REPO), "config.json does not match");
}

#[test]
fn the_token_goes_to_the_hub_alone() {
    let mirror = hub_with([]);
    // A second hop within the other host must not bring the token back.
    mirror.state().faults.push_back(Fault::RedirectTo(mirror.url.clone()));
    let hub = hub_with([Fault::RedirectTo(mirror.url.clone())]);
    assert_eq!(fetched(&hub, REPO), gguf(0));
    assert!(hub.state().requests.iter().all(|request| request.has_token));
    assert_eq!(mirror.file_requests().iter().map(|request| request.has_token).collect::<Vec<_>>(), [false, false]);

    let error = hub.fetch("acme/gated").unwrap_err();
    assert!(error.to_string().contains("403"));
    assert!(!format!("{error} {error:?} {:?}", hub.store).contains(TOKEN));
}

#[test]
fn file_names_cannot_leave_the_store() {
    let hub = MockHub::start();
    let outside = hub.store.home().with_file_name("outside.gguf");
    for name in ["../../../outside.gguf", outside.to_str().unwrap(), r"..\..\..\outside.gguf"] {
        hub.offer(REPO, name, &gguf(0));
        assert_fails(hub.fetch(&format!("{REPO}:{name}")), "holds no model");
    }
    assert!(hub.file_requests().is_empty() && !outside.exists());
}

#[test]
fn one_gguf_of_several_is_chosen() {
    let hub = MockHub::start();
    hub.offer(REPO, "m-IQ4_0.gguf", &gguf(1));
    hub.offer(REPO, "m-Q5_K_M.gguf", &gguf(2));
    hub.offer(REPO, "mmproj-Q4_0.gguf", &gguf(3));
    assert_fails(hub.fetch(REPO), "m-IQ4_0.gguf, m-Q5_K_M.gguf");
    hub.offer(REPO, "m-Q4_0.gguf", &gguf(4));
    assert_eq!(fetched(&hub, REPO), gguf(4));
    assert_eq!(fetched(&hub, "acme/model:q5_k_m"), gguf(2));
    assert_eq!(fetched(&hub, "acme/model:m-IQ4_0.gguf"), gguf(1));
}

#[test]
fn a_preset_takes_the_first_source_on_offer() {
    let hub = MockHub::start();
    assert_fails(hub.fetch(TEST_MODEL), "HuggingFaceTB/SmolLM2-135M-Instruct is not available");

    let tiny = Tiny::new("llama");
    tiny.shard();
    offer_folder(&hub, "HuggingFaceTB/SmolLM2-135M-Instruct", &tiny);
    assert_eq!(engine::load(&hub.fetch(TEST_MODEL).unwrap().path).n_vocab(), 288);
    assert!(staging_is_empty(&hub), "the safetensors are deleted");

    hub.store.remove(TEST_MODEL, &mut |_| {}).unwrap();
    hub.offer("bartowski/SmolLM2-135M-Instruct-GGUF", "SmolLM2-135M-Instruct-Q8_0.gguf", &gguf(0));
    assert_eq!(fetched(&hub, TEST_MODEL), gguf(0));
}

#[test]
fn safetensors_are_imported_at_the_quantization_that_is_named() {
    let (hub, tiny) = (MockHub::start(), Tiny::new("llama"));
    offer_folder(&hub, REPO, &tiny);
    assert_eq!(fetched(&hub, "acme/model:Q4_0"), fetched(&hub, REPO));
    assert!(fetched(&hub, "acme/model:q8_0").len() > fetched(&hub, REPO).len());
    assert_fails(hub.fetch("acme/model:Q5_K_M"), "Q4_0 or Q8_0");
}

#[test]
fn an_unknown_architecture_is_refused_before_its_weights_are_downloaded() {
    let (hub, tiny) = (MockHub::start(), Tiny::new("llama"));
    tiny.edit("config.json", |config| config["model_type"] = json!("mamba"));
    offer_folder(&hub, REPO, &tiny);
    assert_fails(hub.fetch(REPO), "use a GGUF");
    assert!(hub.file_requests().iter().all(|request| request.path.ends_with(".json")));
    assert!(staging_is_empty(&hub));
}

#[test]
fn a_second_fetch_waits_for_the_first_and_shares_its_download() {
    let hub = hub_with([]);
    let (waiting, is_waiting) = mpsc::channel();
    thread::scope(|scope| {
        let hub = &hub;
        let mut waiting = Some(waiting);
        let mut second = None;
        let first = hub.store.fetch(REPO, &mut |_| {
            let Some(waiting) = waiting.take() else { return };
            second = Some(scope.spawn(move || hub.store.fetch(REPO, &mut |step| waiting.send(step.stage).unwrap())));
            assert_eq!(is_waiting.recv().unwrap(), Stage::Waiting);
        });
        assert_eq!(first.unwrap(), second.unwrap().join().unwrap().unwrap());
    });
    assert_eq!(hub.file_requests().len(), 1);
}

#[test]
fn a_file_that_the_user_put_in_the_store_is_not_removed() {
    let hub = hub_with([]);
    let own = hub.fetch(REPO).unwrap().path.with_file_name("mine.gguf");
    fs::write(&own, gguf(1)).unwrap();
    assert!(hub.store.remove("mine", &mut |_| {}).is_err() && own.exists());
}

#[test]
fn a_cut_or_outdated_model_is_fetched_again_and_a_newer_one_left_alone() {
    let hub = hub_with([]);
    let path = hub.fetch(REPO).unwrap().path;
    fs::write(&path, b"GGUF").unwrap();
    assert_eq!(fetched(&hub, REPO), gguf(0));

    let set_format = |format: u32| {
        let manifest = json!({"format": format, "id": REPO, "origin": REPO, "bytes": gguf(0).len()});
        fs::write(path.with_extension("json"), manifest.to_string()).unwrap();
    };
    set_format(0);
    hub.fetch(REPO).unwrap();
    assert_eq!(hub.file_requests().len(), 3);
    set_format(1000);
    assert_fails(hub.fetch(REPO), "newer groundfloor");
    hub.store.remove(REPO, &mut |_| {}).unwrap();
    assert!(!path.exists());
}

#[test]
fn a_flipped_bit_is_found_and_a_verified_fetch_mends_it() {
    let hub = hub_with([]);
    let model = hub.fetch(REPO).unwrap();
    assert!(model.verify().unwrap());
    let mut damaged = gguf(0);
    damaged[3000] ^= 1;
    fs::write(&model.path, damaged).unwrap();
    assert!(model.verify().unwrap_err().to_string().contains("damaged"));
    assert!(hub.store.fetch_verified(REPO, &mut |_| {}).unwrap().verify().unwrap());
    assert_eq!(fetched(&hub, REPO), gguf(0));
}

#[test]
fn a_presets_weights_are_known_by_their_source_and_never_by_a_name() {
    let (hub, source) = (MockHub::start(), "bartowski/HuggingFaceTB_SmolLM3-3B-GGUF");
    hub.offer(source, "HuggingFaceTB_SmolLM3-3B-Q4_0.gguf", &gguf(0));
    hub.offer(source, "HuggingFaceTB_SmolLM3-3B-Q8_0.gguf", &gguf(1));
    hub.offer("acme/smollm3-3b", "smollm3-3b.gguf", &gguf(2));
    let namesake = hub.store.home().join("smollm3-3b.gguf");
    let stored = hub.fetch("smollm3-3b").unwrap().path;
    fs::write(&namesake, gguf(2)).unwrap();

    let preset_of = |spec: &str| hub.fetch(spec).unwrap().preset.map(|preset| preset.name);
    for spec in ["smollm3-3b", &format!("{source}:Q8_0"), stored.to_str().unwrap()] {
        assert_eq!(preset_of(spec), Some("smollm3-3b"), "{spec}");
    }
    assert_eq!([preset_of("acme/smollm3-3b"), preset_of(namesake.to_str().unwrap())], [None, None]);
}
