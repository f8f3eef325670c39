use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::{Error, Meter};

/// Stops a turn from another thread. Clones share one flag.
///
/// It follows the turn into every call of a model, so it also carries the meter that stops a turn at a spending cap.
#[derive(Clone, Debug, Default)]
pub struct Cancel {
    flag: Arc<AtomicBool>,
    meter: Option<Arc<dyn Meter>>,
}

impl Cancel {
    /// How often whoever waits looks at the flag.
    pub const POLL: Duration = Duration::from_millis(50);

    /// The same flag, with this meter.
    pub fn metered(&self, meter: Arc<dyn Meter>) -> Self {
        Self { flag: self.flag.clone(), meter: Some(meter) }
    }

    pub fn meter(&self) -> Option<&dyn Meter> {
        self.meter.as_deref()
    }

    pub fn cancel(&self) {
        self.flag.store(true, Ordering::Relaxed);
    }

    /// Ends once the flag is set. `sleep` is that of the caller's runtime.
    pub async fn wait(&self, sleep: impl AsyncFn(Duration)) {
        while self.check().is_ok() {
            sleep(Self::POLL).await;
        }
    }

    pub fn check(&self) -> Result<(), Error> {
        if self.flag.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
