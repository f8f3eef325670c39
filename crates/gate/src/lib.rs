//! Scores any [`Responder`](groundfloor_core::Responder) on labelled cases, and reports how and why it fails.
//!
//! [`load`] reads cases, a [`Runner`] (or a [`Recording`]) gets a reply to each, [`Row::judge`] gives the verdict,
//! a [`RunFile`] keeps the rows, and a [`Report`] sets runs side by side.
//!
//! ```no_run
//! # fn score(model: &dyn groundfloor_core::Responder) -> Result<(), groundfloor_gate::Error> {
//! use groundfloor_gate::{PlannerFiles, Row, Rules, Runner, load};
//!
//! let mut runner = Runner::new(model, None);
//! for case in load(&["cases.jsonl".into()], &PlannerFiles::default())? {
//!     let row = Row::judge(&case, runner.ask(&case)?, Rules::default());
//!     println!("{}: {:?}", row.id, row.failure);
//! }
//! # Ok(()) }
//! ```

mod cases;
mod error;
mod input;
mod judge;
mod report;
mod run;
mod teach;
mod threshold;

pub use cases::{Case, PlannerFiles, Selection, Split, load};
pub use error::Error;
pub use judge::{Failure, Kind, Rules};
pub use report::{Form, Point, Report, Score};
pub use run::{Exchange, Fingerprint, Meter, Outcome, Place, Recording, Row, Run, RunFile, Runner, Settings};
pub use teach::{FOLDS, Folds, HeadScore, Journal, Lesson, Taught, seeds};
pub use threshold::{Baseline, Minimum, Share};
