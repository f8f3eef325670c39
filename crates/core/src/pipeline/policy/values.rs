//! Decides about one call's arguments. A doubted optional one makes a second candidate, and the two are weighed.

use super::Policy;
use crate::Fate;
use crate::pipeline::arguments::{Argument, Standing};
use crate::pipeline::costs;
use crate::pipeline::facts::{Id, Known, Proposal};
use crate::pipeline::verdict::Weighed;

/// The candidate to go on with.
pub struct Ready {
    pub id: Id,
    /// The candidate as the model first wrote it, and which of its arguments `id` was written without.
    pub first: Id,
    pub dropped: Vec<usize>,
    /// The chance that its least likely required value was given.
    pub given: f32,
    /// The chance that the closest decision on an optional argument is right.
    pub clear: f32,
}

pub enum Settled {
    Ready(Ready),
    /// These of its arguments are needed, and were not given.
    Lacking(Ready, Vec<usize>),
}

impl Policy<'_> {
    pub(super) fn settle(&mut self, first: Id) -> Known<Settled> {
        let candidate = self.facts.candidate(first);
        let chances = (0..candidate.arguments.len()).map(|at| self.chance(first, at)).collect::<Known<Vec<f32>>>()?;
        // Where it is close, the argument stays, and the guards show it to the user.
        let mut barred = Vec::new();
        for (at, argument) in candidate.arguments.iter().enumerate() {
            let is_doubted = !argument.is_required && chances[at] < costs::EVEN;
            if is_doubted && 1.0 - chances[at] >= costs::to_prefer(self.facts.effect(first)?) {
                barred.push(at);
            }
        }
        let as_written = self.weigh(first, first, &chances, &barred);
        if matches!(as_written, Settled::Lacking(..)) || (barred.is_empty() && !candidate.needs_a_calendar(&[])) {
            return Ok(as_written);
        }
        let Ok(second) = self.facts.proposal(Proposal::Again(first, barred.clone()))? else {
            self.because("the call could not be written again, so it stands as it was");
            self.trail.values.retain(|weighed| weighed.candidate != first);
            return Ok(self.weigh(first, first, &chances, &[]));
        };
        self.because(match &barred[..] {
            [] => "the call was written again beside a calendar".into(),
            _ => format!("nobody asked for {}, so the call was written again", self.names(first, &barred).join(", ")),
        });
        let mut settled = self.weigh(second, first, &self.chances_again(second, first, &chances)?, &[]);
        let (Settled::Ready(ready) | Settled::Lacking(ready, _)) = &mut settled;
        ready.clear = barred.iter().map(|&at| 1.0 - chances[at]).fold(ready.clear, f32::min);
        ready.dropped = barred;
        Ok(settled)
    }

    /// A value that the second candidate shares with the first, or a date that it has put right, is not asked about again.
    fn chances_again(&self, second: Id, first: Id, known: &[f32]) -> Known<Vec<f32>> {
        let old = &self.facts.candidate(first).arguments;
        let chance = |(at, new): (usize, &Argument)| {
            let is_same = |old: &Argument| old.path == new.path && (old.value == new.value || old.has_worked_out_date);
            old.iter().position(is_same).map_or_else(|| self.chance(second, at), |same| Ok(known[same]))
        };
        self.facts.candidate(second).arguments.iter().enumerate().map(chance).collect()
    }

    /// Records each argument's fate, and finds those that are lacking.
    fn weigh(&mut self, id: Id, first: Id, chances: &[f32], barred: &[usize]) -> Settled {
        let mut ready = Ready { id, first, dropped: Vec::new(), given: 1.0, clear: 1.0 };
        let mut lacking = Vec::new();
        for (at, argument) in self.facts.candidate(ready.id).arguments.iter().enumerate() {
            let is_guess = argument.standing == Standing::Guessed;
            let fate = if barred.contains(&at) {
                Fate::Dropped
            } else if is_guess || (argument.is_required && chances[at] < costs::EVEN) {
                lacking.push(at);
                Fate::Missing
            } else {
                Fate::Kept
            };
            if argument.is_required || fate == Fate::Missing {
                ready.given = ready.given.min(if is_guess { 0.0 } else { chances[at] });
            } else if fate == Fate::Kept {
                ready.clear = ready.clear.min(chances[at]);
            }
            self.trail.values.push(Weighed { candidate: ready.id, argument: at, chance: chances[at], fate });
        }
        if lacking.is_empty() { Settled::Ready(ready) } else { Settled::Lacking(ready, lacking) }
    }

    /// The chance that the conversation gave a required value, or asked for an optional one.
    fn chance(&self, id: Id, at: usize) -> Known<f32> {
        let argument = &self.facts.candidate(id).arguments[at];
        Ok(match argument.standing {
            Standing::Fixed | Standing::Quoted => 1.0,
            Standing::Guessed if argument.is_required => 0.0,
            Standing::Guessed | Standing::Doubtful => {
                self.heads.chance(argument.question(), &self.facts.value(id, at)?)
            }
        })
    }

    pub(super) fn are_references(&self, id: Id, arguments: &[usize]) -> bool {
        arguments.iter().any(|&at| self.facts.candidate(id).arguments[at].is_reference())
    }

    /// These arguments as `tool.argument`.
    pub(super) fn names(&self, id: Id, arguments: &[usize]) -> Vec<String> {
        let candidate = self.facts.candidate(id);
        arguments
            .iter()
            .map(|&at| format!("{}.{}", candidate.call.name, candidate.arguments[at].path.join(".")))
            .collect()
    }
}
