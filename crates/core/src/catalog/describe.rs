//! Shortens tool descriptions for a menu and for searching. A card always holds the whole description.

use std::collections::HashMap;

/// An opening that this many tools share, and that is this long, tells none of them apart.
const SHARED_BY: usize = 3;
const SHARED_LENGTH: usize = 60;

const LONGEST_SUMMARY: usize = 140;

/// The places where a sentence or a label ends, and more text follows.
fn breaks(text: &str) -> impl Iterator<Item = usize> {
    let ends = text.char_indices().filter(|&(at, c)| c == '\n' || ".:|".contains(c) && text[at + 1..].starts_with(' '));
    ends.map(|(at, _)| at + 1)
}

/// Each description without the opening boilerplate that it shares with others.
pub fn without_boilerplate<'a>(descriptions: &[&'a str]) -> Vec<&'a str> {
    let descriptions: Vec<&str> = descriptions.iter().map(|text| text.trim()).collect();
    let openings = |text: &'a str| breaks(text).take(8).map(move |end| &text[..end]);
    let mut shared = HashMap::<&str, usize>::new();
    for opening in descriptions.iter().flat_map(|text| openings(text)) {
        *shared.entry(opening).or_default() += 1;
    }
    let is_boilerplate = |opening: &&str| {
        shared[opening] >= SHARED_BY && (opening.len() >= SHARED_LENGTH || shared[opening] == descriptions.len())
    };
    let strip = |text: &&'a str| text[openings(text).filter(is_boilerplate).last().map_or(0, str::len)..].trim_start();
    descriptions.iter().map(strip).collect()
}

/// The first sentence, on one line.
pub fn summary(description: &str) -> String {
    let is_end =
        |&end: &usize| end > 12 && description[..end].ends_with(['.', '\n']) && !description[..end].ends_with(".g.");
    let sentence = &description[..breaks(description).find(is_end).unwrap_or(description.len())];
    let mut summary = String::new();
    for word in sentence.split_whitespace() {
        if summary.len() + word.len() > LONGEST_SUMMARY && !summary.is_empty() {
            break;
        }
        summary.extend([&word[..word.floor_char_boundary(LONGEST_SUMMARY)], " "]);
    }
    summary.trim_end_matches([' ', '.']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_opening_goes_only_when_it_tells_nothing() {
        assert_eq!(
            without_boilerplate(&["Acme | Get it.", "Acme | Put it.", "Acme | Drop it."]),
            ["Get it.", "Put it.", "Drop it."]
        );
        let marked = ["Deprecated: a", "Deprecated: b", "Deprecated: c", "Reads a file."];
        assert_eq!(without_boilerplate(&marked), marked);
    }

    #[test]
    fn a_summary_is_the_first_sentence() {
        assert_eq!(summary("Reads a file, e.g. notes.txt. Fails on folders."), "Reads a file, e.g. notes.txt");
        assert_eq!(summary("Lists all the  users\nErrors: 400"), "Lists all the users");
    }
}
