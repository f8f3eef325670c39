/// How far one stage of a fetch has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub stage: Stage,
    /// The file or model being worked on.
    pub subject: String,
    /// Bytes so far. A resumed download starts above zero, and a restarted one falls back to it.
    pub done: u64,
    /// Bytes in all; zero while waiting.
    pub total: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Another process is fetching the same model.
    Waiting,
    Downloading,
    Verifying,
    Importing,
}

/// Counts the bytes of one stage and reports each step.
pub(crate) struct Meter<'a> {
    state: Progress,
    report: &'a mut dyn FnMut(Progress),
}

impl<'a> Meter<'a> {
    pub fn start(stage: Stage, subject: &str, done: u64, total: u64, report: &'a mut dyn FnMut(Progress)) -> Self {
        let state = Progress { stage, subject: subject.into(), done, total };
        report(state.clone());
        Self { state, report }
    }

    pub fn advance(&mut self, bytes: usize) {
        self.state.done += bytes as u64;
        (self.report)(self.state.clone());
    }
}
