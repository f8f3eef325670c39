//! Apple's on-device model as a backend. It has not been run on Apple hardware.
//!
//! [`system`] is the real model, and needs the `system` feature. [`profile`] confines any other backend to the same
//! abilities, so that everything but the framework's own calls is run and measured elsewhere.

pub mod dialect;
#[cfg(feature = "system")]
mod errors;
#[cfg(feature = "system")]
mod framework;
mod sealed;
mod stand_in;

use groundfloor_core::{Backend, Opaque};

use sealed::Sealed;

/// The window on macOS 26, and the least on any later system.
pub const WINDOW: usize = 4096;

/// Why Apple's model cannot be used here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unavailable {
    pub reason: &'static str,
    pub cure: &'static str,
}

impl std::fmt::Display for Unavailable {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "Apple's model is unavailable: {}; {}", self.reason, self.cure)
    }
}

impl std::error::Error for Unavailable {}

#[cfg(feature = "system")]
pub use framework::{availability, system};

#[cfg(not(feature = "system"))]
pub fn availability() -> Result<(), Unavailable> {
    Err(match cfg!(target_os = "macos") {
        true => Unavailable {
            reason: "this build lacks it",
            cure: "install Xcode 26.4 or later, and run `make build` again",
        },
        false => Unavailable {
            reason: "it needs a Mac with macOS 26",
            cure: "use the embedded engine, or try its limits with --profile apple",
        },
    })
}

#[cfg(not(feature = "system"))]
pub fn system() -> Result<Box<dyn Backend>, Unavailable> {
    Err(availability().expect_err("a build without the framework never has the model"))
}

/// `backend` with only what Apple's model has: its window, its schema dialect, and no logits or hidden states.
pub fn profile(backend: Box<dyn Backend>) -> Box<dyn Backend> {
    Box::new(Opaque(Sealed(stand_in::StandIn(backend))))
}
