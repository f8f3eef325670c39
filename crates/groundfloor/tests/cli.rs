//! The real binary, on everything that must fail before a model is loaded.

// Clippy allows these in `#[test]` functions, but not in the helpers that they share.
#![allow(clippy::unwrap_used)]

use std::net::TcpListener;
use std::process::{Command, Stdio};

/// Runs the binary in a scratch folder that holds `file`, and returns its complaint.
///
/// The model does not exist, so any other complaint was made before the model was looked for.
fn complaint(arguments: &str, file: &[u8]) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("file"), file).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_groundfloor"))
        .args(arguments.split(' '))
        .args(["--model", "./absent.gguf"])
        .current_dir(&folder)
        .env("GROUNDFLOOR_HOME", folder.path())
        .env("GROUNDFLOOR_API_KEY", " ")
        .env_remove("GROUNDFLOOR_CONFIG")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
fn assert_says(complaint: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| complaint.contains(phrase)), "{phrases:?} not in: {complaint}");
}

#[test]
fn an_open_address_is_refused_without_a_key() {
    assert_says(&complaint("serve --port 0 --host 0.0.0.0", b""), &["refusing", "GROUNDFLOOR_API_KEY"]);
    assert_says(&complaint("serve --port 0 --config file", b"host = '::'"), &["refusing"]);
}

#[test]
fn a_key_variable_that_is_named_must_be_set() {
    let complaint = complaint("serve --port 0 --config file", b"key_env = 'sk_pasted_by_mistake'");
    assert_says(&complaint, &["key_env", "not set"]);
    assert!(!complaint.contains("sk_pasted"));
}

#[test]
fn a_busy_port_fails_first_and_a_flag_beats_the_file() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let config = format!("host = 'localhost'\nport = {}", address.port());
    assert_says(&complaint("serve --config file", config.as_bytes()), &[&address.to_string(), "--port"]);
    assert_says(&complaint("serve --config file --port 0", config.as_bytes()), &["absent.gguf"]);
}

#[test]
fn a_mistake_in_the_configuration_names_its_line() {
    for mistake in ["widnow = 1", "window = 0", "strategy = 'fast'", "host = 'a'", "allowed_origins = ['*']", "queue"] {
        let config = format!("\u{feff}port = 0\r\n\r\n{mistake}\r\n");
        assert_says(&complaint("serve --config file", config.as_bytes()), &["file: ", "line 3"]);
    }
}

#[test]
fn a_bad_file_is_named_with_its_line_or_field() {
    assert_says(&complaint("ask hi --tools file", b"[\r\n{\"name\": \"f\"},\r\n]"), &["file: ", "line 3"]);
    assert_says(&complaint("ask hi --tools file", b"[{\"name\": \"f\"}, {}]"), &["file: ", "tools[1].name"]);
    assert_says(&complaint("ask hi --schema file", b"{\n\"title\": \"caf\xe9\"}"), &["file: ", "line 2", "UTF-8"]);
    assert_says(&complaint("ask hi --schema file", b"[]"), &["file: ", "must be an object"]);
    assert_says(&complaint("ask hi --mcp file", b"{\"mcpServers\": {}},\n\"b\": {}}"), &["file: ", "line 1"]);
    assert_says(&complaint("gate file", b"{}\n{\"user\": \"caf\xe9\"}"), &["file: ", "line 2", "UTF-8"]);
    assert_says(&complaint("ask hi --tools nowhere.json", b""), &["nowhere.json: "]);
}

#[test]
fn files_with_a_byte_order_mark_and_the_example_configuration_are_accepted() {
    assert_says(&complaint("ask hi --tools file", "\u{feff}[\r\n{\"name\": \"f\"}]\r\n".as_bytes()), &["absent.gguf"]);
    let example = include_bytes!("../../../examples/groundfloor.toml");
    assert_says(&complaint("serve --port 0 --config file", example), &["absent.gguf"]);
}

#[test]
fn a_secret_in_the_address_of_an_mcp_server_is_never_printed() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let settings = format!(r#"{{"mcpServers": {{"a": {{"url": "http://{closed}/mcp?key=${{CARGO_PKG_NAME}}"}}}}}}"#);
    let complaint = complaint("ask hi --mcp file", settings.as_bytes());
    assert!(complaint.contains("no MCP server answers") && !complaint.contains("key=groundfloor"), "{complaint}");
}

#[test]
fn an_empty_request_is_refused() {
    assert_says(&complaint("ask", b""), &["nothing to ask"]);
}

#[test]
fn offline_covers_mcp_servers_and_the_gates_server() {
    // A name under `.invalid` can never resolve.
    let settings = br#"{"mcpServers": {"far": {"url": "http://mcp.invalid/mcp"}}}"#;
    assert_says(&complaint("ask hi --offline --mcp file", settings), &["far is left out", "offline"]);
    let gate = format!("gate {}/../../examples/cases.jsonl --url http://127.0.0.1:1", env!("CARGO_MANIFEST_DIR"));
    assert_says(&complaint(&format!("{gate} --config file"), b"offline = true"), &["while offline"]);
    assert_says(&complaint(&format!("{gate} --offline"), b""), &["while offline"]);
}

#[test]
fn an_error_cannot_drive_the_terminal() {
    let complaint = complaint("serve --config file", br#""\u001b[2J\u202e" = 1"#);
    assert!(complaint.contains("[2J") && !complaint.contains(['\u{1b}', '\u{202e}']), "{complaint}");
}

#[test]
fn a_reader_that_has_left_changes_no_exit_code() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut doctor = Command::new(env!("CARGO_BIN_EXE_groundfloor"));
    doctor.args(["doctor", "--config", "absent.toml"]).stdout(writer.try_clone().unwrap()).stderr(writer);
    assert_eq!(doctor.status().unwrap().code(), Some(1));
}
