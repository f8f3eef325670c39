//! Clients that take more than their share.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use groundfloor::server::Settings;

use crate::harness::*;

#[test]
fn large_bodies_share_a_bounded_memory_and_leave_room_for_small_ones() {
    let running = Arc::new(AtomicUsize::new(0));
    let counted = running.clone();
    let harness = Harness::serving(move |turn, cancel, _| {
        if turn.messages[0].text() != "Hi" {
            counted.fetch_add(1, Ordering::Relaxed);
            eventually(|| cancel.check().is_err());
        }
        Ok(answer("Hello"))
    });
    let large = saying(&"a".repeat(30 << 20), false);
    let held = [(); 2].map(|()| harness.raw_chat(&large));
    eventually(|| running.load(Ordering::Relaxed) == 2);
    refusal(harness.chat(&large), 429, "queue_full");

    let mut of_many_values = saying("Hi", false);
    of_many_values["metadata"] = vec![0; 900_000].into();
    refusal(harness.chat(&of_many_values), 429, "queue_full");
    let mut usual = saying("Hi", false);
    usual["user"] = "a".repeat(200_000).into();
    assert_eq!(harness.chat(&usual).status(), 200);

    drop(held);
    eventually(|| harness.chat(&of_many_values).status() == 200);
}

#[test]
fn a_client_that_stops_reading_is_dropped_and_does_not_keep_the_server_from_stopping() {
    let harness =
        Harness::with(Settings { read_timeout: Duration::from_millis(300), ..settings() }, |_, cancel, on_text| {
            (0..512).for_each(|_| on_text(&"a".repeat(64 << 10)));
            eventually(|| cancel.check().is_err());
            Ok(answer(""))
        });
    let mut stalled = harness.raw_chat(&saying("Hi", true));
    assert_eq!(raw_status(&mut stalled), 200);
    harness.runtime.block_on(async { tokio::time::timeout(PATIENCE / 2, harness.server.stop()).await }).unwrap();
    let mut rest = Vec::new();
    _ = stalled.read_to_end(&mut rest);
    assert!(rest.len() < 32 << 20);
}
