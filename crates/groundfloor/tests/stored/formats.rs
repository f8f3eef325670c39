//! What users stored with a released build opens whole. The samples in `released/` must never be regenerated.

use std::fs;

use groundfloor::{CalibrationFile, Config, Effect, Ledger};
use groundfloor_core::{Backend, Cancel, Message, Prompt};
use groundfloor_gate::{Journal, PlannerFiles, Run, RunFile, load};
use groundfloor_models::Store;

use crate::absent::Absent;
use crate::stored;

#[test]
fn calibrations() {
    for name in ["released/calibration-1.json", "released/calibration-2.json"] {
        let read = CalibrationFile::read(&stored(name)).unwrap();
        assert_eq!(serde_json::to_string(&read).unwrap(), fs::read_to_string(stored(name)).unwrap().trim_end());
    }
}

#[test]
fn configurations() {
    assert_eq!(Config::read(stored("released/groundfloor.toml")).unwrap().model.as_deref(), Some("smollm3-3b"));
    assert_eq!(Config::read(stored("released/ladder.toml")).unwrap().tiers.len(), 3);
}

#[test]
fn a_model_record_and_spending() {
    let home = tempfile::tempdir().unwrap();
    let models = home.path().join("models");
    fs::create_dir(&models).unwrap();
    fs::copy(stored("released/store/models/minilm-l6.json"), models.join("minilm-l6.json")).unwrap();
    fs::write(models.join("minilm-l6.gguf"), "GGUF").unwrap();
    let model = Store::at(home.path()).find("minilm-l6").unwrap().unwrap();
    assert_eq!(model.preset.unwrap().name, "minilm-l6");
    assert_eq!(Ledger::at(stored("released/store/spending.json")).spent("claude").unwrap(), 1.25);
}

#[test]
fn cases_and_a_run_that_resumes_on_them() {
    let cases = load(&[stored("released/cases.jsonl")], &PlannerFiles::default()).unwrap();
    assert_eq!(cases[0].turn.tools[0].effect, Some(Effect::Destroys));
    let whole = Run::read(&stored("released/run.jsonl")).unwrap();
    assert_eq!(whole.rows.iter().map(|row| row.is_wrong_call()).collect::<Vec<_>>(), [false, true]);

    let copy = tempfile::NamedTempFile::new().unwrap();
    fs::copy(stored("released/run.jsonl"), copy.path()).unwrap();
    let mut resumed = Run { rows: Vec::new(), ..whole.clone() };
    RunFile::open(copy.path(), &mut resumed, &cases).unwrap();
    assert_eq!(resumed, whole);
}

#[test]
fn a_recorded_folder() {
    let cases = load(&[stored("released/record/cases.jsonl")], &PlannerFiles::default()).unwrap();
    assert_eq!((cases.len(), cases[0].turn.tools[0].name.as_str()), (1, "start_timer"));
}

#[test]
fn a_journal() {
    let copy = tempfile::NamedTempFile::new().unwrap();
    fs::copy(stored("released/journal"), copy.path()).unwrap();
    let journal = Journal::open(copy.path(), "0123abcd", Box::new(Absent { window: 4096 })).unwrap();
    let prompt = Prompt { messages: vec![Message::User("hi".into())], ..Prompt::default() };
    assert_eq!(journal.urge_to_call(&prompt, &Cancel::default()).unwrap().value, -2.5);
}
