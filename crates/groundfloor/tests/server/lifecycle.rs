//! Starting, stopping, and clients that leave.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use groundfloor::server::Settings;

use crate::harness::{Harness, PATIENCE, answer, echo, eventually, raw_status, refusal, saying, settings};

#[test]
fn health_is_200_only_once_ready() {
    let harness = Harness::loading(settings());
    refusal(harness.get("/health").send().unwrap(), 503, "model_loading");
    assert_eq!(harness.chat(&saying("Hi", false)).headers()["retry-after"], "1");
    harness.offer(echo);
    assert_eq!(harness.get("/health").send().unwrap().status(), 200);
}

#[test]
fn closing_the_socket_cancels_the_turn() {
    // A turn that has written nothing is what the server sees of one that is queued or reading its prompt.
    for (stream, has_written) in [(false, false), (false, true), (true, false), (true, true)] {
        let (report, reports) = mpsc::channel();
        let harness = Harness::serving(move |_, cancel, on_text| {
            if has_written {
                on_text("Half");
            }
            report.send("started").unwrap();
            eventually(|| cancel.check().is_err());
            report.send("cancelled").unwrap();
            Ok(answer(""))
        });
        let mut socket = harness.raw_chat(&saying("Hi", stream));
        assert_eq!(reports.recv_timeout(PATIENCE), Ok("started"));
        if stream && has_written {
            assert_eq!(raw_status(&mut socket), 200);
        }
        drop(socket);
        assert_eq!(reports.recv_timeout(PATIENCE), Ok("cancelled"), "stream {stream}, written {has_written}");
    }
}

#[test]
fn stopping_finishes_the_running_turn_and_takes_no_more() {
    let (release, released) = mpsc::channel();
    let released = Mutex::new(released);
    let harness = Harness::serving(move |_, cancel, on_text| {
        on_text("Half");
        released.lock().unwrap().recv_timeout(PATIENCE).unwrap();
        cancel.check().map(|()| answer("Half"))
    });
    let mut socket = harness.raw_chat(&saying("Hi", true));
    assert_eq!(raw_status(&mut socket), 200);

    let address = harness.server.address();
    let stopping = harness.runtime.spawn(harness.server.stop());
    eventually(|| TcpStream::connect(address).is_err());
    assert!(!stopping.is_finished());

    release.send(()).unwrap();
    let mut rest = String::new();
    socket.read_to_string(&mut rest).unwrap();
    assert!(rest.contains("data: [DONE]"), "{rest}");
    harness.runtime.block_on(stopping).unwrap();
}

#[test]
fn the_read_deadline_drops_a_half_sent_request_but_not_a_slow_turn() {
    let read_timeout = Duration::from_millis(500);
    let harness = Harness::with(Settings { read_timeout, ..settings() }, move |_, cancel, _| {
        std::thread::sleep(2 * read_timeout);
        cancel.check().map(|()| answer("At last"))
    });
    let mut socket = TcpStream::connect(harness.server.address()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(b"GET /health HTTP/1.1\r\nHo").unwrap();
    assert_eq!(harness.chat(&saying("Hi", false)).status(), 200);
    assert_eq!(socket.read(&mut [0]).unwrap(), 0);
}
