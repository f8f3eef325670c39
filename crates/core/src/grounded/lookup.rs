//! Finds the tool that would supply a value which a call lacks, such as the id behind a name.

use serde_json::Value;

use super::ground::Argument;
use super::observe::Draft;
use crate::catalog::Entry;
use crate::run::Run;
use crate::words::{spoken, stems, words};

/// Only a tool that reads is called without being asked for.
const LOOKUP_VERBS: [&str; 6] = ["get", "find", "lookup", "look", "resolve", "fetch"];

/// In a tool's name, these end what it gives and begin what it takes.
const LINKS: [&str; 6] = ["by", "for", "from", "based", "of", "with"];

/// The last letters of the words for a value that nobody knows by heart.
const IDENTIFIERS: [&str; 4] = ["id", "code", "number", "symbol"];

/// A tool to call before `draft`, and the words that point the model at what it is for.
pub fn find(run: &Run, draft: &Draft) -> Option<(usize, String)> {
    let wanting = |argument: &&Argument| {
        argument.required && (argument.chance(run.calibration) < 0.5 || is_name_for_identifier(argument))
    };
    draft.arguments.iter().filter(wanting).find_map(|argument| {
        let key = spoken(&argument.path.join(" "));
        let described = stems(&format!("{key} {}", argument.summary));
        let supplies = |tool: &&usize| **tool != draft.tool && gives(&run.catalog.entries[**tool], &described) > 0;
        let tool =
            run.offered.iter().filter(supplies).max_by_key(|&&tool| gives(&run.catalog.entries[tool], &described))?;
        Some((*tool, format!("First look up {key} for {}: {}.", draft.name, argument.summary)))
    })
}

/// How many words of what the tool's name says it gives are among `described`. None, unless the last one is.
fn gives(entry: &Entry, described: &[String]) -> usize {
    let name = words(&entry.name);
    let after_verb = name.iter().skip_while(|word| !LOOKUP_VERBS.contains(&word.as_str())).skip(1);
    let given: Vec<&str> = after_verb.map(String::as_str).take_while(|word| !LINKS.contains(word)).collect();
    let given = stems(&given.join(" "));
    let takes_it = |last: &String| entry.parameters().any(|(key, _)| stems(key).contains(last));
    match given.last() {
        Some(last) if described.contains(last) && !takes_it(last) && !entry.destructive => {
            given.iter().filter(|word| described.contains(word)).count()
        }
        _ => 0,
    }
}

fn is_name_for_identifier(argument: &Argument) -> bool {
    let is_name = |text: &str| {
        text.starts_with(char::is_uppercase)
            && text.contains(char::is_lowercase)
            && !text.contains(|c: char| c.is_numeric() || c == '_')
    };
    let described = words(&format!("{} {}", argument.path.join(" "), argument.summary));
    let is_identifier =
        |word: &String| IDENTIFIERS.iter().any(|ending| word == ending || ending.len() > 2 && word.ends_with(ending));
    matches!(&argument.value, Value::String(text) if is_name(text))
        && described.iter().any(is_identifier)
        && !described.iter().any(|word| word == "name")
}
