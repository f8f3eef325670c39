//! A client's tools, prepared once and kept for its later turns.

mod describe;
mod retrieve;
mod shelf;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde_json::{Value, json};

use crate::json::spaced;
use crate::schema::{Schema, required_keys};
use crate::{Cancel, Effect, Embedder, Error, Tool};
pub use describe::summary;
use retrieve::Index;
pub use retrieve::Match;
pub use shelf::{LARGE_CATALOG, Shelf};

/// Tools are embedded this many at a time. What is done stays done if the turn is cancelled.
const INDEXING_STEP: usize = 128;

pub struct Catalog {
    tools: Vec<Tool>,
    pub entries: Vec<Entry>,
    vectors_so_far: Mutex<Vec<Vec<f32>>>,
    index: OnceLock<Index>,
}

pub struct Entry {
    pub name: String,
    pub summary: String,
    pub schema: Schema,
    /// What the tool says that it does, or else what the model has judged.
    pub effect: OnceLock<Effect>,
    /// `{name, description, parameters}`, as the model is shown it.
    pub card: Arc<Value>,
    pub card_tokens: usize,
    /// The tool's line on a menu.
    pub line: String,
    pub line_tokens: usize,
}

impl Catalog {
    pub fn new(tools: &[Tool], count: &dyn Fn(&str) -> usize, cancel: &Cancel) -> Result<Self, Error> {
        let descriptions: Vec<&str> = tools.iter().map(|tool| tool.description.as_str()).collect();
        let mut names = HashSet::new();
        let mut entries = Vec::new();
        for (position, (tool, description)) in
            tools.iter().zip(describe::without_boilerplate(&descriptions)).enumerate()
        {
            cancel.check()?;
            let invalid = |field: &str, fault: &str| {
                Error::invalid(format!("tools[{position}].function.{field}"), format!("tool {:?}: {fault}", tool.name))
            };
            if tool.name.is_empty()
                || tool.name.len() > 256
                || tool.name.contains(|c: char| c.is_control() || "\"\\".contains(c))
            {
                return Err(invalid("name", "a name has 1 to 256 bytes, and no quote, backslash or control character"));
            }
            if !names.insert(&tool.name) {
                return Err(invalid("name", "another tool has the same name"));
            }
            let schema = Schema::for_arguments(&tool.parameters)
                .map_err(|fault| invalid("parameters", &format!("its schema cannot be used: {fault}")))?;
            if let Some(fault) = schema.loosened.first().filter(|_| tool.strict) {
                return Err(invalid("parameters", &format!("it is strict, but {fault}")));
            }
            entries.push(Entry::new(tool, description, schema, count));
        }
        Ok(Self { tools: tools.to_vec(), entries, vectors_so_far: Mutex::default(), index: OnceLock::new() })
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.entries.iter().position(|entry| entry.name == name)
    }

    /// The first search of a catalog indexes it.
    pub fn index(&self, embedder: Option<&dyn Embedder>, cancel: &Cancel) -> Result<&Index, Error> {
        loop {
            match self.index.get() {
                Some(index) => return Ok(index),
                None => self.index_further(embedder, cancel)?,
            }
        }
    }

    pub fn is_indexed(&self) -> bool {
        self.index.get().is_some()
    }

    fn index_further(&self, embedder: Option<&dyn Embedder>, cancel: &Cancel) -> Result<(), Error> {
        let mut vectors = self.vectors_so_far.lock().unwrap_or_else(PoisonError::into_inner);
        if self.is_indexed() {
            return Ok(());
        }
        let step = &self.entries[vectors.len()..self.entries.len().min(vectors.len() + INDEXING_STEP)];
        let mut found = retrieve::embed(step, embedder, cancel)?;
        found.resize(step.len(), Vec::new());
        vectors.extend(found);
        if vectors.len() == self.entries.len() {
            self.index.get_or_init(|| Index::new(&self.entries, std::mem::take(&mut vectors)));
        }
        Ok(())
    }
}

impl Entry {
    fn new(
        Tool { name, effect, description: whole, .. }: &Tool,
        description: &str,
        schema: Schema,
        count: &dyn Fn(&str) -> usize,
    ) -> Self {
        let card = json!({"name": name, "description": whole.trim(), "parameters": schema.for_card()});
        let summary = describe::summary(description);
        let keys = schema.shape["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        let required = required_keys(&schema.shape);
        let required: Vec<&str> = keys.map(String::as_str).filter(|key| required.contains(key)).collect();
        let line = format!("{name}({}): {summary}", required.join(", "));
        Self {
            name: name.clone(),
            effect: effect.map_or_else(OnceLock::new, OnceLock::from),
            summary,
            card_tokens: count(&spaced(&card)),
            card: Arc::new(card),
            line_tokens: count(&line) + 1,
            line,
            schema,
        }
    }

    /// The name and schema of each argument.
    pub fn parameters(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.schema.shape["properties"].as_object().into_iter().flatten()
    }
}
