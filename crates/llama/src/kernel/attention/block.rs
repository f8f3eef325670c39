//! One step of attention's running softmax: a tile of queries against a block of cells.
//!
//! A *word* is what `Simd::dot_floats` takes in a lane: one float, or with BF16 a pair of bfloat16 values.

use std::f32::consts::LN_2;

use crate::kernel::simd::Simd;

/// The queries of a tile.
pub const TILE: usize = 64;
/// The cells of a block.
pub const BLOCK: usize = 64;
pub const WIDEST_HEAD: usize = 256;

/// Rows of keys and values are padded, so that they do not crowd into a few sets of the CPU's cache.
const STRIDE: usize = WIDEST_HEAD + 16;

#[repr(C, align(64))]
pub struct Scratch {
    /// `[vector of queries][word of dimensions][lane]`.
    pub queries: [u32; TILE * WIDEST_HEAD],
    /// The weighted values so far: `[vector of queries][dimension][lane]`.
    pub totals: [f32; TILE * WIDEST_HEAD],
    /// `[vector of queries][cell][lane]`, and after the softmax `[vector of queries][word of cells][lane]`.
    scores: [u32; TILE * BLOCK],
    /// `[cell][word of dimensions]`.
    keys: [u32; BLOCK * STRIDE],
    /// `[word of cells][dimension]`.
    values: [u32; BLOCK * STRIDE],
    /// What is added to the scores of each cell in `masked`: `[cell][query]`.
    mask: [[f32; TILE]; BLOCK],
    /// Each query's highest score so far, and the sum of its weights.
    highest: [f32; TILE],
    pub sums: [f32; TILE],
    /// A bit for each cell.
    masked: u64,
    pub cells: usize,
}

/// How many values a word holds.
const fn packed<S: Simd>() -> usize {
    if S::HAS_BF16 { 2 } else { 1 }
}

impl Scratch {
    pub fn new() -> Box<Self> {
        // SAFETY: it holds only numbers.
        unsafe { Box::new_zeroed().assume_init() }
    }

    /// Where a query's lane begins in `queries` and `totals`.
    pub fn lane<S: Simd>(query: usize) -> usize {
        query / S::LANES * S::LANES * WIDEST_HEAD + query % S::LANES
    }

    #[inline(always)]
    pub fn begin<S: Simd>(&mut self, queries: usize, width: usize) {
        // Not minus infinity, which less itself is no number.
        self.highest.fill(-1e30);
        self.sums.fill(0.0);
        for first in (0..queries).step_by(S::LANES) {
            self.totals[Self::lane::<S>(first)..][..width * S::LANES].fill(0.0);
        }
    }

    /// Begins a block, which `attend` takes in steps of up to `S::LANES` cells.
    pub fn set_cells<S: Simd>(&mut self, cells: usize) {
        self.cells = cells.next_multiple_of(S::LANES);
        self.masked = 0;
    }

    /// The mask of a cell, for the caller to fill.
    pub fn mask_of(&mut self, cell: usize) -> &mut [f32; TILE] {
        self.masked |= 1 << cell;
        &mut self.mask[cell]
    }

    /// Takes in the block's cells, in order.
    ///
    /// # Safety
    /// `key` and `value` hold `width` values each, which is a multiple of `S::LANES`.
    #[inline(always)]
    pub unsafe fn copy_cell<S: Simd>(&mut self, simd: S, at: usize, key: *const u16, value: *const u16, width: usize) {
        let keys = self.keys[at * STRIDE..][..width].as_mut_ptr();
        let values = &mut self.values[at / packed::<S>() * STRIDE..][..width];
        // SAFETY: the caller's promise, and both rows of the scratch are `width` words long.
        unsafe {
            if !S::HAS_BF16 {
                for dimension in (0..width).step_by(S::LANES) {
                    simd.store(keys.add(dimension), simd.load_halves(key.add(dimension)));
                    simd.store(values.as_mut_ptr().add(dimension), simd.load_halves(value.add(dimension)));
                }
                return;
            }
            keys.cast::<u16>().copy_from_nonoverlapping(key, width);
            // An even cell ends in the low half of its words, once the odd one after it has come.
            for (word, &value) in values.iter_mut().zip(std::slice::from_raw_parts(value, width)) {
                *word = (*word >> 16) | (u32::from(value) << 16);
            }
        }
    }

    /// Adds the block to every query's totals.
    ///
    /// # Safety
    /// `queries` is at most `TILE`, and `width` is a multiple of 16 up to `WIDEST_HEAD`.
    #[inline(always)]
    pub unsafe fn attend<S: Simd>(&mut self, simd: S, queries: usize, width: usize) {
        let (mut first, vectors) = (0, queries.div_ceil(S::LANES));
        while first < vectors {
            // Each shape keeps its sums in half of the registers: 16 with AVX-512, and 8 without.
            // SAFETY: the caller's promise, and no shape takes more vectors than are left.
            first += unsafe {
                match (S::LANES, vectors - first) {
                    (16, 4..) => self.step::<S, 4, 4>(simd, first, width),
                    (16, 2..) => self.step::<S, 2, 8>(simd, first, width),
                    (16, _) => self.step::<S, 1, 16>(simd, first, width),
                    (_, 2..) => self.step::<S, 2, 4>(simd, first, width),
                    _ => self.step::<S, 1, 8>(simd, first, width),
                }
            };
        }
    }

    /// Takes `VECTORS` vectors of queries from `first` on, `STEP` cells or dimensions at a time. Gives `VECTORS`.
    ///
    /// # Safety
    /// As for `attend`, and those vectors are within a tile.
    #[inline(always)]
    unsafe fn step<S: Simd, const VECTORS: usize, const STEP: usize>(
        &mut self,
        simd: S,
        first: usize,
        width: usize,
    ) -> usize {
        let (head_stride, block_stride) = (S::LANES * WIDEST_HEAD, S::LANES * BLOCK);
        // SAFETY: the caller's promise keeps every index within its array.
        unsafe {
            for cell in (0..self.cells).step_by(STEP) {
                let mut scores = [[simd.splat(0); VECTORS]; STEP];
                let queries = (self.queries.as_ptr().add(first * head_stride), head_stride);
                let keys = self.keys.as_ptr().add(cell * STRIDE);
                accumulate::<S, VECTORS, STEP, STRIDE, 1>(simd, &mut scores, queries, keys, width / packed::<S>());
                for (cell, scores) in (cell..).zip(scores) {
                    for (vector, score) in (first..).zip(scores) {
                        simd.store(self.scores.as_mut_ptr().add(vector * block_stride + cell * S::LANES), score);
                    }
                }
            }
            let mut fading = [simd.splat(0); VECTORS];
            for (vector, fading) in (first..).zip(&mut fading) {
                *fading = self.softmax(simd, vector);
            }
            for dimension in (0..width).step_by(STEP) {
                let kept = self.totals.as_mut_ptr().add(first * head_stride + dimension * S::LANES);
                let mut totals = [fading; STEP];
                for (at, totals) in totals.iter_mut().enumerate() {
                    for (vector, total) in totals.iter_mut().enumerate() {
                        *total = simd.mul(*total, simd.load(kept.add(vector * head_stride + at * S::LANES)));
                    }
                }
                let weights = (self.scores.as_ptr().add(first * block_stride), block_stride);
                let (values, words) = (self.values.as_ptr().add(dimension), self.cells / packed::<S>());
                accumulate::<S, VECTORS, STEP, 1, STRIDE>(simd, &mut totals, weights, values, words);
                for (at, totals) in totals.iter().enumerate() {
                    for (vector, &total) in totals.iter().enumerate() {
                        simd.store(kept.add(vector * head_stride + at * S::LANES), total);
                    }
                }
            }
        }
        VECTORS
    }

    /// Turns one vector's scores into weights, and gives the factor by which earlier blocks now count.
    ///
    /// # Safety
    /// `vector` is within a tile.
    #[inline(always)]
    unsafe fn softmax<S: Simd>(&mut self, simd: S, vector: usize) -> S::Vector {
        let lanes = vector * S::LANES;
        // SAFETY: the caller's promise.
        unsafe {
            let scores = self.scores.as_mut_ptr().add(lanes * BLOCK);
            let before = simd.load(self.highest.as_ptr().add(lanes));
            let mut highest = before;
            for cell in 0..self.cells {
                let mut score = simd.load(scores.add(cell * S::LANES));
                if (self.masked >> cell) & 1 == 1 {
                    score = simd.add(score, simd.load(self.mask[cell].as_ptr().add(lanes)));
                    simd.store(scores.add(cell * S::LANES), score);
                }
                highest = simd.max(score, highest);
            }
            let fading = exp2(simd, simd.sub(before, highest));
            let mut sum = simd.mul(fading, simd.load(self.sums.as_ptr().add(lanes)));
            for even in (0..self.cells).step_by(2) {
                let mut pair = [highest; 2];
                for (cell, weight) in (even..).zip(&mut pair) {
                    *weight = exp2(simd, simd.sub(simd.load(scores.add(cell * S::LANES)), highest));
                }
                sum = simd.add(sum, simd.add(pair[0], pair[1]));
                if S::HAS_BF16 {
                    simd.store(scores.add(even / 2 * S::LANES), to_bf16(simd, pair));
                } else {
                    simd.store(scores.add(even * S::LANES), pair[0]);
                    simd.store(scores.add((even + 1) * S::LANES), pair[1]);
                }
            }
            simd.store(self.highest.as_mut_ptr().add(lanes), highest);
            simd.store(self.sums.as_mut_ptr().add(lanes), sum);
            fading
        }
    }
}

/// For each `k` below `depth`, `sums[n][v]` gains the product of `words[n * ACROSS + k * DOWN]` and the `k`th
/// vector of `lanes[v * stride..]`.
///
/// # Safety
/// The pointers cover those ranges.
#[inline(always)]
unsafe fn accumulate<S: Simd, const VECTORS: usize, const STEP: usize, const ACROSS: usize, const DOWN: usize>(
    simd: S,
    sums: &mut [[S::Vector; VECTORS]; STEP],
    (lanes, stride): (*const u32, usize),
    words: *const u32,
    depth: usize,
) {
    for k in 0..depth {
        for (n, sums) in sums.iter_mut().enumerate() {
            for (v, sum) in sums.iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                let (lanes, word) =
                    unsafe { (simd.load(lanes.add(v * stride + k * S::LANES)), *words.add(n * ACROSS + k * DOWN)) };
                *sum = simd.dot_floats(*sum, lanes, simd.splat(word.cast_signed()));
            }
        }
    }
}

/// Rounds two floats into the halves of one word.
#[inline(always)]
fn to_bf16<S: Simd>(simd: S, [even, odd]: [S::Vector; 2]) -> S::Vector {
    let half = simd.splat(0x8000);
    let high = simd.and(simd.add_integers(odd, half), simd.splat(!0xFFFF));
    simd.or(simd.shift_right(simd.add_integers(even, half), 16), high)
}

/// Two to a power that is not above zero. Minus infinity gives exactly zero.
#[inline(always)]
fn exp2<S: Simd>(simd: S, power: S::Vector) -> S::Vector {
    // Adding this leaves, in a float's low bits, the exponent field of two to the nearest whole power.
    let rounder = simd.splat_float(((3 << 22) + 127) as f32);
    let power = simd.max(simd.splat_float(-127.0), power);
    let whole = simd.add(power, rounder);
    let rest = simd.sub(power, simd.sub(whole, rounder));
    let mut series = simd.splat_float(LN_2.powi(4) / 24.0);
    for term in [LN_2.powi(3) / 6.0, LN_2.powi(2) / 2.0, LN_2, 1.0] {
        series = simd.mul_add(series, rest, simd.splat_float(term));
    }
    simd.mul(series, simd.shift_left(whole, 23))
}
