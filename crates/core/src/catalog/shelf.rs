//! The catalogs seen lately, so that each is prepared once however many turns bring it.

use std::sync::{Arc, Mutex, PoisonError};

use super::Catalog;
use crate::queue::Queue;
use crate::{Backend, Cancel, Embedder, Error, Tool};

/// Catalogs kept at once.
const SHELF_LENGTH: usize = 16;
const SMALL_CATALOG: usize = 8;

/// From this many tools on, preparing a catalog takes long enough to hold up other turns.
pub const LARGE_CATALOG: usize = 32;

pub struct Shelf {
    /// The most recent last.
    catalogs: Mutex<Vec<Arc<Catalog>>>,
    /// Large catalogs are prepared one step at a time and by turns, so that no step is done twice.
    preparing: Queue,
}

impl Default for Shelf {
    fn default() -> Self {
        Self { catalogs: Mutex::default(), preparing: Queue::new(1, usize::MAX, 0) }
    }
}

impl Shelf {
    pub fn catalog(&self, tools: &[Tool], backend: &dyn Backend, cancel: &Cancel) -> Result<Arc<Catalog>, Error> {
        if let Some(known) = self.find(tools) {
            return Ok(known);
        }
        let _place = (tools.len() >= LARGE_CATALOG).then(|| self.preparing.enter(0, cancel)).transpose()?;
        // The turn ahead of this one may have brought the same tools.
        if let Some(known) = self.find(tools) {
            return Ok(known);
        }
        let catalog = Arc::new(Catalog::new(tools, &|text| backend.count_text(text), cancel)?);
        let mut catalogs = self.catalogs.lock().unwrap_or_else(PoisonError::into_inner);
        if catalogs.len() == SHELF_LENGTH {
            // Small catalogs are quick to prepare again, and come in numbers.
            let oldest_small = catalogs.iter().position(|other| other.entries.len() < SMALL_CATALOG);
            catalogs.remove(oldest_small.unwrap_or(0));
        }
        catalogs.push(catalog.clone());
        Ok(catalog)
    }

    pub fn index(&self, catalog: &Catalog, embedder: Option<&dyn Embedder>, cancel: &Cancel) -> Result<(), Error> {
        while !catalog.is_indexed() {
            let _place = self.preparing.enter(0, cancel)?;
            catalog.index_further(embedder, cancel)?;
        }
        Ok(())
    }

    /// A catalog that is found becomes the most recent.
    fn find(&self, tools: &[Tool]) -> Option<Arc<Catalog>> {
        let mut catalogs = self.catalogs.lock().unwrap_or_else(PoisonError::into_inner);
        let position = catalogs.iter().rposition(|catalog| catalog.tools == tools)?;
        catalogs[position..].rotate_left(1);
        catalogs.last().cloned()
    }
}
