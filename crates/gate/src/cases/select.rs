use std::collections::{BTreeSet, HashMap};
use std::str::FromStr;

use crate::{Case, Error};

/// Half of a suite to tune on and half to report on: `dev` is the even positions, `test` the odd ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Split {
    #[default]
    All,
    Dev,
    Test,
}

impl Split {
    fn holds(self, position: usize) -> bool {
        self == Self::All || position.is_multiple_of(2) == (self == Self::Dev)
    }
}

impl FromStr for Split {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "all" => Ok(Self::All),
            "dev" => Ok(Self::Dev),
            "test" => Ok(Self::Test),
            _ => Err("the splits are all, dev and test".into()),
        }
    }
}

/// Which cases to run. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub split: Split,
    pub groups: Vec<String>,
    pub ids: Vec<String>,
    /// The first so many of each suite, among those that the other fields leave.
    pub limit: Option<usize>,
}

impl Selection {
    /// A name that matches nothing is an error: a mistyped one would otherwise shrink the gate unseen.
    pub fn apply<'a>(&self, cases: &'a [Case]) -> Result<Vec<&'a Case>, Error> {
        let groups: BTreeSet<&str> = cases.iter().map(|case| case.group.as_str()).collect();
        if let Some(unknown) = self.groups.iter().find(|group| !groups.contains(group.as_str())) {
            return Err(Error::Options(format!("no case is in the group {unknown:?}; the groups are {groups:?}")));
        }
        if let Some(unknown) = self.ids.iter().find(|id| !cases.iter().any(|case| case.id == **id)) {
            return Err(Error::Options(format!("no case has the id {unknown:?}")));
        }
        let admits = |names: &[String], name: &String| names.is_empty() || names.contains(name);
        let mut taken: HashMap<&str, usize> = HashMap::new();
        let chosen: Vec<&Case> = cases
            .iter()
            .filter(|case| self.split.holds(case.position))
            .filter(|case| admits(&self.groups, &case.group) && admits(&self.ids, &case.id))
            .filter(|case| {
                let count = taken.entry(&case.suite).or_default();
                *count += 1;
                self.limit.is_none_or(|limit| *count <= limit)
            })
            .collect();
        if chosen.is_empty() { Err(Error::Options("the selection leaves no case".into())) } else { Ok(chosen) }
    }
}
