//! What the configuration says of tools, for clients whose API has no place to say it.

use groundfloor_core::{Confirm, Effect, Tool};
use serde::Deserialize;
use wildmatch::WildMatch;

/// Lists of tool names, in which `*` stands for any text and `?` for one character.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolRules {
    reads: Vec<String>,
    writes: Vec<String>,
    destroys: Vec<String>,
    /// The tools whose every call is put to the user first.
    confirm: Vec<String>,
}

impl ToolRules {
    /// A tool's own annotations come first. Of several patterns that match, the most cautious holds.
    pub(crate) fn apply(&self, tool: &mut Tool) {
        let lists = |patterns: &[String]| patterns.iter().any(|pattern| WildMatch::new(pattern).matches(&tool.name));
        let effects =
            [(&self.destroys, Effect::Destroys), (&self.writes, Effect::Writes), (&self.reads, Effect::Reads)];
        let listed = effects.into_iter().find(|(patterns, _)| lists(patterns)).map(|(_, effect)| effect);
        if tool.confirm == Confirm::WhenNeeded && lists(&self.confirm) {
            tool.confirm = Confirm::Always;
        }
        tool.effect = tool.effect.or(listed);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn annotations_come_first_and_then_the_most_cautious_pattern() {
        let rules = json!({"reads": ["get_*"], "destroys": ["*_and_reset"], "confirm": ["pay"]});
        let rules: ToolRules = serde_json::from_value(rules).unwrap();
        let applied = |name: &str, effect| {
            let mut tool = Tool { name: name.into(), effect, ..Tool::default() };
            rules.apply(&mut tool);
            (tool.effect, tool.confirm == Confirm::Always)
        };
        assert_eq!(applied("get_code", None), (Some(Effect::Reads), false));
        assert_eq!(applied("get_and_reset", None), (Some(Effect::Destroys), false));
        assert_eq!(applied("get_code", Some(Effect::Writes)), (Some(Effect::Writes), false));
        assert_eq!([applied("pay", None), applied("repay", None)], [(None, true), (None, false)]);
    }
}
