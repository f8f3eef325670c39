//! The heads of a model with no calibration. They lean on the words of the conversation, because a small model's own
//! yes or no is often biased one way.

use super::{Head, Question};
use crate::Intent;

pub fn head(question: Question) -> Head {
    let (bias, signals): (f32, &[(&str, f32)]) = match question {
        Question::CallDue | Question::MoreDue => (0.0, &[("urge", 0.125)]),
        Question::Fits => (-2.0, &[("verdict", 0.3), ("urge", 0.15), ("meaning", 6.0), ("traced", 1.0)]),
        Question::GoOn => (-1.0, &[("verdict", 0.2), ("urge", 0.3), ("meaning", 4.0), ("used", -1.0), ("failed", 1.0)]),
        Question::Another => (-0.2, &[("urge", 1.0), ("leftover", 0.5)]),
        Question::Given => {
            (-0.5, &[("verdict", 0.4), ("overlap", 4.0), ("choice", 1.5), ("value_odds", 0.3), ("composed", 1.5)])
        }
        Question::Wanted => (-0.5, &[("verdict", 0.4), ("overlap", 3.0), ("key_said", 2.5), ("reused", -2.0)]),
        Question::Switch => (0.5, &[("verdict", 0.2), ("key_said", 2.0), ("key_odds", 0.5)]),
        Question::Refuse => (-1.5, &[("urge", 0.1)]),
        Question::Right => (0.0, &[("call_odds", 0.8), ("logprob", 0.3)]),
        plan => {
            let own = Intent::ALL.into_iter().filter(|intent| intent.question() == plan);
            return Head { signals: own.map(|intent| (intent.name().into(), 1.0)).collect(), ..Head::default() };
        }
    };
    Head { bias, signals: signals.iter().map(|&(name, weight)| (name.into(), weight)).collect(), ..Head::default() }
}
