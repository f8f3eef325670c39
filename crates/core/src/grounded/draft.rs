//! Drafts one call: chooses, fills and traces it, and steers clear of calls that were already made.

use std::borrow::Cow;

use serde_json::Value;

use super::choose::{Focus, choose, show_card};
use super::fill::{Filled, fill};
use super::fit::View;
use super::ground::{Grounds, Written};
use super::lookup;
use super::observe::{Draft, Failure};
use super::progress::Progress;
use super::trace::Source;
use crate::run::Run;
use crate::{Call, Error, Evidence, Message, Prompt};

/// A tool that matches the request this well may be wanted as well as those that were drafted.
pub const WORTH_ANOTHER_LOOK: f32 = 0.45;

pub struct Drafter<'a> {
    view: &'a View,
    grounds: Grounds,
    pub progress: Progress<'a>,
    /// Why the last attempt at a draft gave none.
    pub failure: Option<Failure>,
}

impl<'a> Drafter<'a> {
    pub fn new(messages: &'a [Message], view: &'a View) -> Self {
        Self { view, grounds: Grounds::new(messages), progress: Progress::of(messages), failure: None }
    }

    /// The call that would follow `calls`, and the prompt that it was written under, unless the model has no new one.
    pub fn next(&mut self, run: &mut Run, calls: &[Call]) -> Result<Option<(Draft, Prompt)>, Error> {
        let owed = self.progress.owed().and_then(|call| run.catalog.position(&call.name));
        let mut owed = owed.filter(|tool| calls.is_empty() && self.view.tools.contains(tool));
        let mut barred = None;
        let is_on_trial = !calls.is_empty() && !run.backend.has_logits();
        let (left, mut view) = (self.left(calls), Cow::Borrowed(self.view));
        if is_on_trial && !left.is_empty() {
            view.to_mut().hint = Some(format!("No call covers these yet: {}.", left.join(", ")));
        }
        loop {
            let focus = choose(run, &view, calls, |tool| owed.map_or(Some(tool) != barred, |owed| tool == owed))?;
            let Some(mut draft) = self.write(run, &focus)? else { return Ok(None) };
            let is_same = |call: &Call| draft.is(call);
            // Having made the call that is due, a model tends to copy older ones after it.
            if !calls.is_empty() && calls.iter().chain(run.turn.messages.iter().flat_map(Message::calls)).any(is_same) {
                return Ok(None);
            }
            if is_on_trial && !self.adds_to(calls, &draft) {
                return Ok(None);
            }
            if self.progress.would_circle(is_same) {
                if calls.is_empty() && barred.is_none() && self.view.tools.len() > 1 {
                    (barred, owed) = (Some(focus.tool), None);
                    continue;
                } else if !run.must_call || !calls.is_empty() {
                    return Ok(None);
                }
            }
            let is_repeat =
                owed.is_none() && (barred.is_some() || self.progress.calls().any(|(call, _)| is_same(call)));
            let is_used = owed.is_none() && self.progress.calls().any(|(call, _)| call.name == draft.name);
            let flags = [
                ("owed", owed.is_some()),
                ("used", is_used),
                ("repeat", is_repeat),
                ("failed", self.progress.has_just_failed()),
            ];
            draft.evidence.signals.extend(flags.map(|(name, flag)| (name, f32::from(flag))));
            return Ok(Some((draft, focus.prompt)));
        }
    }

    /// A call that would supply a value which `draft` lacks, if it can be made from the conversation's own words.
    pub fn lookup(&mut self, run: &mut Run, draft: &Draft) -> Result<Option<Draft>, Error> {
        let Some((tool, purpose)) = lookup::find(run, draft) else { return Ok(None) };
        let mut prompt = if self.view.is_menu() { show_card(run, self.view, tool)? } else { self.view.prompt.clone() };
        prompt.messages.push(Message::System(purpose));
        let failure = self.failure.take();
        let found = super::fit::unless_full(self.write(run, &Focus { prompt, tool, odds: 0.0, lead: 0.0 }))?.flatten();
        self.failure = failure;
        let is_sound = |found: &Draft| {
            let mut required = found.arguments.iter().filter(|argument| argument.required).peekable();
            required.peek().is_some()
                && required.all(|argument| argument.evidence.signal("exact") > 0.0)
                && !run.turn.messages.iter().flat_map(Message::calls).any(|call| found.is(call))
        };
        Ok(found.filter(is_sound).map(|found| Draft { evidence: draft.evidence.clone(), ..found }))
    }

    fn write(&mut self, run: &mut Run, focus: &Focus) -> Result<Option<Draft>, Error> {
        let (mut values, generated) = match fill(run, &focus.prompt, focus.tool)? {
            Filled::Valid(values, generated) => (values, generated),
            Filled::Failed(failure) => {
                self.failure = Some(failure);
                return Ok(None);
            }
        };
        let entry = &run.catalog.entries[focus.tool];
        let written = values.clone();
        self.grounds.conversation.mend(&mut values);
        if !entry.schema.accepts(&values) {
            values = written;
        }
        let written = Written { text: &generated.text, odds: &generated.odds };
        let mut arguments = self.grounds.arguments(&entry.schema.shape, &values, &written);
        arguments.extend(self.grounds.switches(&entry.schema.shape, &values));
        let required = || arguments.iter().filter(|argument| argument.required).map(|argument| &argument.evidence);
        let (found, best) = (self.view.matches[focus.tool], self.view.matches[self.view.tools[0]]);
        let evidence = Evidence::of([
            ("meaning", found.meaning),
            ("behind", best.score - found.score),
            ("name_said", self.grounds.request.overlap(&entry.name)),
            ("name_odds", focus.odds),
            ("lead", focus.lead),
            ("traced", required().map(|evidence| evidence.signal("overlap")).fold(1.0, f32::min)),
            ("value_odds", required().map(|evidence| evidence.signal("value_odds")).fold(0.0, f32::min)),
        ]);
        Ok(Some(Draft {
            tool: focus.tool,
            name: entry.name.clone(),
            values,
            arguments,
            evidence,
            closing: None,
            is_planted: false,
        }))
    }

    /// The numbers and names of the request that no call has taken up.
    fn left(&self, calls: &[Call]) -> Vec<&str> {
        let all = self.progress.calls().map(|(call, _)| call).chain(calls);
        self.grounds.request.specifics_missing_from(&Source::new(
            all.map(|call| format!("{} {}\n", call.name, call.arguments)).collect(),
        ))
    }

    /// Whether the draft takes up more of the request than `calls` do, or is for another tool that the request names.
    fn adds_to(&self, calls: &[Call], draft: &Draft) -> bool {
        let with_draft = [calls, &[Call::new(&draft.name, draft.values.to_string())]].concat();
        let is_named =
            self.view.matches[draft.tool].score >= WORTH_ANOTHER_LOOK && draft.evidence.signal("name_said") > 0.5;
        self.left(&with_draft).len() < self.left(calls).len()
            || is_named && calls.iter().all(|call| call.name != draft.name)
    }

    /// How much of the request no call has taken up yet, counting those of earlier steps.
    pub fn leftover(&self, run: &Run, calls: &[Call]) -> [(&'static str, f32); 2] {
        let all = || self.progress.calls().map(|(call, _)| call).chain(calls);
        let is_unused = |tool: &&usize| !all().any(|call| call.name == run.catalog.entries[**tool].name);
        let unused_tool = self.view.tools.iter().find(is_unused).map_or(0.0, |&tool| self.view.matches[tool].score);
        [("leftover", (self.left(calls).len() as f32).ln_1p()), ("unused_tool", unused_tool)]
    }
}

impl Draft {
    fn is(&self, call: &Call) -> bool {
        call.name == self.name && serde_json::from_str::<Value>(&call.arguments).is_ok_and(|old| old == self.values)
    }
}
