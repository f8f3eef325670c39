//! The seven intents, and the shape of each one's plan.

use serde_json::{Map, Value, json};

use crate::{Calibration, Decision, Evidence, Question};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Action,
    Answer,
    Dictate,
    Edit,
    OutOfScope,
    Clarify,
    ConfirmDestructive,
}

impl Intent {
    pub const ALL: [Self; 7] = [
        Self::Action,
        Self::Answer,
        Self::Dictate,
        Self::Edit,
        Self::OutOfScope,
        Self::Clarify,
        Self::ConfirmDestructive,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Action => "action",
            Self::Answer => "answer",
            Self::Dictate => "dictate",
            Self::Edit => "edit",
            Self::OutOfScope => "out_of_scope",
            Self::Clarify => "clarify",
            Self::ConfirmDestructive => "confirm_destructive",
        }
    }

    pub fn question(self) -> Question {
        match self {
            Self::Action => Question::PlanAction,
            Self::Answer => Question::PlanAnswer,
            Self::Dictate => Question::PlanDictate,
            Self::Edit => Question::PlanEdit,
            Self::OutOfScope => Question::PlanOutOfScope,
            Self::Clarify => Question::PlanClarify,
            Self::ConfirmDestructive => Question::PlanConfirm,
        }
    }

    pub(crate) fn decision(self) -> Decision {
        match self {
            Self::Action | Self::Dictate | Self::Edit => Decision::Call,
            Self::Answer => Decision::Answer,
            Self::OutOfScope => Decision::Refuse,
            Self::Clarify => Decision::Ask,
            Self::ConfirmDestructive => Decision::Confirm,
        }
    }

    /// The intent whose head is surest, and its share of all the heads' chances.
    pub(crate) fn likeliest(
        among: impl IntoIterator<Item = Self>,
        calibration: &Calibration,
        evidence: &Evidence,
    ) -> (Self, f32) {
        let chances: Vec<_> =
            among.into_iter().map(|intent| (intent, calibration.chance(intent.question(), evidence))).collect();
        let total: f32 = chances.iter().map(|(_, chance)| chance).sum();
        let best = chances.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
        best.map_or((Self::Answer, 0.0), |(intent, chance)| (intent, chance / total.max(f32::MIN_POSITIVE)))
    }

    /// The payload's text fields, each with its longest length. Those of `edit` after the second are optional.
    fn fields(self) -> &'static [(&'static str, usize)] {
        match self {
            Self::Action | Self::Answer => &[],
            Self::Dictate => &[("text", 4000)],
            Self::Edit => &[("reference", 200), ("transform", 100), ("argument", 2000)],
            Self::OutOfScope => &[("reason", 300)],
            Self::Clarify => &[("question", 300), ("topic", 100)],
            Self::ConfirmDestructive => &[("action", 100), ("target", 300)],
        }
    }

    /// What the model writes under. The words come last, so that they describe the payload; a question is its own words.
    pub(super) fn schema(self) -> Value {
        let payload: Map<String, Value> = self.fields().iter().map(|&(name, most)| (name.into(), text(most))).collect();
        let required: Vec<String> = payload.keys().take(2).cloned().collect();
        let mut fields = json!({"intent": {"const": self.name()}, "payload": closed(payload.into(), &required)});
        let mut keys = vec!["intent", "payload"];
        if self != Self::Clarify {
            fields["spokenText"] = text(400);
            keys.push("spokenText");
        }
        closed(fields, &keys)
    }
}

/// The words alone, for a plan whose payload is settled.
pub(super) fn words_schema() -> Value {
    closed(json!({"spokenText": text(400)}), &["spokenText"])
}

/// The shape that every plan has.
pub fn plan_schema() -> Value {
    let fields = json!({"spokenText": text(400), "intent": {"enum": Intent::ALL.map(Intent::name)}, "payload": {"type": "object"}});
    closed(fields, &["spokenText", "intent", "payload"])
}

fn text(most: usize) -> Value {
    json!({"type": "string", "minLength": 1, "maxLength": most})
}

fn closed(properties: Value, required: &[impl serde::Serialize]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
