//! Looks for a value's source in the conversation, by its words alone.

use std::collections::HashSet;

use serde_json::Value;

use crate::Message;
use crate::words::{stems, words};

/// A string of this many hexadecimal digits is an id, and one that differs in a few places is a slip in copying it.
const OPAQUE_DIGITS: usize = 12;
const MOST_SLIPS: usize = 3;

/// Text that values may come from.
pub struct Source {
    text: String,
    lower: String,
    stems: HashSet<String>,
    numbers: Vec<f64>,
}

/// How much of a value a source holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trace {
    /// Every string and number in it is there as written, but for case.
    pub exact: bool,
    /// The share of its words that are there.
    pub overlap: f32,
}

impl Source {
    pub fn new(text: String) -> Self {
        Self { lower: text.to_lowercase(), stems: stems(&text).into_iter().collect(), numbers: numbers(&text), text }
    }

    pub fn of_conversation(messages: &[Message]) -> Self {
        let arguments = messages.iter().flat_map(Message::calls).map(|call| call.arguments.as_str());
        Self::new(messages.iter().map(Message::text).chain(arguments).collect::<Vec<_>>().join("\n"))
    }

    pub fn trace(&self, value: &Value) -> Trace {
        let traces: Vec<Trace> = leaves(value).into_iter().map(|leaf| self.trace_leaf(leaf)).collect();
        Trace {
            exact: !traces.is_empty() && traces.iter().all(|trace| trace.exact),
            overlap: traces.iter().map(|trace| trace.overlap).sum::<f32>() / traces.len().max(1) as f32,
        }
    }

    fn trace_leaf(&self, leaf: &Value) -> Trace {
        let exact = match leaf {
            Value::String(text) => self.holds(&text.trim().to_lowercase()),
            Value::Number(number) if number.is_f64() || number.to_string().len() < 16 => {
                number.as_f64().is_some_and(|number| self.numbers.contains(&number.abs()))
            }
            // A long integer does not survive a float.
            Value::Number(number) => self.holds(&number.to_string()),
            _ => false,
        };
        Trace { exact, overlap: if exact { 1.0 } else { leaf.as_str().map_or(0.0, |text| self.overlap(text)) } }
    }

    /// The share of the words of `text` that are here, in any form.
    pub fn overlap(&self, text: &str) -> f32 {
        let stems = stems(text);
        stems.iter().filter(|stem| self.stems.contains(*stem)).count() as f32 / stems.len().max(1) as f32
    }

    /// The numbers and names here that `other` lacks. A capital that only opens a sentence makes no name.
    pub fn specifics_missing_from(&self, other: &Self) -> Vec<&str> {
        let spoken: Vec<&str> = self.text.split_whitespace().collect();
        let is_specific = |pair: &&[&str]| {
            let is_name = pair[1].starts_with(char::is_uppercase)
                && !pair[0].ends_with(['.', '?', '!', ':'])
                && pair[1] != "I"
                && !pair[1].starts_with("I'");
            is_name || pair[1].starts_with(['"', '\'']) || pair[1].contains(char::is_numeric)
        };
        let is_missing = |word: &&str| {
            other.overlap(word) == 0.0
                && !numbers(word).iter().any(|n| other.numbers.contains(n) || other.numbers.contains(&(n / 100.0)))
        };
        let mut seen = HashSet::new();
        let missing = spoken.windows(2).filter(is_specific).map(|pair| pair[1]).filter(is_missing);
        missing.filter(|word| seen.insert(*word)).map(|word| word.trim_end_matches([',', '.', '?', '!'])).collect()
    }

    /// Whether `part` is here, and not as the middle of a word or a number.
    fn holds(&self, part: &str) -> bool {
        let joins = |a: Option<char>, b: Option<char>| {
            a.zip(b).is_some_and(|(a, b)| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric())
        };
        !part.is_empty()
            && self.lower.match_indices(part).any(|(at, _)| {
                !joins(self.lower[..at].chars().last(), part.chars().next())
                    && !joins(part.chars().last(), self.lower[at + part.len()..].chars().next())
            })
    }

    /// Mends the ids and paths in `value` that were miscopied from here.
    pub fn mend(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.mend(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mend(field)),
            Value::String(text) if !self.text.contains(text.as_str()) => {
                if let Some(original) = self.original(text) {
                    original.clone_into(text);
                }
            }
            _ => {}
        }
    }

    fn original(&self, copy: &str) -> Option<&str> {
        let is_opaque = |text: &str| {
            text.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
                && text.chars().filter(char::is_ascii_hexdigit).count() >= OPAQUE_DIGITS
                && text.contains(|c: char| c.is_ascii_alphabetic())
        };
        let found: HashSet<&str> = if is_opaque(copy) {
            let ids = self.text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|id| is_opaque(id));
            let bare = |id: &str| id.replace('-', "").to_lowercase();
            let near: HashSet<&str> =
                ids.filter(|id| strsim::levenshtein(&bare(id), &bare(copy)) <= MOST_SLIPS).collect();
            // The same digits with other dashes are a conversion, which a tool may need.
            Some(near).filter(|near| near.iter().all(|id| bare(id) != bare(copy)))?
        } else if copy.starts_with(['/', '~', '.']) || copy.contains("://") {
            let paths = self.text.split(|c: char| c.is_whitespace() || "\"'`,;()".contains(c));
            paths.map(|path| path.trim_end_matches(['.', '?', '!'])).filter(|p| p.eq_ignore_ascii_case(copy)).collect()
        } else {
            return None;
        };
        found.iter().next().copied().filter(|_| found.len() == 1)
    }
}

/// The strings, numbers and booleans in a value.
pub fn leaves(value: &Value) -> Vec<&Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

/// Every number that the text may mean, without signs: `1,500` is one number or two, and `2,5` may be `2.5`.
fn numbers(text: &str) -> Vec<f64> {
    let runs =
        text.split(|c: char| !c.is_ascii_digit() && c != '.' && c != ',').map(|run| run.trim_end_matches(['.', ',']));
    let readings = |run: &str| {
        let whole = [run.replace(',', ""), run.replace(',', ".")];
        whole.iter().map(String::as_str).chain(run.split(',')).filter_map(|n| n.parse().ok()).collect::<Vec<f64>>()
    };
    runs.flat_map(readings).chain(spelled_numbers(text)).collect()
}

/// English numbers up to ninety-nine, as speech is transcribed. "One" is left out, being mostly a pronoun.
fn spelled_numbers(text: &str) -> Vec<f64> {
    const SMALL: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen \
        sixteen seventeen eighteen nineteen";
    const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";
    let place = |names: &str, word: &String| names.split(' ').position(|name| name == word);
    let mut words = words(text).into_iter().peekable();
    let mut numbers = Vec::new();
    while let Some(word) = words.next() {
        let unit = |word: &String| place(SMALL, word).filter(|&unit| unit < 10);
        let tens = place(TENS, &word).map(|tens| {
            20 + 10 * tens + words.next_if(|next| unit(next).is_some()).and_then(|next| unit(&next)).unwrap_or(0)
        });
        numbers.extend(tens.or(place(SMALL, &word).filter(|&number| number != 1)).map(|number| number as f64));
    }
    numbers
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_exact_only_when_all_of_it_was_said() {
        let source = Source::new("Pay Ana 1,500 for 3 paintings at 390x844, ref 9007199254740993.".into());
        for said in [json!("ana"), json!(1500), json!([3.0, 844]), json!({"to": "Ana"}), json!(9007199254740993u64)] {
            assert!(source.trace(&said).exact, "{said}");
        }
        for unsaid in [json!("An"), json!(150), json!([3, 4]), json!(""), json!(true), json!(9007199254740992u64)] {
            assert!(!source.trace(&unsaid).exact, "{unsaid}");
        }
        assert_eq!(source.trace(&json!("painted walls")).overlap, 0.5);
    }

    #[test]
    fn numbers_may_be_spelled() {
        assert_eq!(numbers("that one: Twenty-five, then ninety and twelve"), [25.0, 90.0, 12.0]);
    }

    #[test]
    fn slips_are_mended_and_new_names_are_not() {
        let source = Source::new("move 8f3a1c9d-2b7e4f60 to /srv/App. Then /tmp/a1.txt on 2026-05-01-1200".into());
        let mut slipped = json!({"id": "8f3a1c9d-2b7e460", "to": ["/srv/app"]});
        source.mend(&mut slipped);
        assert_eq!(slipped, json!({"id": "8f3a1c9d-2b7e4f60", "to": ["/srv/App"]}));
        let meant = json!(["/tmp/a2.txt", "2026-05-02-1200", "8f3a1c9d2b7e4f60"]);
        let mut kept = meant.clone();
        source.mend(&mut kept);
        assert_eq!(kept, meant);
        let neighbours = Source::new("8f3a1c9d-2b7e-0001 and 8f3a1c9d-2b7e-0002".into());
        assert_eq!(["8f3a1c9d2b7e0001", "8F3A1C9D-2B7E-0001"].map(|id| neighbours.original(id)), [None; 2]);
    }
}
