//! The model's cache of attention cells: its size, its slots, and a slot's state as bytes.

use std::sync::Arc;

use llama_cpp_2::context::params::{KvCacheType, LlamaContextParams};
use llama_cpp_2::context::session::LlamaStateSeqFlags;
use llama_cpp_2::model::LlamaModel;

use crate::cpu;
use crate::load::{self, Context};
use crate::scheduler::{BATCH, Model, Scheduler};
use crate::slots::{Memory, ReaderId, Slots};
use crate::vocab::Token;

/// A recurrent model keeps a whole state for each slot, so it gets few.
const SLOTS: usize = 48;
const RECURRENT_SLOTS: usize = 12;

/// Each pass builds a mask over every cell, so a tiny model does not get all that its memory would hold.
const MOST_CACHED_CELLS: usize = 32 << 10;

/// The cells for one window, and as many more as fit in `cache_bytes`.
pub fn cell_count(model: &LlamaModel, window: usize, cache_bytes: usize) -> usize {
    let architecture = model.meta_val_str("general.architecture").unwrap_or_default();
    let stated =
        model.meta_val_str(&format!("{architecture}.attention.key_length")).ok().and_then(|text| text.parse().ok());
    let head_width = stated.unwrap_or(model.n_embd() as usize / model.n_head().max(1) as usize);
    // A key and a value, of two bytes a dimension.
    let cell_bytes = 4 * model.n_layer() as usize * model.n_head_kv().max(1) as usize * head_width;
    window + BATCH + (cache_bytes / cell_bytes.max(1)).min(MOST_CACHED_CELLS)
}

pub fn start(model: Arc<LlamaModel>, cells: usize, threads: Option<usize>, rewinds: bool) -> Result<Scheduler, String> {
    let slots = if rewinds { SLOTS } else { RECURRENT_SLOTS };
    let cell_type = if cpu::wants_bf16() { KvCacheType::BF16 } else { KvCacheType::F16 };
    // Flash attention, which is the default, skips the cells of other slots.
    let params = LlamaContextParams::default()
        .with_n_batch(BATCH as u32)
        .with_n_ubatch(BATCH as u32)
        .with_n_seq_max(slots as u32)
        .with_kv_unified(true)
        .with_swa_full(true)
        .with_type_k(cell_type)
        .with_type_v(cell_type);
    let threads = cpu::thread_count(threads);
    Ok(Scheduler::start(load::context(model, cells, threads, params)?, Slots::new(slots, rewinds), rewinds, threads))
}

impl Memory for Context {
    fn share(&mut self, from: usize, to: usize, length: usize) {
        let end = Some(length as u32);
        // It fails only for a position beyond any window.
        _ = self.with_dependent_mut(|_, context| context.kv_cache_seq_cp(from as i32, to as i32, None, end));
    }

    fn cut(&mut self, slot: usize, length: usize) -> bool {
        let start = (length > 0).then_some(length as u32);
        self.with_dependent_mut(|_, context| context.kv_cache_seq_rm(slot as i32, start, None)).is_ok()
    }

    fn is_whole(&self, slot: usize) -> bool {
        self.borrow_dependent().kv_cache_seq_pos_min(slot as i32) <= 0
    }
}

impl Model {
    pub fn holds(&self, tokens: &[Token]) -> bool {
        self.slots.coverage(tokens, &self.context) == tokens.len()
    }

    /// The state after exactly `tokens`, if the model holds it.
    pub fn export(&mut self, tokens: &[Token], reader: ReaderId) -> Option<Vec<u8>> {
        let slot =
            self.slots.place(tokens, reader, &mut self.context).filter(|&slot| self.slots.tokens(slot) == tokens)?;
        let (context, flags) = (self.context.borrow_dependent(), LlamaStateSeqFlags::empty);
        let mut state = vec![0; context.state_seq_get_size_ext(slot as i32, flags())];
        // SAFETY: the buffer has the size that llama.cpp asked for.
        let written = unsafe { context.state_seq_get_data_ext(state.as_mut_ptr(), slot as i32, flags()) };
        (written == state.len()).then_some(state)
    }

    /// Takes in what `export` gave for these tokens, on these weights.
    pub fn import(&mut self, tokens: &[Token], state: &[u8]) -> bool {
        while let Some(slot) = self.slots.vacate(None, &mut self.context) {
            // SAFETY: llama.cpp reads within the slice, and checks it against the model.
            let is_set = self.context.with_dependent_mut(|_, context| unsafe {
                context.state_seq_set_data_ext(state, slot as i32, LlamaStateSeqFlags::empty())
            });
            if is_set {
                self.slots.extend(slot, tokens);
                return true;
            }
            self.slots.clear(slot, &mut self.context);
            if self.slots.evict(None, &mut self.context).is_none() {
                break;
            }
        }
        false
    }
}
