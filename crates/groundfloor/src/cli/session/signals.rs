//! Signals in a terminal session. MCP servers run in process groups of their own, so no signal reaches them unless we act.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use groundfloor::Cancel;
use tokio::signal::unix::{SignalKind, signal};

/// From its start, a signal that ends this program first ends its MCP servers.
pub struct Signals {
    turn: Arc<Mutex<Option<Cancel>>>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let _entered = runtime.enter();
        let mut interrupts = signal(SignalKind::interrupt())?;
        let mut terminations = signal(SignalKind::terminate())?;
        // Under `nohup` a hang-up is ignored, and must stay so.
        let mut hangups = (!is_ignored(libc::SIGHUP)).then(|| signal(SignalKind::hangup())).transpose()?;
        let turn = Arc::<Mutex<Option<Cancel>>>::default();
        let running = turn.clone();
        let wait_for_the_end = async move {
            loop {
                tokio::select! {
                    _ = interrupts.recv() => match &*running.lock().unwrap_or_else(PoisonError::into_inner) {
                        Some(turn) => turn.cancel(),
                        None => return libc::SIGINT,
                    },
                    _ = terminations.recv() => return libc::SIGTERM,
                    Some(()) = async { hangups.as_mut()?.recv().await } => return libc::SIGHUP,
                }
            }
        };
        std::thread::spawn(move || end_by(runtime.block_on(wait_for_the_end)));
        Ok(Self { turn })
    }

    /// From now on, Ctrl-C cancels this turn and leaves the program running.
    pub fn interrupt_only(&self, turn: Cancel) {
        *self.turn.lock().unwrap_or_else(PoisonError::into_inner) = Some(turn);
    }
}

fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Dying of the signal itself tells a calling script that it was interrupted.
fn end_by(signal: libc::c_int) {
    groundfloor_mcp::kill_servers();
    // SAFETY: neither call touches memory.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
