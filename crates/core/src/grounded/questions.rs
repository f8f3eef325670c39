//! Puts questions to the model about its own draft.

use super::fit::unless_full;
use super::ground::Argument;
use super::shortlist::requests;
use crate::calibration::dot;
use crate::json::spaced;
use crate::run::Run;
use crate::words::{spoken, words};
use crate::{Choice, Error, Evidence, Message, Prompt, Question};

/// Each question costs a pass, or without logits a whole generation. Arguments beyond these are weighed by their words.
const MOST_QUESTIONS: usize = 8;
const MOST_GENERATED_QUESTIONS: usize = 2;

pub const FITS: &str = "Does that function do what I asked for?";
pub const GO_ON: &str = "Is that call still needed to finish what I asked for?";

pub fn about_arguments(run: &mut Run, drafted: &Prompt, arguments: &mut [Argument]) -> Result<(), Error> {
    let (must_call, has_logits) = (run.must_call, run.backend.has_logits());
    let matters = |argument: &&mut Argument| argument.is_in_doubt() && !(must_call && argument.required);
    let mut questions = if has_logits { MOST_QUESTIONS } else { MOST_GENERATED_QUESTIONS };
    for argument in arguments.iter_mut().filter(matters).take(MOST_QUESTIONS) {
        compare_meanings(run, argument)?;
        // A bare yes or no could not overturn what the words say of a value that they hold, or of a switch.
        let is_settled = argument.evidence.signal("overlap") == 1.0 || argument.evidence.signal("unwritten") > 0.0;
        if questions == 0 || !has_logits && is_settled {
            continue;
        }
        questions -= 1;
        let (key, value) = (argument.path.join("."), spaced(&argument.value));
        let value = if value.len() > 40 { "that" } else { &value };
        let mut prompt = drafted.clone();
        let question = match argument.question() {
            Question::Given => format!("You set {key} to {value}. Did I tell you which {key} I mean?"),
            // Shown its draft, the model would only stand by it.
            Question::Switch => {
                prompt.calls.clear();
                format!("Before you call it: did I ask, in any words, for the option {key}? {}.", argument.summary)
            }
            _ => format!("You set {key} to {value}. Did I ask for that?"),
        };
        ask(run, &prompt, &question, &mut argument.evidence)?;
    }
    Ok(())
}

/// How near in meaning the request is to an argument's purpose and to its value, which catches paraphrases.
fn compare_meanings(run: &mut Run, argument: &mut Argument) -> Result<(), Error> {
    let request = run.embed(requests(&run.turn.messages).next().unwrap_or_default())?;
    let purpose = run.embed(&format!("{}: {}", spoken(&argument.path.join(" ")), argument.summary))?;
    let value = run.embed(&words(&argument.value.to_string()).join(" "))?;
    argument
        .evidence
        .signals
        .extend([("key_meaning", dot(&request, &purpose)), ("value_meaning", dot(&request, &value))]);
    Ok(())
}

/// The model's state before it answers says more than the answer does.
pub fn ask(run: &mut Run, drafted: &Prompt, question: &str, evidence: &mut Evidence) -> Result<(), Error> {
    let mut prompt = drafted.clone();
    let calls = std::mem::take(&mut prompt.calls);
    let draft = (!calls.is_empty()).then(|| Message::Assistant { text: String::new(), calls });
    prompt.messages.extend(draft.into_iter().chain([Message::User(format!("{question} Answer Yes or No."))]));
    let choices = ["Yes", "No"].map(|text| Choice { text, prior: 0.0 });
    if let Some(scores) = unless_full(run.score(&prompt, &choices, f32::INFINITY))? {
        evidence.signals.insert("verdict", bounded(scores[0] - scores[1]));
        *evidence = std::mem::take(evidence).with_state("question", run.state(&prompt)?);
    }
    Ok(())
}

pub fn bounded(log_odds: f32) -> f32 {
    log_odds.clamp(-16.0, 16.0)
}
