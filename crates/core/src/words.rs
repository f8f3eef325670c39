//! Splits prose and identifiers into comparable words.

use rust_stemmers::{Algorithm, Stemmer};

/// The lower-case words of `text`. `getWeather`, `get_weather` and `get weather` give the same two.
pub fn words(text: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut previous = ' ';
    for character in text.chars() {
        let breaks = !character.is_alphanumeric()
            || previous.is_lowercase() && character.is_uppercase()
            || previous.is_numeric() != character.is_numeric()
            || is_unspaced(character);
        if breaks {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| character.is_alphanumeric()) {
            word.extend(character.to_lowercase());
        }
        previous = character;
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Chinese and Japanese put no spaces between words, so each character counts as one.
fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{3040}'..='\u{30FF}' | '\u{3400}'..='\u{9FFF}')
}

/// An identifier as a person would say it: `pullNumber` is "pull number".
pub fn spoken(identifier: &str) -> String {
    let words = words(identifier);
    if words.is_empty() || !identifier.is_ascii() { identifier.into() } else { words.join(" ") }
}

/// About how many tokens any model makes of `text`, erring high. Digits and signs take more than letters.
pub fn estimate_tokens(text: &str) -> usize {
    let twelfths = text.chars().map(|c| {
        if c.is_ascii_alphabetic() || c == ' ' {
            3
        } else if c.is_ascii() {
            8
        } else {
            12
        }
    });
    twelfths.sum::<usize>().div_ceil(12)
}

pub fn stems(text: &str) -> Vec<String> {
    let stemmer = Stemmer::create(Algorithm::English);
    words(text).iter().map(|word| stemmer.stem(word).into_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_and_prose_meet() {
        assert_eq!(stems("listOpenFiles"), stems("listing, open_file"));
        assert_eq!(words("390x844 東京"), ["390", "x", "844", "東", "京"]);
    }
}
