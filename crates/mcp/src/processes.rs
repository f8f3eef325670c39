//! Ends servers together with whatever they started: `npx` and `uvx` run the real server as their child.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How long servers have to end themselves when this program is interrupted.
const GRACE: Duration = Duration::from_millis(200);

static RUNNING: Mutex<Vec<libc::pid_t>> = Mutex::new(Vec::new());

/// The processes of one server, which are killed when this is dropped.
pub struct ProcessGroup(libc::pid_t);

impl ProcessGroup {
    pub fn led_by(process: u32) -> Self {
        running().push(process.cast_signed());
        Self(process.cast_signed())
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        running().retain(|&group| group != self.0);
        send(self.0, libc::SIGKILL);
    }
}

/// Ends every server that this program has started. It is for a program that a signal is about to end.
pub fn kill_servers() {
    let groups = running();
    groups.iter().for_each(|&group| send(group, libc::SIGTERM));
    std::thread::sleep(GRACE);
    groups.iter().for_each(|&group| send(group, libc::SIGKILL));
}

fn running() -> MutexGuard<'static, Vec<libc::pid_t>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn send(group: libc::pid_t, signal: libc::c_int) {
    // SAFETY: it touches no memory, and the group is one that this program started.
    unsafe { libc::killpg(group, signal) };
}
