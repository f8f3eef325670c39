//! `--explain`: a turn's report as a few aligned lines.

use groundfloor::{Climb, Report};
use groundfloor_core::json::{name_of, spaced};
use groundfloor_core::text::printable;

const SHOWN_TOOLS: usize = 6;

pub fn describe(report: &Report) -> String {
    let mut lines: Vec<(&str, String)> = Vec::new();
    lines.extend((!report.climbed.is_empty()).then(|| ("climbed", Climb::list(&report.climbed))));
    if let Some(explanation) = &report.explanation {
        let shown = explanation.shortlist.iter().take(SHOWN_TOOLS).map(|(name, score)| format!("{name} {score:.2}"));
        let more =
            explanation.shortlist.len().checked_sub(SHOWN_TOOLS + 1).map(|more| format!("and {} more", more + 1));
        lines.push(("shortlist", shown.chain(more).collect::<Vec<_>>().join(", ")));
        for draft in &explanation.drafts {
            lines.push(("draft", format!("{} {}", draft.name, spaced(&draft.arguments))));
            lines.extend(draft.values.iter().map(|value| {
                let (fate, chance) = (name_of(value.fate), percent(value.chance));
                (
                    "",
                    format!(
                        "{} = {}: from {}; {fate} ({chance} that it was asked for)",
                        value.argument,
                        spaced(&value.value),
                        value.source
                    ),
                )
            }));
        }
        lines.push(("call due", percent(explanation.due)));
        lines.extend(explanation.reasons.iter().map(|reason| ("because", reason.clone())));
    }
    let confidence =
        report.confidence.map_or(String::new(), |confidence| format!(", confidence {}", percent(confidence)));
    lines.push(("decision", format!("{}{confidence}, on the tier {}", name_of(report.decision), report.tier)));
    lines.iter().map(|(label, text)| format!("{label:>9}  {}\n", printable(text))).collect()
}

fn percent(chance: f32) -> String {
    format!("{:.0}%", 100.0 * chance)
}
