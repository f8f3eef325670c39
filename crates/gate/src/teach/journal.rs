//! A backend that writes down its answers, so that a run resumes after a stop, or is replayed without the model.

use std::collections::HashMap;
use std::fmt::Debug;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use groundfloor_core::{
    self as core, Backend, Cancel, Choice, Embedder, Generated, Generation, Message, Prompt, Scored,
};
use groundfloor_files::{end_last_line, whole_lines};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::Error;

const HEADING: &str = "groundfloor journal 1";

pub struct Journal {
    backend: Box<dyn Backend>,
    book: Arc<Book>,
}

/// The file, and each answer in it as JSON under the hash of its question.
struct Book(Mutex<(File, HashMap<String, String>)>);

struct JournalledEmbedder {
    embedder: Box<dyn Embedder>,
    book: Arc<Book>,
}

impl Journal {
    /// `weights` identifies the model. A journal of other weights, or a file that is no journal, is refused.
    pub fn open(path: &Path, weights: &str, backend: Box<dyn Backend>) -> Result<Self, Error> {
        let fault = |error| Error::file(path, error);
        let mut file = File::options().read(true).append(true).create(true).open(path).map_err(fault)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(fault)?;
        let heading = format!("{HEADING} {weights}\n");
        if bytes.is_empty() {
            file.write_all(heading.as_bytes()).map_err(fault)?;
        } else if !bytes.starts_with(heading.as_bytes()) {
            return Err(Error::file(path, "is not a journal of these weights; name another file"));
        }
        end_last_line(&file).map_err(fault)?;
        let text = String::from_utf8_lossy(whole_lines(&bytes));
        let answers = text
            .lines()
            .skip(1)
            .filter_map(|line| line.split_once(' '))
            .map(|(key, answer)| (key.into(), answer.into()));
        Ok(Self { backend, book: Arc::new(Book(Mutex::new((file, answers.collect())))) })
    }

    /// An embedder whose vectors go into this journal too, since they differ a little from one CPU to another.
    pub fn with_embedder(&self, embedder: Box<dyn Embedder>) -> Box<dyn Embedder> {
        Box::new(JournalledEmbedder { embedder, book: self.book.clone() })
    }

    fn recall<T: Serialize + DeserializeOwned>(
        &self,
        prompt: &Prompt,
        question: impl Debug,
        work: impl FnOnce() -> Result<T, core::Error>,
    ) -> Result<T, core::Error> {
        self.book.recall(&format!("{} {:?} {question:?}", self.window(), without_ids(prompt)), work)
    }
}

impl Book {
    fn recall<T: Serialize + DeserializeOwned>(
        &self,
        question: &str,
        work: impl FnOnce() -> Result<T, core::Error>,
    ) -> Result<T, core::Error> {
        let digest = Sha256::digest(question);
        let key = hex::encode(&digest[..16]);
        let (file, answers) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(answer) = answers.get(&key).and_then(|json| serde_json::from_str(json).ok()) {
            return Ok(answer);
        }
        let answer = work()?;
        let fault = |error: std::io::Error| core::Error::Backend(format!("cannot write the journal: {error}"));
        let json = serde_json::to_string(&answer).map_err(|error| fault(error.into()))?;
        file.write_all(format!("{key} {json}\n").as_bytes()).map_err(fault)?;
        answers.insert(key, json);
        Ok(answer)
    }
}

/// More digits than this say nothing, and would double the file.
fn rounded(values: Vec<f32>, steps: f32) -> Vec<f32> {
    values.into_iter().map(|value| (value * steps).round() / steps).collect()
}

impl Embedder for JournalledEmbedder {
    fn embed(&self, texts: &[&str], cancel: &Cancel) -> Result<Vec<Vec<f32>>, core::Error> {
        let embed = |text: &&str| {
            let work = || Ok(rounded(self.embedder.embed(&[text], cancel)?.concat(), 1000.0));
            self.book.recall(&format!("vector {text}"), work)
        };
        texts.iter().map(embed).collect()
    }

    fn count(&self, text: &str) -> Option<usize> {
        self.embedder.count(text)
    }
}

/// A draft's id is random, and no part of what is asked.
fn without_ids(prompt: &Prompt) -> Prompt {
    let mut prompt = prompt.clone();
    prompt.calls.iter_mut().for_each(|call| call.id.clear());
    for message in &mut prompt.messages {
        match message {
            Message::Assistant { calls, .. } => calls.iter_mut().for_each(|call| call.id.clear()),
            Message::ToolResult { call_id, .. } => call_id.clear(),
            Message::System(_) | Message::User(_) => {}
        }
    }
    prompt
}

impl Backend for Journal {
    fn window(&self) -> usize {
        self.backend.window()
    }

    fn has_logits(&self) -> bool {
        self.backend.has_logits()
    }

    fn count_prompt(&self, prompt: &Prompt) -> Result<usize, core::Error> {
        self.recall(prompt, "count", || self.backend.count_prompt(prompt))
    }

    fn count_text(&self, text: &str) -> usize {
        let count = || self.backend.count_text(text);
        self.book.recall(&format!("count {text}"), || Ok(count())).unwrap_or_else(|_| count())
    }

    fn generate(
        &self,
        generation: &Generation,
        cancel: &Cancel,
        on_text: &mut dyn FnMut(&str),
    ) -> Result<Generated, core::Error> {
        let Generation { prompt, output, sampling, max_tokens, stop } = generation;
        let work = || self.backend.generate(generation, cancel, &mut |_| {});
        let generated = self.recall(prompt, (output, sampling, max_tokens, stop), work)?;
        on_text(&generated.text);
        Ok(generated)
    }

    fn score(
        &self,
        prompt: &Prompt,
        choices: &[Choice],
        margin: f32,
        cancel: &Cancel,
    ) -> Result<Scored<Vec<f32>>, core::Error> {
        self.recall(prompt, (choices, margin), || self.backend.score(prompt, choices, margin, cancel))
    }

    fn urge_to_call(&self, prompt: &Prompt, cancel: &Cancel) -> Result<Scored<f32>, core::Error> {
        self.recall(prompt, "urge", || self.backend.urge_to_call(prompt, cancel))
    }

    fn state(&self, prompt: &Prompt, cancel: &Cancel) -> Result<Scored<Vec<f32>>, core::Error> {
        self.recall(prompt, "state", || {
            let Scored { value, cost } = self.backend.state(prompt, cancel)?;
            Ok(Scored { value: rounded(value, 10.0), cost })
        })
    }
}
