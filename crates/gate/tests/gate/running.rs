use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use groundfloor_core::{Cancel, Error, Reply, Responder, Turn};
use groundfloor_gate::{Case, Kind, Meter, Outcome, Recording, Row, Rules, Run, RunFile, Runner};
use serde_json::json;

use crate::{cases, folder, row, says};

struct Script(Mutex<Vec<Result<Reply, Error>>>);

impl Responder for Script {
    fn respond(&self, _: &Turn, _: &Cancel, _: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
        self.0.lock().unwrap().remove(0)
    }
}

fn three() -> Vec<Case> {
    cases(&["a", "b", "c"].map(|id| json!({"id": id, "expect": "ask"})))
}

fn empty_run(window: &str) -> Run {
    Run { label: "mine".into(), settings: [("window".into(), window.into())].into(), rows: Vec::new() }
}

/// Runs what the file lacks, and gives how many rows it had.
fn finish(path: &Path, all: &[Case]) -> usize {
    let mut run = empty_run("1");
    let mut file = RunFile::open(path, &mut run, all).unwrap();
    for case in &all[run.rows.len()..] {
        file.append(&row(case, says("Où ça?"), Rules::default())).unwrap();
    }
    run.rows.len()
}

#[test]
fn an_error_fails_its_case_only_while_the_responder_still_answers() {
    let broken = || Err(Error::Backend("broken".into()));
    let overflow = Err(Error::Overflow { needed: 9, window: 8 });
    let script =
        vec![overflow, broken(), Ok(says("Hi")), Err(Error::Busy), Ok(says("Who?")), Ok(says("")), broken(), broken()];
    let script = Script(Mutex::new(script));
    let (mut runner, case) = (Runner::new(&script, None), &three()[0]);
    let mut next = || {
        let row = Row::judge(case, runner.ask(case)?, Rules::default());
        Ok::<_, groundfloor_gate::Error>((row.failure.map(|failure| failure.kind), row.exchanges[0].cold))
    };
    assert_eq!(next().unwrap(), (Some(Kind::Overflow), false));
    assert_eq!(next().unwrap(), (Some(Kind::Error), false));
    assert_eq!(next().unwrap(), (None, true));
    assert_eq!(next().unwrap(), (Some(Kind::WrongDecision), false));
    assert_eq!(next().unwrap_err().to_string(), "stopped at case a, which is left unscored: broken");
}

#[test]
fn the_meter_sees_cpu_time_and_memory_that_is_freed_before_the_reply() {
    struct Hog;
    impl Responder for Hog {
        fn respond(&self, _: &Turn, _: &Cancel, _: &mut dyn FnMut(&str)) -> Result<Reply, Error> {
            let memory = vec![1u8; 64 << 20];
            let start = Instant::now();
            while start.elapsed() < Duration::from_millis(500) {
                std::hint::black_box(&memory);
            }
            Ok(says(""))
        }
    }
    let exchange = Runner::new(&Hog, Some(Meter::watch(std::process::id()).unwrap())).ask(&three()[0]).unwrap();
    assert!(exchange.cpu_seconds.unwrap() > 0.0 && exchange.peak_bytes.unwrap() > 64 << 20, "{exchange:?}");
}

#[test]
fn a_run_cut_at_any_byte_after_its_header_resumes_to_the_same_file() {
    let (root, all) = (folder(&[]), three());
    let path = root.path().join("run");
    finish(&path, &all);
    let whole = std::fs::read(&path).unwrap();
    let line_ends: Vec<usize> = (0..whole.len()).filter(|&at| whole[at] == b'\n').collect();
    for cut in line_ends[0]..=whole.len() {
        std::fs::write(&path, &whole[..cut]).unwrap();
        assert_eq!(finish(&path, &all), line_ends[1..].iter().filter(|&&end| end <= cut).count());
        assert_eq!(std::fs::read(&path).unwrap(), whole, "cut at {cut}");
    }
}

#[test]
fn a_file_that_cannot_be_resumed_is_left_as_it_is() {
    let root = folder(&[("notes", "my notes"), ("future", "{\"groundfloor_run\": 2}\n")]);
    finish(&root.path().join("run"), &three());
    let changed = cases(&["a", "b", "c"].map(|id| json!({"id": id, "expect": "refuse"})));
    for (name, window, all, why) in [
        ("notes", "1", three(), "not a run file"),
        ("future", "1", three(), "has format 2"),
        ("run", "2", three(), "`window` is 1, not 2"),
        ("run", "1", changed, "\"a\" has changed"),
    ] {
        let path = root.path().join(name);
        let before = std::fs::read(&path).unwrap();
        let error = RunFile::open(&path, &mut empty_run(window), &all).err().unwrap().to_string();
        assert!(error.contains(why), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}

#[test]
fn two_runs_cannot_share_a_file() {
    let root = folder(&[]);
    let open = || RunFile::open(&root.path().join("run"), &mut empty_run("1"), &[]);
    let _first = open().unwrap();
    assert!(open().err().unwrap().to_string().contains("another run"));
}

#[test]
fn a_run_file_replays_under_new_labels_but_not_for_new_requests() {
    let root = folder(&[]);
    finish(&root.path().join("run"), &three());
    let recording = Recording::read(&root.path().join("run")).unwrap();
    let edited = cases(&[json!({"id": "a", "expect": "refuse"}), json!({"id": "b", "expect": "ask", "user": "new"})]);
    assert_eq!(recording.replay(&edited[0]).unwrap().outcome, Outcome::Reply(Box::new(says("Où ça?"))));
    assert!(recording.replay(&edited[1]).is_err());
}

#[test]
fn a_log_replays_its_replies_and_its_errors() {
    let log = r#"{"id": "a", "replies": [{"content": "Who?"}], "seconds": [2.5]}
        {"id": "b", "replies": [], "error": "HTTP Error 400"}"#;
    let (recording, all) = (Recording::read(&folder(&[("log", log)]).path().join("log")).unwrap(), three());
    let first = recording.replay(&all[0]).unwrap();
    assert_eq!((first.outcome, first.seconds), (Outcome::Reply(Box::new(says("Who?"))), Some(2.5)));
    assert_eq!(recording.replay(&all[1]).unwrap().outcome, Outcome::Error("HTTP Error 400".into()));
    assert!(!recording.holds(&all[2]));
}
