//! Attention over a bfloat16 cache that many conversations share.
//!
//! A tile is up to 64 queries of one key head, one to a lane, so keys and values are broadcast and the softmax needs
//! no sum across lanes. Only the cells that some query of the tile may see are read, so parked prompts cost nothing.

use std::arch::x86_64::*;
use std::cell::RefCell;
use std::mem::transmute;

use llama_cpp_sys_2::{self as sys, ggml_tensor};

use super::{Share, row};

const LANES: usize = 16;
const MOST_VECTORS: usize = 4;
const WIDEST_HEAD: usize = 256;

/// Cells to a step of the running softmax.
const BLOCK: usize = 64;

/// The rows of the copied keys and values are padded, so that they do not crowd into a few sets of the cache.
const KEY_STRIDE: usize = WIDEST_HEAD / 2 + LANES;
const VALUE_STRIDE: usize = WIDEST_HEAD + LANES;

const HIDDEN: i16 = 0xFC00u16.cast_signed();

#[repr(C, align(64))]
struct Scratch {
    /// `[pair of dimensions][vector]`.
    queries: [__m512; WIDEST_HEAD / 2 * MOST_VECTORS],
    /// `[dimension][vector]`.
    totals: [__m512; WIDEST_HEAD * MOST_VECTORS],
    /// `[cell][vector]`, and after the softmax `[pair of cells][vector]`.
    scores: [__m512; BLOCK * MOST_VECTORS],
    /// `[cell][pair of dimensions]`.
    keys: [u32; BLOCK * KEY_STRIDE],
    /// `[pair of cells][dimension]`.
    values: [u32; BLOCK / 2 * VALUE_STRIDE],
}

thread_local! {
    // SAFETY: it holds only numbers.
    static SCRATCH: RefCell<Box<Scratch>> = RefCell::new(unsafe { Box::new_zeroed().assume_init() });
}

struct Attention<'a> {
    queries: &'a ggml_tensor,
    keys: &'a ggml_tensor,
    values: &'a ggml_tensor,
    mask: &'a ggml_tensor,
    output: &'a ggml_tensor,
    width: usize,
    /// The query heads that share one key head.
    group: usize,
    scale: f32,
}

/// A cell of the cache, and the queries of a tile that may see it, a bit each.
type Visible = (usize, u64);

/// Computes this thread's share, unless the operation has a feature that this kernel lacks.
///
/// # Safety
/// `output` is a flash attention whose sources are computed, and the CPU has AVX-512 BF16.
#[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
pub unsafe fn compute(output: &ggml_tensor, share: Share) -> bool {
    // SAFETY: a source is null or a tensor.
    let sources = [0, 1, 2, 3, 4].map(|source| unsafe { output.src[source].as_ref() });
    let [Some(queries), Some(keys), Some(values), Some(mask), None] = sources else { return false };
    let [scale, position_bias, soft_cap] = [0, 1, 2].map(|at| f32::from_bits(output.op_params[at].cast_unsigned()));
    let [width, tokens, heads, streams] = queries.ne.map(|size| size as usize);
    let key_heads = keys.ne[2] as usize;
    let types = [queries, keys, values, mask].map(|tensor| tensor.type_);
    if types != [sys::GGML_TYPE_F32, sys::GGML_TYPE_BF16, sys::GGML_TYPE_BF16, sys::GGML_TYPE_F16]
        || [position_bias, soft_cap] != [0.0; 2]
        || (keys.ne, streams, mask.ne[2]) != (values.ne, 1, 1)
        || !width.is_multiple_of(32)
        || width > WIDEST_HEAD
        || keys.ne[1] % 32 != 0
        || heads / key_heads > LANES * MOST_VECTORS
    {
        return false;
    }
    let attention = Attention { queries, keys, values, mask, output, width, group: heads / key_heads, scale };
    let tile_tokens = LANES * MOST_VECTORS / attention.group;
    let (mut visible, mut listed_for) = (Vec::new(), None);
    SCRATCH.with_borrow_mut(|scratch| {
        for item in (share.thread as usize..tokens.div_ceil(tile_tokens) * key_heads).step_by(share.threads as usize) {
            let (first, head) = (item / key_heads * tile_tokens, item % key_heads);
            let count = tile_tokens.min(tokens - first);
            let tile = match (count * attention.group).div_ceil(LANES) {
                1 => Attention::tile::<1, 16>,
                2 => Attention::tile::<2, 8>,
                3 => Attention::tile::<3, 8>,
                _ => Attention::tile::<4, 4>,
            };
            // SAFETY: the tokens and the head are within the tensors, whose shapes were checked.
            unsafe {
                if listed_for.replace(first) != Some(first) {
                    attention.list_visible(first, count, &mut visible);
                }
                tile(&attention, first, count, head, &visible, scratch);
            }
        }
    });
    true
}

impl Attention<'_> {
    #[target_feature(enable = "avx512f,avx512bw")]
    unsafe fn list_visible(&self, first: usize, count: usize, visible: &mut Vec<Visible>) {
        visible.clear();
        let token_bits = u64::MAX >> (64 - self.group);
        let mut seen = [0u32; LANES * MOST_VECTORS];
        for start in (0..self.keys.ne[1] as usize).step_by(32) {
            let (mut by_any, mut by_all) = (0, u32::MAX);
            for (token, seen) in seen[..count].iter_mut().enumerate() {
                // SAFETY: the mask has a row for each token, with an entry for each cell.
                let entries = unsafe { _mm512_loadu_si512(row::<i16>(self.mask, first + token, 0).add(start).cast()) };
                *seen = _mm512_cmpneq_epi16_mask(entries, _mm512_set1_epi16(HIDDEN));
                (by_any, by_all) = (by_any | *seen, by_all & *seen);
            }
            while by_any != 0 {
                let cell = by_any.trailing_zeros();
                by_any &= by_any - 1;
                let bits = |token: usize| (u64::from(seen[token] >> cell & 1) * token_bits) << (token * self.group);
                let queries = if by_all >> cell & 1 == 1 { u64::MAX } else { (0..count).map(bits).sum() };
                visible.push((start + cell as usize, queries));
            }
        }
    }

    /// `VECTORS` of queries, multiplied `STEP` cells or dimensions at a time.
    #[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
    unsafe fn tile<const VECTORS: usize, const STEP: usize>(
        &self,
        first: usize,
        count: usize,
        head: usize,
        visible: &[Visible],
        scratch: &mut Scratch,
    ) {
        let (width, queries) = (self.width, count * self.group);
        let place = |query: usize| (first + query / self.group, head * self.group + query % self.group);
        let mut highest = [_mm512_set1_ps(-1e30); VECTORS];
        let mut sums = [_mm512_setzero_ps(); VECTORS];
        scratch.totals[..width * VECTORS].fill(_mm512_setzero_ps());
        // SAFETY: the scratch has room for the widest head and the most vectors, and each tensor row is `width` long.
        unsafe {
            let scale = _mm512_set1_ps(self.scale * std::f32::consts::LOG2_E);
            for query in 0..queries {
                let source = row::<f32>(self.queries, place(query).0, place(query).1);
                for at in (0..width).step_by(32) {
                    let [low, high] =
                        [0, LANES].map(|half| _mm512_mul_ps(_mm512_loadu_ps(source.add(at + half)), scale));
                    let pairs: [u32; LANES] = transmute(_mm512_cvtne2ps_pbh(high, low));
                    for (pair, bits) in (at / 2..).zip(pairs) {
                        *scratch.queries.as_mut_ptr().add(pair * VECTORS).cast::<u32>().add(query) = bits;
                    }
                }
            }
            for (number, block) in visible.chunks(BLOCK).enumerate() {
                let cells = block.len().next_multiple_of(LANES);
                self.copy(block, cells, head, scratch);
                let ahead = visible.get((number + 1) * BLOCK..).unwrap_or_default();
                for cell in (0..cells).step_by(STEP) {
                    self.prefetch(self.keys, ahead.iter().skip(cell).take(STEP), head);
                    self.prefetch(self.values, ahead.iter().skip(cell).take(STEP), head);
                    let mut scores = [[_mm512_setzero_ps(); VECTORS]; STEP];
                    let keys = scratch.keys.as_ptr().add(cell * KEY_STRIDE);
                    accumulate::<VECTORS, STEP, KEY_STRIDE, 1>(&mut scores, scratch.queries.as_ptr(), keys, width / 2);
                    scratch.scores.as_mut_ptr().add(cell * VECTORS).cast::<[[__m512; VECTORS]; STEP]>().write(scores);
                }
                let fading = softmax(&mut scratch.scores[..cells * VECTORS], block, &mut highest, &mut sums);
                for at in (0..width).step_by(STEP) {
                    let kept = scratch.totals.as_mut_ptr().add(at * VECTORS).cast::<[[__m512; VECTORS]; STEP]>();
                    let mut totals = kept.read();
                    for (total, &fading) in totals.iter_mut().flat_map(|totals| totals.iter_mut().zip(&fading)) {
                        *total = _mm512_mul_ps(*total, fading);
                    }
                    let values = scratch.values.as_ptr().add(at);
                    accumulate::<VECTORS, STEP, 1, VALUE_STRIDE>(
                        &mut totals,
                        scratch.scores.as_ptr(),
                        values,
                        cells / 2,
                    );
                    kept.write(totals);
                }
            }
            for query in 0..queries {
                let sum = *sums.as_ptr().cast::<f32>().add(query);
                let (factor, output) = (
                    if sum > 0.0 { sum.recip() } else { 0.0 },
                    row::<f32>(self.output, place(query).1, place(query).0),
                );
                for at in 0..width {
                    *output.add(at) = factor * *scratch.totals.as_ptr().add(at * VECTORS).cast::<f32>().add(query);
                }
            }
        }
    }

    /// Gathers a block's keys, and its values in pairs. The last cell is repeated up to `cells`.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw")]
    unsafe fn copy(&self, block: &[Visible], cells: usize, head: usize, scratch: &mut Scratch) {
        for pair in 0..cells / 2 {
            let both = [2 * pair, 2 * pair + 1].map(|cell| block[cell.min(block.len() - 1)].0);
            for at in (0..self.width).step_by(32) {
                // SAFETY: as in `tile`.
                unsafe {
                    let load = |tensor, cell| _mm512_loadu_si512(row::<u16>(tensor, cell, head).add(at).cast());
                    let keys = scratch.keys.as_mut_ptr().add(2 * pair * KEY_STRIDE + at / 2);
                    _mm512_storeu_si512(keys.cast(), load(self.keys, both[0]));
                    _mm512_storeu_si512(keys.add(KEY_STRIDE).cast(), load(self.keys, both[1]));
                    let (even, odd) = (load(self.values, both[0]), load(self.values, both[1]));
                    let values = scratch.values.as_mut_ptr().add(pair * VALUE_STRIDE + at);
                    _mm512_storeu_si512(values.cast(), _mm512_permutex2var_epi16(even, zipping(0, 32), odd));
                    _mm512_storeu_si512(
                        values.add(LANES).cast(),
                        _mm512_permutex2var_epi16(even, zipping(16, 48), odd),
                    );
                }
            }
        }
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    fn prefetch<'a>(&self, tensor: &ggml_tensor, cells: impl Iterator<Item = &'a Visible>, head: usize) {
        for &(cell, _) in cells {
            for at in (0..self.width).step_by(32) {
                _mm_prefetch::<_MM_HINT_T1>(row::<u16>(tensor, cell, head).wrapping_add(at).cast());
            }
        }
    }
}

/// The indices that interleave the 16-bit runs which begin at `even` and at `odd`.
#[inline]
#[target_feature(enable = "avx512f")]
fn zipping(even: i32, odd: i32) -> __m512i {
    let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    _mm512_add_epi32(_mm512_mullo_epi32(lanes, _mm512_set1_epi32(0x1_0001)), _mm512_set1_epi32(even | odd << 16))
}

/// `sums[n][v]` gains the product of `lanes[k][v]` and `pairs[n * ACROSS + k * DOWN]`, for each `k` below `depth`.
#[inline]
#[target_feature(enable = "avx512f,avx512bf16")]
unsafe fn accumulate<const VECTORS: usize, const STEP: usize, const ACROSS: usize, const DOWN: usize>(
    sums: &mut [[__m512; VECTORS]; STEP],
    lanes: *const __m512,
    pairs: *const u32,
    depth: usize,
) {
    // SAFETY: the caller's pointers cover those ranges.
    unsafe {
        for k in 0..depth {
            let lanes = lanes.add(k * VECTORS).cast::<[__m512bh; VECTORS]>().read();
            for (n, sums) in sums.iter_mut().enumerate() {
                let pair: __m512bh =
                    transmute(_mm512_set1_epi32(pairs.add(n * ACROSS + k * DOWN).cast::<i32>().read()));
                for (sum, &lanes) in sums.iter_mut().zip(&lanes) {
                    *sum = _mm512_dpbf16_ps(*sum, lanes, pair);
                }
            }
        }
    }
}

/// Turns a block's scores into weights, in pairs of cells, and gives the factor by which earlier blocks now count.
#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
fn softmax<const VECTORS: usize>(
    scores: &mut [__m512],
    block: &[Visible],
    highest: &mut [__m512; VECTORS],
    sums: &mut [__m512; VECTORS],
) -> [__m512; VECTORS] {
    let (cells, mut fading) = (scores.len() / VECTORS, *highest);
    for cell in 0..cells {
        let queries = block.get(cell).map_or(0, |&(_, queries)| queries);
        for vector in 0..VECTORS {
            let score = &mut scores[cell * VECTORS + vector];
            *score =
                _mm512_mask_mov_ps(_mm512_set1_ps(f32::NEG_INFINITY), (queries >> (LANES * vector)) as u16, *score);
            highest[vector] = _mm512_max_ps(*score, highest[vector]);
        }
    }
    for vector in 0..VECTORS {
        fading[vector] = exp2(_mm512_sub_ps(fading[vector], highest[vector]));
        sums[vector] = _mm512_mul_ps(sums[vector], fading[vector]);
    }
    for pair in 0..cells / 2 {
        for vector in 0..VECTORS {
            let even = exp2(_mm512_sub_ps(scores[2 * pair * VECTORS + vector], highest[vector]));
            let odd = exp2(_mm512_sub_ps(scores[(2 * pair + 1) * VECTORS + vector], highest[vector]));
            sums[vector] = _mm512_add_ps(sums[vector], _mm512_add_ps(even, odd));
            // SAFETY: both are 512 plain bits.
            let halves = unsafe { transmute::<__m512bh, __m512i>(_mm512_cvtne2ps_pbh(odd, even)) };
            scores[pair * VECTORS + vector] = _mm512_castsi512_ps(_mm512_permutexvar_epi16(zipping(0, 16), halves));
        }
    }
    fading
}

/// Two to a power that is not above zero. Minus infinity gives exactly zero.
#[inline]
#[target_feature(enable = "avx512f")]
fn exp2(power: __m512) -> __m512 {
    use std::f32::consts::LN_2;
    let power = _mm512_max_ps(power, _mm512_set1_ps(-200.0));
    let whole = _mm512_roundscale_ps::<0>(power);
    let rest = _mm512_sub_ps(power, whole);
    let mut series = _mm512_set1_ps(LN_2.powi(4) / 24.0);
    for term in [LN_2.powi(3) / 6.0, LN_2.powi(2) / 2.0, LN_2, 1.0] {
        series = _mm512_fmadd_ps(series, rest, _mm512_set1_ps(term));
    }
    _mm512_scalef_ps(series, whole)
}
