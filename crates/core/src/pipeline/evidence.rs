//! What each head reads. The fields are typed here, and get the names that calibration files use in one place.

use crate::model::Reading;
use crate::{Evidence, phrases};

/// Defines a struct of signals. Each field is followed by its name in calibration files.
macro_rules! signals {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty = $stored:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)+ }

        impl $name {
            pub fn named(self) -> Vec<(&'static str, f32)> {
                vec![$(($stored, f32::from(self.$field))),+]
            }
        }
    };
}

signals! {
    /// Where the reply begins.
    OpeningSignals {
        /// The log-odds that the model would begin a call.
        call_lean: f32 = "urge",
        best_meaning: f32 = "best_meaning",
        is_menu: bool = "menu",
    }
}

signals! {
    /// A drafted call as a whole.
    CallSignals {
        /// How near in meaning its tool is to the request, and how far behind the best match.
        meaning: f32 = "meaning",
        behind: f32 = "behind",
        name_said: f32 = "name_said",
        name_logprob: f32 = "name_odds",
        /// How far its tool's score is ahead of the next one's.
        lead: f32 = "lead",
        /// The least overlap with the conversation, and the least log-probability, of any required value.
        least_overlap: f32 = "traced",
        least_value_logprob: f32 = "value_odds",
        is_tool_used: bool = "used",
        is_repeat: bool = "repeat",
        is_after_failure: bool = "failed",
    }
}

signals! {
    /// How much of the request no call has taken up.
    LeftoverSignals {
        specifics: f32 = "leftover",
        best_unused_tool: f32 = "unused_tool",
    }
}

signals! {
    /// One argument. The shares are of its words, or its key's or description's.
    ValueSignals {
        is_exact: bool = "exact",
        overlap: f32 = "overlap",
        in_request: f32 = "in_request",
        key_said: f32 = "key_said",
        description_said: f32 = "description_said",
        is_blank: bool = "blank",
        /// Another key of the call has the same value.
        is_reused: bool = "reused",
        /// It was said only for an earlier request.
        is_stale: bool = "stale",
        is_choice: bool = "choice",
        is_true: bool = "true",
        is_false: bool = "false",
        is_number: bool = "number",
        is_composed: bool = "composed",
        /// It is found only in its own description.
        is_example: bool = "example",
        key_logprob: f32 = "key_odds",
        value_logprob: f32 = "value_odds",
    }
}

signals! {
    /// How near in meaning the request is to an argument's purpose and to its value, which catches paraphrases.
    MeaningSignals {
        of_key: f32 = "key_meaning",
        of_value: f32 = "value_meaning",
    }
}

signals! {
    /// All the calls of a reply. The first three are the log-odds that earlier decisions were right.
    ReplySignals {
        due_and_given: f32 = "call_odds",
        optional_arguments: f32 = "optional_odds",
        no_call_missing: f32 = "end_odds",
        /// The log-probability of every name and argument as the model first wrote them.
        logprob: f32 = "logprob",
        /// The logarithm of the model's surprise at the values that it wrote.
        doubt: f32 = "doubt",
        arguments: f32 = "arguments",
        inexact_arguments: f32 = "inexact",
        is_nested: bool = "nested",
        is_after_result: bool = "after_result",
    }
}

impl Evidence {
    pub(super) fn and(mut self, signals: Vec<(&'static str, f32)>) -> Self {
        self.signals.extend(signals);
        self
    }

    /// Adds the model's answer to a yes-or-no question, and its state just before it answered.
    pub(super) fn and_answer(self, answer: &Reading) -> Self {
        self.and(vec![("verdict", answer.log_odds)]).with_state("question", answer.state.clone())
    }
}

/// Every question and signal that heads are fitted under. If this text changes, they should be fitted again.
pub fn recipe() -> String {
    let signals = [
        OpeningSignals::default().named(),
        CallSignals::default().named(),
        LeftoverSignals::default().named(),
        ValueSignals::default().named(),
        MeaningSignals::default().named(),
        ReplySignals::default().named(),
    ];
    let questions =
        [phrases::was_given, phrases::was_wanted, phrases::was_switch_wanted].map(|ask| ask("key", "value"));
    let fixed = [phrases::MENU_HEADING, phrases::FITS, phrases::GO_ON, phrases::YES_OR_NO, crate::planner::INTENTS];
    format!("{signals:?}\n{questions:?}\n{fixed:?}\n{}", phrases::card("card"))
}
