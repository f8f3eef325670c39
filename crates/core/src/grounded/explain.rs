//! Puts an observation and its verdict into words.

use super::fit::View;
use super::trace::Source;
use super::{Argument, Draft, Observation, Standing, Verdict};
use crate::run::Run;
use crate::{ExplainedDraft, ExplainedValue, Explanation, Fate, Message};

pub fn explain(run: &Run, view: &View, seen: &Observation, verdict: &Verdict) -> Explanation {
    let value = |draft: &Draft, argument: &Argument| {
        let (name, chance) = (argument.path.join("."), argument.chance(run.calibration));
        let is_dropped = verdict.dropped.contains(&format!("{}.{name}", draft.name)) || verdict.calls.is_empty();
        let fate = match (argument.standing == Standing::Unwritten, chance >= 0.5) {
            (true, false) => return None,
            (true, true) => Fate::Added,
            (false, false) if argument.required => Fate::Missing,
            (false, false) if is_dropped => Fate::Dropped,
            (false, _) => Fate::Kept,
        };
        let source = source(&run.turn.messages, argument);
        Some(ExplainedValue { argument: name, value: argument.value.clone(), source, chance, fate })
    };
    let draft = |draft: &Draft| ExplainedDraft {
        name: draft.name.clone(),
        arguments: draft.values.clone(),
        values: draft.arguments.iter().filter_map(|argument| value(draft, argument)).collect(),
    };
    let listed = |&tool: &usize| (run.catalog.entries[tool].name.clone(), view.matches[tool].score);
    Explanation {
        shortlist: view.tools.iter().map(listed).collect(),
        drafts: seen.drafts.iter().map(draft).collect(),
        due: seen.due(run.calibration),
    }
}

fn source(messages: &[Message], argument: &Argument) -> String {
    let holds =
        |message: &&Message| Source::of_conversation(std::slice::from_ref(message)).trace(&argument.value).exact;
    let found = match messages.iter().rfind(holds) {
        Some(Message::User(_)) => "the user's words",
        Some(Message::System(_)) => "the instructions",
        Some(Message::ToolResult { .. }) => "a tool's result",
        Some(Message::Assistant { .. }) => "an earlier reply",
        None if argument.standing == Standing::Traced || argument.evidence.signal("default") > 0.0 => "the schema",
        None if argument.evidence.signal("overlap") > 0.0 => "the model, partly in the conversation's words",
        None => "the model",
    };
    found.into()
}
