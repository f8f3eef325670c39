//! A client's tools, prepared once and kept for its later turns.

mod describe;
mod retrieve;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde_json::{Value, json};

use crate::json::spaced;
use crate::schema::{Schema, required_keys};
use crate::{Backend, Cancel, Embedder, Error, Tool};
pub use describe::summary;
use retrieve::Index;
pub use retrieve::Match;

/// Catalogs kept at once.
const SHELF_LENGTH: usize = 16;
const SMALL_CATALOG: usize = 8;

pub struct Catalog {
    tools: Vec<Tool>,
    pub entries: Vec<Entry>,
    index: OnceLock<Index>,
}

pub struct Entry {
    pub name: String,
    pub summary: String,
    pub schema: Schema,
    pub destructive: bool,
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
        Ok(Self { tools: tools.to_vec(), entries, index: OnceLock::new() })
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.entries.iter().position(|entry| entry.name == name)
    }

    /// The first search of a catalog indexes it.
    pub fn index(&self, embedder: Option<&dyn Embedder>, cancel: &Cancel) -> Result<&Index, Error> {
        if let Some(index) = self.index.get() {
            return Ok(index);
        }
        let index = Index::new(&self.entries, embedder, cancel)?;
        Ok(self.index.get_or_init(|| index))
    }
}

impl Entry {
    fn new(
        Tool { name, destructive, description: whole, .. }: &Tool,
        description: &str,
        schema: Schema,
        count: &dyn Fn(&str) -> usize,
    ) -> Self {
        let card = json!({"name": name, "description": describe::for_card(whole, description), "parameters": schema.for_card()});
        let summary = describe::summary(description);
        let keys = schema.shape["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        let required = required_keys(&schema.shape);
        let required: Vec<&str> = keys.map(String::as_str).filter(|key| required.contains(key)).collect();
        let line = format!("{name}({}): {summary}", required.join(", "));
        Self {
            name: name.clone(),
            destructive: *destructive,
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

/// The catalogs seen lately, the most recent last.
#[derive(Default)]
pub struct Shelf(Mutex<Vec<Arc<Catalog>>>);

impl Shelf {
    pub fn catalog(&self, tools: &[Tool], backend: &dyn Backend, cancel: &Cancel) -> Result<Arc<Catalog>, Error> {
        let shelf = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = shelf().iter().rfind(|catalog| catalog.tools == tools).cloned();
        // Built with the shelf unlocked, so that a large new catalog holds up no other turn.
        let catalog =
            known.map_or_else(|| Catalog::new(tools, &|text| backend.count_text(text), cancel).map(Arc::new), Ok)?;
        let mut shelf = shelf();
        shelf.retain(|other| !Arc::ptr_eq(other, &catalog));
        if shelf.len() == SHELF_LENGTH {
            // Small catalogs are quick to prepare again, and come in numbers.
            let oldest_small = shelf.iter().position(|other| other.entries.len() < SMALL_CATALOG);
            shelf.remove(oldest_small.unwrap_or(0));
        }
        shelf.push(catalog.clone());
        Ok(catalog)
    }
}
