//! Turns a verdict into the reply: its calls, a sentence of ours in the user's language, or the model's own answer.

use super::facts::Facts;
use super::history::has_question_mark;
use super::propose::Failure;
use super::source::Source;
use super::verdict::{Verdict, Words, bracketed, details};
use super::view::REPLY_ROOM;
use crate::answer::{Outcome, answer};
use crate::model::Model;
use crate::request::Request;
use crate::{Decision, Error, Message, phrases, planner};

/// A small model garbles more values than this in one sentence, or a longer one. Those are listed after it.
const MOST_WOVEN: usize = 2;
const LONGEST_WOVEN: usize = 60;
const REWORDED_TOKENS: usize = 120;
const LANGUAGE_TOKENS: usize = 6;

/// This much of what the user said shows their language.
const SAMPLE_BYTES: usize = 160;

pub fn reply(
    request: &Request,
    model: Model,
    facts: &Facts,
    verdict: &Verdict,
    on_text: &mut dyn FnMut(&str),
) -> Result<Outcome, Error> {
    let guidance = match &verdict.words {
        Words::Failure(Failure::Cut) if !facts.is_plan => {
            return Ok(Outcome { is_cut: true, tokens: request.turn.max_tokens.unwrap_or(0), ..Outcome::default() });
        }
        Words::Failure(Failure::Invalid(fault)) => return Err(Error::NoValidOutput(fault.clone())),
        Words::Failure(_) => return Err(Error::NoValidOutput("it finished no call".into())),
        _ if facts.is_plan => return plan(request, model, facts, verdict, on_text),
        _ if verdict.decision == Decision::Call => return Ok(calls(model, facts, verdict)),
        Words::Answer => None,
        Words::AnswerClaimingNothing => Some(phrases::CLAIM_NOTHING.into()),
        Words::AnswerAdmittingFailure => Some(format!("{} {}", phrases::CLAIM_NOTHING, phrases::ADMIT_FAILURE)),
        _ if request.format.is_none() => {
            return Ok(Outcome::say(in_users_words(model, facts, verdict)?, model, on_text));
        }
        _ => Some(phrases::must_say(&in_users_words(model, facts, verdict)?)),
    };
    let mut prompts = [facts.view.prompt.clone(), request.bare_prompt()];
    for prompt in &mut prompts {
        prompt.messages.extend(guidance.clone().map(Message::System));
        if model.has_room(prompt, REPLY_ROOM / 2)? {
            return answer(request, model, prompt, on_text);
        }
    }
    answer(request, model, &request.bare_prompt(), on_text)
}

fn calls(model: Model, facts: &Facts, verdict: &Verdict) -> Outcome {
    let candidates = || facts.proposed.iter().filter_map(|(_, proposed)| proposed.as_ref().ok());
    let tokens = verdict.calls.iter().map(|call| match candidates().find(|candidate| candidate.call == *call) {
        Some(candidate) => candidate.tokens,
        None => model.count_text(&call.name) + model.count_text(&call.arguments),
    });
    Outcome { tokens: tokens.sum(), calls: verdict.calls.clone(), ..Outcome::default() }
}

fn plan(
    request: &Request,
    model: Model,
    facts: &Facts,
    verdict: &Verdict,
    on_text: &mut dyn FnMut(&str),
) -> Result<Outcome, Error> {
    let question = match verdict.words {
        Words::Question(_) | Words::Confirmation { .. } => Some(in_users_words(model, facts, verdict)?),
        _ => None,
    };
    let decided =
        planner::Decided { intent: verdict.intent, call: verdict.calls.first(), question, missing: &verdict.missing };
    Ok(Outcome::say(planner::write(request, model, decided)?, model, on_text))
}

/// Has the model say our plain English naturally, in the user's language. If it does that badly, the English stands.
fn in_users_words(model: Model, facts: &Facts, verdict: &Verdict) -> Result<String, Error> {
    // A last message such as "14" shows no language.
    let letters = |said: &&String| said.chars().filter(|c| c.is_alphabetic()).count();
    let said = facts.history.requests.iter().find(|said| letters(said) > 3).map_or("", String::as_str);
    let values: Vec<_> = verdict.calls.iter().flat_map(details).collect();
    let stiff = verdict.text_with(|value| values.len() <= MOST_WOVEN && value.len() <= LONGEST_WOVEN);
    let language =
        model.write_line(&phrases::language_of(&said[..said.floor_char_boundary(SAMPLE_BYTES)]), LANGUAGE_TOKENS)?;
    let natural = match language.as_str() {
        "" => String::new(),
        language => model.write_line(&phrases::reword(&stiff, language), REWORDED_TOKENS)?,
    };
    model.lap(|timings| &mut timings.answer_ms);
    let has_new_number = natural.split(|c: char| !c.is_ascii_digit()).any(|digits| !stiff.contains(digits));
    if natural.is_empty() || has_new_number || has_question_mark(&natural) != has_question_mark(&stiff) {
        return Ok(verdict.plain_text());
    }
    // A yes makes the call, so the user must have seen all of it.
    let shown = Source::spoken(&natural);
    let unshown =
        values.into_iter().filter(|(_, value)| !natural.contains(value) || !shown.holds(&value.as_str().into()));
    Ok(format!("{natural}{}", bracketed(unshown)))
}
