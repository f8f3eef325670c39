//! The default model's answers on our own cases, replayed through today's pipeline and heads. No model is needed.
//!
//! After a change to a prompt, `make ratchet` records the journal again.

use std::fs;

use groundfloor::{CalibrationFile, Floor, FloorOptions, Options};
use groundfloor_core::{Backend, Cancel, Embedder, Responder};
use groundfloor_gate::{Exchange, Journal, Outcome, PlannerFiles, Row, Rules, load};

use crate::absent::Absent;
use crate::stored;

/// What the pipeline has reached. Tighten these whenever it does better.
const RIGHT: usize = 19;
const WRONG_CALLS: usize = 1;

const WINDOW: usize = 8192;

#[test]
fn accuracy_does_not_fall_and_wrong_calls_do_not_rise() {
    let (journal, copy) = (stored("ratchet/journal"), tempfile::NamedTempFile::new().unwrap());
    let (path, backend, embedder): (_, Box<dyn Backend>, Box<dyn Embedder>) = if std::env::var_os("RECORD").is_some() {
        let parts = Options::default().load(&mut |_| {}).unwrap();
        (journal.as_path(), parts.backend, parts.retriever.unwrap())
    } else {
        fs::copy(&journal, copy.path()).unwrap();
        (copy.path(), Box::new(Absent { window: WINDOW }), Box::new(Absent { window: WINDOW }))
    };
    let journal = Journal::open(path, "smollm3-3b", backend).unwrap();
    let embedder = journal.with_embedder(embedder);
    let heads = CalibrationFile::read(&stored("../../calibrations/smollm3-3b.json")).unwrap().heads;
    let options = FloorOptions { today: "2027-01-05".parse().ok(), ..FloorOptions::default() };
    let floor = Floor::new(Box::new(journal), Some(embedder), heads, options);

    let files = [stored("ratchet/apps.jsonl"), stored("../../../../examples/cases.jsonl")];
    let mut rows = Vec::new();
    for case in load(&files, &PlannerFiles::default()).unwrap() {
        let reply = floor.respond(&case.turn, &Cancel::default(), &mut |_| {});
        let reply = reply.unwrap_or_else(|error| panic!("{}: {error}; run `make ratchet`", case.id));
        let outcome = Outcome::Reply(Box::new(reply));
        let exchange = Exchange { outcome, cold: false, seconds: None, cpu_seconds: None, peak_bytes: None };
        rows.push(Row::judge(&case, exchange, Rules::default()));
    }
    let failed: Vec<_> = rows.iter().filter(|row| !row.passed()).map(|row| (&row.id, &row.actual)).collect();
    let (right, wrong_calls) = (rows.len() - failed.len(), rows.iter().filter(|row| row.is_wrong_call()).count());
    assert!(right >= RIGHT && wrong_calls <= WRONG_CALLS, "{right} right, {wrong_calls} wrong calls: {failed:#?}");
}
