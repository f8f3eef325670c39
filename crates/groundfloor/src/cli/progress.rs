//! Shows a fetch's progress on stderr.

use std::io::{self, IsTerminal};

use groundfloor_models::{Progress, Stage};
use indicatif::{DecimalBytes, ProgressBar, ProgressFinish, ProgressStyle};

use super::terminal::say;

/// Smaller files are over before they could be read about.
const WORTH_SHOWING_BYTES: u64 = 5_000_000;
/// Off a terminal, a download gets a line for each of this many parts.
const PARTS: u64 = 4;
const BAR_TEMPLATE: &str = "{wide_msg} [{bar:24}] {decimal_bytes}/{decimal_total_bytes}, {eta} left";

/// A bar on a terminal, and a few plain lines anywhere else.
pub fn model_progress() -> impl FnMut(Progress) {
    let on_terminal = io::stderr().is_terminal();
    let mut last: Option<Progress> = None;
    let mut bar: Option<ProgressBar> = None;
    move |now| {
        if now.stage == Stage::Waiting {
            say(&title(&now));
        }
        if now.total < WORTH_SHOWING_BYTES {
            return;
        }
        let before = last.take().filter(|last| last.stage == now.stage && last.subject == now.subject);
        if on_terminal {
            if before.is_none() {
                // The old bar must clear its line before the new one draws.
                drop(bar.take());
                bar = Some(new_bar(&now));
            }
            bar.iter().for_each(|bar| bar.set_position(now.done));
            bar.take_if(|_| now.done >= now.total);
        } else if let Some(line) = plain_line(before.as_ref(), &now) {
            say(&line);
        }
        last = Some(now);
    }
}

fn new_bar(now: &Progress) -> ProgressBar {
    let style = ProgressStyle::with_template(BAR_TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(now.total).with_style(style.progress_chars("=> ")).with_message(title(now));
    bar.set_position(now.done);
    // Or a resumed download's head start would count as speed.
    bar.reset_eta();
    bar.with_finish(ProgressFinish::AndClear)
}

fn plain_line(before: Option<&Progress>, now: &Progress) -> Option<String> {
    let part = |progress: &Progress| progress.done * PARTS / progress.total;
    match before {
        None => Some(format!("{} ({})", title(now), DecimalBytes(now.total))),
        Some(before) if now.stage == Stage::Downloading && part(now) > part(before) && part(now) < PARTS => {
            Some(format!("  {}%", part(now) * 100 / PARTS))
        }
        Some(_) => None,
    }
}

fn title(progress: &Progress) -> String {
    let action = match progress.stage {
        Stage::Waiting => "waiting for another process that is fetching",
        Stage::Downloading => "downloading",
        Stage::Verifying => "verifying",
        Stage::Importing => "importing",
    };
    format!("{action} {}", progress.subject)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_takes_a_few_plain_lines() {
        let step = |done| Progress { stage: Stage::Downloading, subject: "a/b".into(), done, total: 1000 };
        let lines: Vec<_> = (0..=1000)
            .filter_map(|done: u64| plain_line(done.checked_sub(1).map(step).as_ref(), &step(done)))
            .collect();
        assert_eq!(lines, ["downloading a/b (1.00 kB)", "  25%", "  50%", "  75%"]);
    }
}
