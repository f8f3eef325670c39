//! Ranks tools for a request by shared words (BM25) and by meaning. It narrows the field; it cannot choose.

use std::collections::{HashMap, HashSet};

use super::Entry;
use crate::words::{stems, words};
use crate::{Cancel, Embedder, Error};

const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.75;

/// What the best match by words adds to a cosine similarity.
const WORDS_WEIGHT: f32 = 0.2;

#[derive(Clone, Copy, Debug, Default)]
pub struct Match {
    /// The cosine similarity of request and tool, or 0 with no embedder.
    pub meaning: f32,
    /// Meaning and shared words together.
    pub score: f32,
}

pub struct Index {
    /// For each stem, the tools that have it and its BM25 weight in each.
    postings: HashMap<String, Vec<(usize, f32)>>,
    /// For each tool, what it is for. Each is empty with no embedder.
    vectors: Vec<Vec<f32>>,
}

impl Index {
    pub fn new(entries: &[Entry], vectors: Vec<Vec<f32>>) -> Self {
        let documents: Vec<Vec<String>> = entries.iter().map(|entry| stems(&searchable(entry))).collect();
        let mean_length = documents.iter().map(Vec::len).sum::<usize>() as f32 / documents.len() as f32;
        let mut postings = HashMap::<String, Vec<(usize, f32)>>::new();
        for (tool, document) in documents.iter().enumerate() {
            let mut counts = HashMap::<&String, f32>::new();
            document.iter().for_each(|stem| *counts.entry(stem).or_default() += 1.0);
            let damping = SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * document.len() as f32 / mean_length);
            for (stem, count) in counts {
                postings.entry(stem.clone()).or_default().push((tool, count / (count + damping)));
            }
        }
        for tools in postings.values_mut() {
            let rarity = ((entries.len() as f32 + 1.0) / (tools.len() as f32 + 0.5)).ln();
            tools.iter_mut().for_each(|(_, weight)| *weight *= rarity);
        }
        Self { postings, vectors }
    }

    /// `vector` is the request's embedding, or empty.
    pub fn search(&self, request: &str, vector: &[f32]) -> Vec<Match> {
        let mut by_words = vec![0.0f32; self.vectors.len()];
        let mut seen = HashSet::new();
        for stem in stems(request).iter().filter(|stem| seen.insert(*stem)) {
            for &(tool, weight) in self.postings.get(stem).into_iter().flatten() {
                by_words[tool] += weight;
            }
        }
        // One common word is the best match of a poor request, and should not count as a good one.
        let best_by_words = by_words.iter().copied().fold(3.0, f32::max);
        let matches = self.vectors.iter().zip(by_words).map(|(purpose, by_words)| {
            let meaning = purpose.iter().zip(vector).map(|(a, b)| a * b).sum::<f32>().max(0.0);
            Match { meaning, score: meaning + WORDS_WEIGHT * by_words / best_by_words }
        });
        matches.collect()
    }
}

/// A vector for what each tool is for, or none with no embedder.
pub fn embed(entries: &[Entry], embedder: Option<&dyn Embedder>, cancel: &Cancel) -> Result<Vec<Vec<f32>>, Error> {
    let Some(embedder) = embedder else { return Ok(Vec::new()) };
    let purposes: Vec<String> =
        entries.iter().map(|entry| format!("{}: {}", words(&entry.name).join(" "), entry.summary)).collect();
    embedder.embed_catalog(&purposes.iter().map(String::as_str).collect::<Vec<_>>(), cancel)
}

/// The name counts twice. Enumerated values often name the very operation that is asked for.
fn searchable(entry: &Entry) -> String {
    let mut text = format!("{0} {0} {1}", entry.name, entry.card["description"].as_str().unwrap_or_default());
    for (name, schema) in entry.parameters() {
        let values = schema["enum"].as_array().into_iter().flatten().filter_map(|value| value.as_str());
        text.extend(values.chain([name.as_str()]).flat_map(|word| [" ", word]));
    }
    text
}
