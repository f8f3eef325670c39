use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::Error;

/// Stops a turn from another thread. Clones share one flag.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// How often whoever waits looks at the flag.
    pub const POLL: Duration = Duration::from_millis(50);

    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Ends once the flag is set. `sleep` is that of the caller's runtime.
    pub async fn wait(&self, sleep: impl AsyncFn(Duration)) {
        while self.check().is_ok() {
            sleep(Self::POLL).await;
        }
    }

    pub fn check(&self) -> Result<(), Error> {
        if self.0.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
