//! Progress on standard error: a bar on a terminal, and a line a case anywhere else.

use groundfloor_gate::Row;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::terminal::say;

pub struct Progress {
    bar: ProgressBar,
    total: usize,
    done: usize,
    passed: usize,
}

impl Progress {
    pub fn new<'a>(total: usize, resumed: impl Iterator<Item = &'a Row>) -> Self {
        let verdicts: Vec<bool> = resumed.map(Row::passed).collect();
        let (done, passed) = (verdicts.len(), verdicts.iter().filter(|passed| **passed).count());
        if done > 0 {
            say(&format!("resuming: {done} of {total} cases are already in the run file"));
        }
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len}, {msg}, {eta} left");
        let bar = ProgressBar::new(total as u64)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_position(done as u64)
            .with_finish(ProgressFinish::AndClear);
        Self { bar, total, done, passed }
    }

    pub fn advance(&mut self, row: &Row) {
        self.done += 1;
        self.passed += usize::from(row.passed());
        if self.bar.is_hidden() {
            let verdict = row.failure.as_ref().map_or("passed", |failure| failure.kind.label());
            say(&format!("[{}/{}] {}: {verdict}", self.done, self.total, row.id));
        }
        self.bar.set_message(format!("{} passed", self.passed));
        self.bar.inc(1);
    }
}
