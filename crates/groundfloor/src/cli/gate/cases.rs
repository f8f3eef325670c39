//! The flags that say which cases to take, and how to judge them.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use groundfloor_gate::{Case, Error, PlannerFiles, Rules, Selection, Split, load};

#[derive(clap::Args)]
pub struct CaseArgs {
    /// all, dev (each file's even positions) or test (its odd ones)
    #[arg(long, default_value = "all")]
    split: Split,
    /// Only these groups
    #[arg(long, value_delimiter = ',')]
    group: Vec<String>,
    /// Only these cases
    #[arg(long, value_delimiter = ',')]
    id: Vec<String>,
    /// Only the first N cases of each file
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Fail invented optional arguments, and hold plans to their `mentions` word for word
    #[arg(long)]
    strict: bool,
    /// Pass a case that expects words whenever nothing is called, whatever is said
    #[arg(long)]
    calls_only: bool,
    /// The system prompt of planner cases [default: system-prompt.txt beside them]
    #[arg(long, value_name = "FILE")]
    system: Option<PathBuf>,
    /// The response schema of planner cases [default: response.schema.json beside them]
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Put planner cases to groundfloor's planner, with the actions in this file
    #[arg(long, value_name = "FILE", conflicts_with = "schema")]
    actions: Option<PathBuf>,
}

impl CaseArgs {
    pub fn load(&self, paths: &[PathBuf]) -> Result<Vec<Case>, Error> {
        load(
            paths,
            &PlannerFiles { system: self.system.clone(), schema: self.schema.clone(), actions: self.actions.clone() },
        )
    }

    pub fn selection(&self) -> Selection {
        Selection {
            split: self.split,
            groups: self.group.clone(),
            ids: self.id.clone(),
            limit: self.limit.map(NonZeroUsize::get),
        }
    }

    pub fn rules(&self) -> Rules {
        Rules { strict: self.strict, calls_only: self.calls_only }
    }

    pub fn has_actions(&self) -> bool {
        self.actions.is_some()
    }
}
