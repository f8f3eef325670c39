//! Looks for a value in a text, by its characters alone.

use std::collections::HashSet;

use serde_json::Value;

use crate::words::stems;

/// A shorter run of letters and digits may be a word or a unit, such as `mp3`.
const SHORTEST_ID: usize = 5;

/// Text that values may come from.
#[derive(Default)]
pub struct Source {
    lower: String,
    stems: HashSet<String>,
    numbers: Vec<f64>,
}

impl Source {
    /// Text that a person meant, in which `7:30` gives a 7 and a 30.
    pub fn spoken(text: &str) -> Self {
        Self { lower: text.to_lowercase(), stems: stems(text).into_iter().collect(), numbers: numbers(text) }
    }

    /// Other text, in which the digits of a time, a date or an id are no number of their own.
    pub fn written(text: &str) -> Self {
        let pieces = text.split(|c: char| c.is_whitespace() || "\"'()[]{}=$€£%".contains(c));
        let pieces = pieces.map(|piece| piece.trim_matches([',', ';', ':', '#']).trim_end_matches('.'));
        let lone = pieces.filter(|piece| piece.trim_start_matches('-').chars().all(is_of_number));
        Self { numbers: lone.flat_map(numbers).collect(), ..Self::spoken(text) }
    }

    /// Whether a string or a number is here as written, but for case.
    pub fn holds(&self, leaf: &Value) -> bool {
        match leaf {
            Value::String(text) => self.holds_text(&text.trim().to_lowercase()),
            // A long integer does not survive a float.
            Value::Number(number) if !number.is_f64() && number.to_string().len() >= 16 => {
                self.holds_text(&number.to_string())
            }
            Value::Number(number) => number.as_f64().is_some_and(|number| self.numbers.contains(&number)),
            _ => false,
        }
    }

    /// Whether a piece of an id or a path is here, whatever marks separate its letters and digits.
    pub fn holds_piece(&self, piece: &str) -> bool {
        let bare = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
        let wanted = bare(&piece.to_lowercase());
        self.lower.split_whitespace().any(|word| bare(word).contains(&wanted))
    }

    /// The share of the words of `text` that are here, in any form.
    pub fn overlap(&self, text: &str) -> f32 {
        share_of_words(text, |stem| self.has_stem(stem))
    }

    pub fn has_stem(&self, stem: &str) -> bool {
        self.stems.contains(stem)
    }

    /// Whether `part` is here, and not as the middle of a word or a number.
    fn holds_text(&self, part: &str) -> bool {
        let joins = |a: Option<char>, b: Option<char>| {
            a.zip(b).is_some_and(|(a, b)| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric())
        };
        let stands_apart = |(at, _): (usize, &str)| {
            !joins(self.lower[..at].chars().last(), part.chars().next())
                && !joins(part.chars().last(), self.lower[at + part.len()..].chars().next())
        };
        !part.is_empty() && self.lower.match_indices(part).any(stands_apart)
    }
}

pub fn share_of_words(text: &str, is_known: impl Fn(&str) -> bool) -> f32 {
    let stems = stems(text);
    stems.iter().filter(|stem| is_known(stem)).count() as f32 / stems.len().max(1) as f32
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

/// The pieces of an id, a path or an address that nobody could work out, and so must have been given. Other text has none.
pub fn identifying_pieces(text: &str) -> Vec<&str> {
    if !text.is_ascii() || text.contains(char::is_whitespace) || crate::calendar::dates(text).next().is_some() {
        return Vec::new();
    }
    let is_code = |piece: &str| {
        piece.len() >= SHORTEST_ID
            && piece.contains(|c: char| c.is_ascii_digit())
            && piece.contains(|c: char| c.is_ascii_alphabetic())
    };
    let is_file_or_address = |piece: &str| {
        let (name, ending) = piece.rsplit_once('.').unwrap_or_default();
        !name.is_empty() && ending.starts_with(|c: char| c.is_ascii_alphabetic())
    };
    let is_path = text.starts_with(['/', '~', '.']);
    let pieces = text.split(['/', ':']).filter(|piece| piece.contains(char::is_alphanumeric) && !piece.contains('*'));
    pieces.filter(|piece| is_path || is_code(piece) || is_file_or_address(piece)).collect()
}

fn is_of_number(character: char) -> bool {
    character.is_ascii_digit() || character == '.' || character == ','
}

/// Every number that the text may mean: `1,500` is one number or two, and `2,5` may be `2.5`.
fn numbers(text: &str) -> Vec<f64> {
    let (mut found, mut start) = (Vec::new(), 0);
    for run in text.split_inclusive(|c| !is_of_number(c)) {
        let before = text[..start].strip_suffix('-');
        let is_negative = before.is_some_and(|before| !before.ends_with(char::is_alphanumeric));
        start += run.len();
        let digits = run.trim_end_matches(|c: char| !c.is_ascii_digit());
        let whole = [digits.replace(',', ""), digits.replace(',', ".")];
        let readings = whole.iter().map(String::as_str).chain(digits.split(','));
        let readings = readings.filter_map(|reading| reading.parse::<f64>().ok());
        found.extend(readings.map(|number| if is_negative { -number } else { number }));
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_held_only_as_it_was_said() {
        let source = Source::spoken("Pay Ana 1,500 for 3-4 paintings at -7.5, 390x844, ref 9007199254740993.");
        for said in [json!("ana"), json!(1500), json!(4), json!(-7.5), json!(844), json!(9007199254740993u64)] {
            assert!(source.holds(&said), "{said}");
        }
        for unsaid in [json!("An"), json!(150), json!(-3), json!(7.5), json!(true), json!(9007199254740992u64)] {
            assert!(!source.holds(&unsaid), "{unsaid}");
        }
        assert_eq!(source.overlap("painted walls"), 0.5);
    }

    #[test]
    fn the_digits_of_a_time_or_a_date_are_no_number() {
        let source = Source::written(r#"It is 10:30 on 2027-01-04. {"id":7,"at": [45.5, -122.6]} Limit: 12."#);
        assert_eq!([10, 30, 4, 7, 12].map(|number| source.holds(&json!(number))), [false, false, false, true, true]);
        assert!(source.holds(&json!(-122.6)));
    }

    #[test]
    fn only_ids_paths_and_addresses_have_identifying_pieces() {
        assert_eq!(identifying_pieces("app:track:4uLU6hMC"), ["4uLU6hMC"]);
        assert_eq!(identifying_pieces("notes/garden.md"), ["garden.md"]);
        assert_eq!(identifying_pieces("/mnt/usb"), ["mnt", "usb"]);
        assert_eq!(identifying_pieces("ana@example.org"), ["ana@example.org"]);
        for plain in ["Europe/Berlin", "2027-03-12T15:00", "15:30", "mp3", "two words.md", "*.md", ".", "3.5"] {
            assert_eq!(identifying_pieces(plain), [""; 0], "{plain}");
        }
    }
}
