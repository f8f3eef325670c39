//! Splits cases for cross-validation.

use std::collections::BTreeMap;

use crate::Case;

pub const FOLDS: usize = 5;

pub struct Folds {
    pub of_case: Vec<usize>,
    /// Whether each family of cases lies whole in one fold, so that scores speak for tools that were never seen.
    pub by_family: bool,
}

impl Folds {
    /// Where there are too few families to leave one out, its cases are dealt round, a group at a time.
    pub fn of(cases: &[&Case]) -> Self {
        let mut families = BTreeMap::<String, Vec<usize>>::new();
        for (position, case) in cases.iter().enumerate() {
            let tools = || case.turn.tools.iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>().join(" ");
            families.entry(case.family.clone().unwrap_or_else(tools)).or_default().push(position);
        }
        let mut families: Vec<Vec<usize>> = families.into_values().collect();
        families.sort_by_key(|family| std::cmp::Reverse(family.len()));
        let (mut of_case, mut sizes) = (vec![0; cases.len()], [0; FOLDS]);
        let by_family = families.len() >= FOLDS;
        for mut family in families {
            // Plans are taught by heads of their own, which nothing from another family would reach.
            let stays_whole = by_family && family.iter().all(|&case| !cases[case].is_plan());
            family.sort_by_key(|&case| &cases[case].group);
            let smallest = (0..FOLDS).min_by_key(|&fold| sizes[fold]).unwrap_or(0);
            for (dealt, case) in family.into_iter().enumerate() {
                of_case[case] = if stays_whole { smallest } else { (smallest + dealt) % FOLDS };
                sizes[of_case[case]] += 1;
            }
        }
        Self { of_case, by_family }
    }
}
