//! CPU time and memory of the process that runs the model.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::Error;

/// Memory is sampled, because no portable call gives another process's peak.
const SAMPLE_EVERY: Duration = Duration::from_millis(100);

pub struct Meter {
    system: System,
    pid: Pid,
}

#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub cpu: Duration,
    pub resident_bytes: u64,
}

impl Meter {
    pub fn watch(pid: u32) -> Result<Self, Error> {
        let system = System::new().map_err(|error| Error::Options(format!("cannot measure processes: {error}")))?;
        let mut meter = Self { system, pid: Pid::from_u32(pid) };
        meter.read().ok_or_else(|| Error::Options(format!("there is no process {pid} to measure")))?;
        Ok(meter)
    }

    /// Runs `work`, and gives the CPU time that the process spent meanwhile, with the most memory that it held.
    pub(super) fn during<T>(&mut self, work: impl FnOnce() -> T) -> (T, Option<Reading>) {
        let before = self.read();
        let (done, finished) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            let sampler = scope.spawn(move || {
                let before = before?;
                let mut peak = before.resident_bytes;
                while finished.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout) {
                    peak = peak.max(self.read()?.resident_bytes);
                }
                let after = self.read()?;
                Some(Reading {
                    cpu: after.cpu.saturating_sub(before.cpu),
                    resident_bytes: peak.max(after.resident_bytes),
                })
            });
            let result = work();
            drop(done);
            (result, sampler.join().ok().flatten())
        })
    }

    fn read(&mut self) -> Option<Reading> {
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
        self.system.refresh_processes_specifics(ProcessesToUpdate::Some(&[self.pid]), true, wanted);
        let process = self.system.process(self.pid)?;
        Some(Reading { cpu: Duration::from_millis(process.accumulated_cpu_time()), resident_bytes: process.memory() })
    }
}
