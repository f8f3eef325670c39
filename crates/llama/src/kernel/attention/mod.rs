//! Attention over a KV cache that many conversations share.
//!
//! A tile is up to 64 queries of one key head, one to a lane, so keys and values are broadcast and the softmax needs
//! no sum across lanes. Only the cells that some query of the tile may see are read, so parked prompts cost nothing.

mod block;

use std::cell::RefCell;
use std::f32::consts::LOG2_E;

use half::{bf16, f16};
use llama_cpp_sys_2::{self as sys, ggml_tensor};

use self::block::{BLOCK, Scratch, TILE, WIDEST_HEAD};
use super::simd::{Kernel, Simd};
use super::{Share, row};

/// Minus infinity in half precision: the mask's entry for a cell that a token may not see.
const HIDDEN: u16 = 0xFC00;

/// Keys and values are copied this many dimensions at a time.
const WIDTH_STEP: usize = 16;

thread_local! {
    static SCRATCH: RefCell<Box<Scratch>> = RefCell::new(Scratch::new());
}

/// The type in which the kernel reads keys and values.
pub fn cell_type(has_bf16: bool) -> sys::ggml_type {
    if has_bf16 { sys::GGML_TYPE_BF16 } else { sys::GGML_TYPE_F16 }
}

/// One thread's share of a flash attention. To run, its sources are computed, and its cells suit the instructions.
pub struct Attention<'a> {
    queries: &'a ggml_tensor,
    keys: &'a ggml_tensor,
    values: &'a ggml_tensor,
    mask: &'a ggml_tensor,
    output: &'a ggml_tensor,
    width: usize,
    /// The query heads that share one key head.
    group: usize,
    scale: f32,
    share: Share,
}

/// A cell of the cache that some token of a tile may see.
#[derive(Clone, Copy)]
struct Visible {
    cell: usize,
    /// Whether the mask has anything but zero for it, at any token of the tile.
    is_masked: bool,
}

/// Some consecutive tokens, under the query heads of one key head.
#[derive(Clone, Copy)]
struct Tile {
    first: usize,
    tokens: usize,
    key_head: usize,
}

impl<'a> Attention<'a> {
    /// `None` if the operation has a feature that this kernel lacks.
    ///
    /// # Safety
    /// `output` is a flash attention in a live graph.
    pub unsafe fn of(output: &'a ggml_tensor, has_bf16: bool, share: Share) -> Option<Self> {
        // SAFETY: a source is null or a tensor.
        let sources = output.src.map(|source| unsafe { source.as_ref() });
        let [Some(queries), Some(keys), Some(values), Some(mask), other_sources @ ..] = sources else { return None };
        let [scale, position_bias, soft_cap, _precision, other_parameters @ ..] = output.op_params;
        let [width, _, heads, streams] = queries.ne.map(|size| size as usize);
        let group = heads / keys.ne[2] as usize;

        let is_plain = other_sources.iter().all(Option::is_none)
            && other_parameters.iter().chain([&position_bias, &soft_cap]).all(|&parameter| parameter == 0);
        let cells = cell_type(has_bf16);
        let has_types = [queries, keys, values, mask, output].map(|tensor| (tensor.type_, tensor.nb[0]))
            == [(sys::GGML_TYPE_F32, 4), (cells, 2), (cells, 2), (sys::GGML_TYPE_F16, 2), (sys::GGML_TYPE_F32, 4)];
        let shapes_agree = keys.ne == values.ne
            && keys.ne[0] == queries.ne[0]
            && group * keys.ne[2] as usize == heads
            && (streams, mask.ne[0], mask.ne[2]) == (1, keys.ne[1], 1)
            && mask.ne[1] >= queries.ne[1];
        let fits = width.is_multiple_of(WIDTH_STEP) && width <= WIDEST_HEAD && group <= TILE;
        let scale = f32::from_bits(scale.cast_unsigned());
        let attention = Self { queries, keys, values, mask, output, width, group, scale, share };
        (is_plain && has_types && shapes_agree && fits).then_some(attention)
    }
}

impl Kernel for Attention<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (tokens, key_heads) = (self.queries.ne[1] as usize, self.keys.ne[2] as usize);
        let tile_tokens = TILE / self.group;
        // SAFETY: the scratch is this thread's own, and nothing that runs here borrows it again.
        let scratch = unsafe { &mut **SCRATCH.with(RefCell::as_ptr) };
        let (mut visible, mut listed_for) = (Vec::new(), None);
        for item in (self.share.thread..tokens.div_ceil(tile_tokens) * key_heads).step_by(self.share.threads) {
            let first = item / key_heads * tile_tokens;
            let tile = Tile { first, tokens: tile_tokens.min(tokens - first), key_head: item % key_heads };
            // SAFETY: the tile is within the tensors, whose shapes `of` checked.
            unsafe {
                if listed_for.replace(first) != Some(first) {
                    self.list_visible(tile, &mut visible);
                }
                self.read_queries::<S>(tile, scratch);
                for (number, block) in visible.chunks(BLOCK).enumerate() {
                    let ahead = visible.get((number + 1) * BLOCK..).unwrap_or_default();
                    self.read_cells(simd, tile, block, ahead, scratch);
                    scratch.attend(simd, tile.tokens * self.group, self.width);
                }
                self.write_output::<S>(tile, scratch);
            }
        }
    }
}

/// Each of these needs a tile within the tensors, and cells that `list_visible` gave for it.
impl Attention<'_> {
    /// The token and the head of a tile's query.
    fn place(&self, tile: Tile, query: usize) -> (usize, usize) {
        (tile.first + query / self.group, tile.key_head * self.group + query % self.group)
    }

    #[inline(always)]
    unsafe fn list_visible(&self, tile: Tile, visible: &mut Vec<Visible>) {
        const CHUNK: usize = 256;
        let cells = self.keys.ne[1] as usize;
        visible.clear();
        for start in (0..cells).step_by(CHUNK) {
            let (mut seen, mut masked) = ([0; CHUNK], [0; CHUNK]);
            for token in tile.first..tile.first + tile.tokens {
                // SAFETY: the mask has a row for each token, with an entry for each cell.
                let entries = unsafe { std::slice::from_raw_parts(row::<u16>(self.mask, token, 0), cells) };
                for ((entry, seen), masked) in entries[start..].iter().zip(&mut seen).zip(&mut masked) {
                    *seen |= entry ^ HIDDEN;
                    *masked |= entry;
                }
            }
            if seen != [0; CHUNK] {
                let listed = (0..CHUNK).filter(|&at| seen[at] != 0);
                visible.extend(listed.map(|at| Visible { cell: start + at, is_masked: masked[at] != 0 }));
            }
        }
    }

    /// Scales the queries, so that scores are powers of two, and gives each a lane.
    #[inline(always)]
    unsafe fn read_queries<S: Simd>(&self, tile: Tile, scratch: &mut Scratch) {
        let scale = self.scale * LOG2_E;
        scratch.begin::<S>(tile.tokens * self.group, self.width);
        for query in 0..tile.tokens * self.group {
            let (token, head) = self.place(tile, query);
            // SAFETY: each row is `width` long.
            let floats = unsafe { std::slice::from_raw_parts(row::<f32>(self.queries, token, head), self.width) };
            let words = scratch.queries[Scratch::lane::<S>(query)..].iter_mut().step_by(S::LANES);
            if S::HAS_BF16 {
                for (word, pair) in words.zip(floats.as_chunks::<2>().0) {
                    let [even, odd] = pair.map(|value| u32::from(bf16::from_f32(value * scale).to_bits()));
                    *word = even | (odd << 16);
                }
            } else {
                for (word, value) in words.zip(floats) {
                    *word = (value * scale).to_bits();
                }
            }
        }
    }

    /// Copies a block's keys, values and mask. Its last cell is repeated, and hidden, to fill whole steps.
    #[inline(always)]
    unsafe fn read_cells<S: Simd>(
        &self,
        simd: S,
        tile: Tile,
        block: &[Visible],
        ahead: &[Visible],
        scratch: &mut Scratch,
    ) {
        scratch.set_cells::<S>(block.len());
        for at in 0..scratch.cells {
            let Visible { cell, is_masked } = block[at.min(block.len() - 1)];
            let (key, value) = (row(self.keys, cell, tile.key_head), row(self.values, cell, tile.key_head));
            // SAFETY: each row is `width` long.
            unsafe { scratch.copy_cell(simd, at, key, value, self.width) };
            if let Some(next) = ahead.get(at) {
                for line in (0..self.width).step_by(32) {
                    simd.prefetch(row::<u16>(self.keys, next.cell, tile.key_head).wrapping_add(line));
                    simd.prefetch(row::<u16>(self.values, next.cell, tile.key_head).wrapping_add(line));
                }
            }
            if at >= block.len() {
                scratch.mask_of(at).fill(f32::NEG_INFINITY);
            } else if is_masked {
                let tokens = scratch.mask_of(at).chunks_mut(self.group).take(tile.tokens);
                for (token, queries) in (tile.first..).zip(tokens) {
                    // SAFETY: as in `list_visible`.
                    let entry = unsafe { *row::<f16>(self.mask, token, 0).add(cell) };
                    queries.fill(entry.to_f32_const() * LOG2_E);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn write_output<S: Simd>(&self, tile: Tile, scratch: &Scratch) {
        for query in 0..tile.tokens * self.group {
            let (token, head) = self.place(tile, query);
            let factor = if scratch.sums[query] == 0.0 { 0.0 } else { scratch.sums[query].recip() };
            // SAFETY: the row is `width` long, and no other thread has this token and head.
            let output = unsafe { std::slice::from_raw_parts_mut(row::<f32>(self.output, head, token), self.width) };
            let totals = scratch.totals[Scratch::lane::<S>(query)..].iter().step_by(S::LANES);
            for (output, total) in output.iter_mut().zip(totals) {
                *output = factor * total;
            }
        }
    }
}
