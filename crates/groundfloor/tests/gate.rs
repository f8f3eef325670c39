//! `groundfloor gate`, as a user runs it, against a scripted server on loopback.

#![cfg(test)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};
use tempfile::TempDir;

const KEY: &str = "key-for-the-mock";
const CASES: &str = r#"{"id": "a", "user": "wait", "tools": [{"name": "wait"}], "expect": "call", "name": "wait"}
{"id": "b", "user": "hello", "tools": [{"name": "wait"}], "expect": "no_call"}
"#;

/// A status line's tail, with any headers, and a body.
type Answer = (&'static str, String);

struct Server {
    url: String,
    /// The head and the body of each request.
    requests: Receiver<(String, Value)>,
}

/// Gives `answers` in order, then hangs up on every request. An empty status never answers.
fn serve(answers: Vec<Answer>) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        let (mut answers, mut held) = (answers.into_iter(), Vec::new());
        for stream in listener.incoming() {
            let mut reader = BufReader::new(stream.unwrap());
            let mut head = String::new();
            while reader.read_line(&mut head).unwrap() > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            let mut body = vec![0; length.parse().unwrap()];
            reader.read_exact(&mut body).unwrap();
            _ = sender.send((head, serde_json::from_slice(&body).unwrap()));
            match answers.next() {
                Some(("", _)) => held.push(reader),
                Some((status, body)) => {
                    write!(reader.get_mut(), "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}").unwrap();
                }
                None => {}
            }
        }
    });
    Server { url, requests }
}

fn words() -> Answer {
    ("200 OK", json!({"choices": [{"message": {"content": "Hello."}}]}).to_string())
}

fn call() -> Answer {
    let calls = json!([{"id": "1", "function": {"name": "wait", "arguments": "{}"}}]);
    ("200 OK", json!({"choices": [{"message": {"tool_calls": calls}}]}).to_string())
}

struct Scratch(TempDir);

struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Scratch {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("cases.jsonl"), CASES).unwrap();
        Self(folder)
    }

    fn gate(&self, arguments: &str) -> Ran {
        let output = Command::new(env!("CARGO_BIN_EXE_groundfloor"))
            .arg("gate")
            .args(arguments.split(' '))
            .current_dir(self.0.path())
            .env("MOCK_KEY", KEY)
            .env_remove("GROUNDFLOOR_CONFIG")
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    fn score(&self, server: &Server, flags: &str) -> Ran {
        self.gate(&format!("cases.jsonl --url {} {flags}", server.url))
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn a_server_is_sent_plain_requests_and_measured() {
    let server = serve(vec![call(), words()]);
    let flags = format!("--model big --key-env MOCK_KEY --pid {} --min 100% --json -", std::process::id());
    let ran = Scratch::new().score(&server, &flags);
    assert_eq!((ran.code, ran.stderr.as_str()), (0, "[1/2] a: passed\n[2/2] b: passed\n"));
    let (head, body) = server.requests.recv().unwrap();
    assert!(head.starts_with("POST /v1/chat/completions ") && head.contains(&format!("Bearer {KEY}")));
    assert_eq!(
        Vec::from_iter(body.as_object().unwrap().keys()),
        ["model", "messages", "tools", "max_tokens", "temperature"]
    );
    assert_eq!(json!([body["model"], body["max_tokens"], body["temperature"]]), json!(["big", 400, 0.0]));
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert!(report["runs"][0]["suites"][0]["cost"]["peak_bytes"].as_u64().unwrap() > 0);
}

#[test]
fn a_server_that_goes_away_stops_the_run_and_the_next_one_resumes_it() {
    let unavailable = || ("503 Service Unavailable", String::new());
    let (scratch, server) = (Scratch::new(), serve(vec![call(), unavailable(), unavailable(), words()]));
    let stopped = scratch.score(&server, "--out run");
    assert!(stopped.code == 1 && stopped.stderr.contains("stopped at case b"), "{}", stopped.stderr);
    assert!(scratch.score(&server, "--out run --strict").stderr.contains("cannot resume"));
    let resumed = scratch.score(&server, "--out run");
    assert!(resumed.stderr.contains("resuming: 1 of 2") && resumed.stdout.contains(" 2/2"), "{}", resumed.stderr);
    assert_eq!(server.requests.try_iter().count(), 4);
}

#[test]
fn a_server_that_hangs_up_earns_no_score() {
    let ran = Scratch::new().score(&serve(Vec::new()), "--min 0");
    assert!(ran.code == 1 && ran.stdout.is_empty() && ran.stderr.contains("cannot reach"), "{}", ran.stderr);
}

#[test]
fn a_refused_key_stops_the_run_and_is_not_shown() {
    let ran = Scratch::new().score(&serve(vec![("401 Unauthorized", format!("bad: {KEY}")); 2]), "--key-env MOCK_KEY");
    assert!(ran.code == 1 && ran.stderr.contains("401") && !ran.stderr.contains(KEY), "{}", ran.stderr);
}

#[test]
fn a_redirect_is_not_followed() {
    let server = serve(vec![("307 Temporary Redirect\r\nlocation: /elsewhere", String::new()); 2]);
    assert!(Scratch::new().score(&server, "-n 1").stderr.contains("redirects"));
    assert!(server.requests.try_iter().all(|(head, _)| !head.contains("elsewhere")));
}

#[test]
fn an_overflow_or_a_slow_reply_fails_only_its_case() {
    let overflow = json!({"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 9, "n_ctx": 8}});
    let server = serve(vec![("400 Bad Request", overflow.to_string()), ("", String::new()), words()]);
    let ran = Scratch::new().score(&server, "--timeout 1");
    assert_eq!((ran.code, ran.stderr.as_str()), (0, "[1/2] a: overflow\n[2/2] b: error\n"));
    assert!(ran.stdout.contains("gave no reply in 1 s"), "{}", ran.stdout);
}

#[test]
fn bars_set_the_exit_code_and_runs_are_reported_and_replayed() {
    let (scratch, server) = (Scratch::new(), serve(vec![call(), words(), words(), words()]));
    assert_eq!(scratch.score(&server, "--out good --label good").code, 0);
    let worse = scratch.score(&server, "--out bad --label bad --baseline good");
    assert!(worse.code == 3 && worse.stderr.contains("now failing: a"), "{}", worse.stderr);
    assert_eq!(scratch.gate("report good bad --html page --min 50%").code, 0);
    assert!(scratch.read("page").contains("groundfloor gate: good, bad"));
    assert_eq!(scratch.gate("report good bad --min call=1").code, 3);
    assert!(scratch.gate("cases.jsonl --replay bad").stdout.contains("FAILED a (no call)"));
}

#[test]
fn mistakes_are_found_before_a_model_loads() {
    let scratch = Scratch::new();
    std::fs::write(scratch.0.path().join("bad.jsonl"), format!("{CASES}{{}}")).unwrap();
    for (arguments, why) in [
        ("bad.jsonl", "bad.jsonl:3: "),
        ("cases.jsonl --out cases.jsonl", "not a run file"),
        ("cases.jsonl --html cases.jsonl", "left alone"),
        ("cases.jsonl --out same --json same", "a file of its own"),
        ("cases.jsonl --min cal=1", "no suite or group"),
        ("cases.jsonl --baseline absent", "absent"),
    ] {
        let ran = scratch.gate(&format!("{arguments} --model ./missing.gguf"));
        assert!(ran.code == 1 && ran.stderr.contains(why), "{}", ran.stderr);
    }
    assert_eq!(scratch.read("cases.jsonl"), CASES);
}
