//! The product of packed weights and a batch of tokens, where most of a turn's time goes.
//!
//! Tokens are rounded to 8 bits, as ggml rounds them. A run of weights is unpacked once for a whole group of tokens,
//! and each lane works on a row of its own, so the inner loop only multiplies and adds.

use std::marker::PhantomData;
use std::ops::Range;

use super::simd::{Kernel, Simd};
use super::weights::{Format, Rows, STRIP};

/// The values of a token that share a scale.
pub const INPUT_BLOCK: usize = 32;

/// The tokens that pass over a run of weights together. Their totals stay in the first-level cache.
const GROUP: usize = 64;

/// How far beyond the block in hand weights are fetched from memory.
const PREFETCH_BYTES: usize = 2048;

/// One block of one token. A batch is laid out as `[group][block][token of the group]`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Inputs {
    values: [[i8; 4]; 8],
    scale: f32,
    /// For each run, a sum to start from that cancels `Format::zero`.
    offsets: [i32; 2],
}

/// A batch of tokens, rounded.
#[derive(Clone, Copy)]
pub struct Batch {
    pub inputs: *mut Inputs,
    pub tokens: usize,
    pub blocks: usize,
}

impl Batch {
    /// The first block of the group that begins at token `first`, and the tokens in that group.
    #[inline(always)]
    fn group(self, first: usize) -> (*mut Inputs, usize) {
        (self.inputs.wrapping_add(first * self.blocks), GROUP.min(self.tokens - first))
    }
}

/// Rounds some blocks of every token into `batch`.
///
/// To run, `batch` has room for all its blocks and tokens, and each token's floats cover `blocks`.
pub struct Rounding<F, T> {
    pub format: PhantomData<F>,
    pub floats_of_token: T,
    pub blocks: Range<usize>,
    pub batch: Batch,
}

impl<F: Format, T: Fn(usize) -> *const f32> Kernel for Rounding<F, T> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, _: S) {
        for token in 0..self.batch.tokens {
            let floats = (self.floats_of_token)(token).cast::<[f32; INPUT_BLOCK]>();
            let (group, tokens) = self.batch.group(token / GROUP * GROUP);
            for block in self.blocks.clone() {
                // SAFETY: the caller's promise.
                unsafe { group.add(block * tokens + token % GROUP).write(round::<S, F>(&*floats.add(block))) };
            }
        }
    }
}

/// Plain loops, in forms that the compiler turns into vector instructions.
#[inline(always)]
fn round<S: Simd, F: Format>(floats: &[f32; INPUT_BLOCK]) -> Inputs {
    /// Adding this leaves the nearest integer in a float's low bits.
    const ROUNDER: f32 = (3 << 22) as f32;

    // Compared as bits, a value that is not a number is the largest. It spoils the scale, and so shows in the result.
    let mut largest = 0;
    for value in floats {
        largest = largest.max(value.abs().to_bits());
    }
    let scale = f32::from_bits(largest) / 127.0;
    let inverse = if scale >= f32::MIN_POSITIVE { scale.recip() } else { 0.0 };
    let mut integers = [0; INPUT_BLOCK];
    for (integer, value) in integers.iter_mut().zip(floats) {
        *integer = (value * inverse + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()).cast_signed();
    }

    let mut inputs = Inputs { scale, ..Inputs::default() };
    for (byte, integer) in inputs.values.as_flattened_mut().iter_mut().zip(integers) {
        *byte = integer as i8;
    }
    for (offset, run) in inputs.offsets.iter_mut().zip(integers.chunks_exact(F::RUN)) {
        let mut sums = [0i32; 4];
        for (at, integer) in run.iter().enumerate() {
            sums[at % 4] = sums[at % 4].wrapping_add(*integer);
        }
        let low = sums[0].wrapping_add(sums[1]).wrapping_mul(-F::zero::<S>());
        let high = sums[2].wrapping_add(sums[3]).wrapping_mul(-F::zero::<S>());
        *offset = if S::HAS_VNNI { low.wrapping_add(high) } else { (low & 0xFFFF) | (high << 16) };
    }
    inputs
}

/// Multiplies some strips of `weights` by every token. `output[token * rows + row]` gets each result.
///
/// To run, `weights` is packed and covers those strips, `batch` was rounded for the same format and instructions,
/// and `output` has room for all the rows and tokens.
pub struct Product<F> {
    pub format: PhantomData<F>,
    pub weights: *const u8,
    pub strips: Range<usize>,
    pub batch: Batch,
    pub output: *mut f32,
    pub rows: usize,
}

#[repr(C, align(64))]
#[derive(Clone, Copy)]
struct Totals([f32; STRIP]);

impl<F: Format> Kernel for Product<F> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let blocks = self.batch.blocks * INPUT_BLOCK / F::LAYOUT.values;
        let mut totals = [Totals([0.0; STRIP]); GROUP];
        for first in (0..self.batch.tokens).step_by(GROUP) {
            let (inputs, tokens) = self.batch.group(first);
            let totals = &mut totals[..tokens];
            for strip in self.strips.clone() {
                // SAFETY: the caller's promise.
                unsafe {
                    let weights = self.weights.add(strip * blocks * STRIP * F::LAYOUT.block_bytes());
                    multiply_strip::<S, F>(simd, weights, blocks, inputs, totals);
                    for (token, totals) in (first..).zip(totals.iter_mut()) {
                        let output = self.output.add(token * self.rows + strip * STRIP);
                        output.cast::<[f32; STRIP]>().write(std::mem::take(&mut totals.0));
                    }
                }
            }
        }
    }
}

/// A run of weights, unpacked, for two vectors of rows.
struct Run<S: Simd> {
    columns: [[S::Vector; 2]; 8],
    scales: [S::Vector; 2],
    first_row: usize,
    /// Which run of an input block it meets.
    part: usize,
}

/// Adds one strip's products to the totals of one group of tokens.
///
/// # Safety
/// `weights` holds `blocks` packed blocks, and `inputs` a group as long, of `totals.len()` tokens.
#[inline(always)]
unsafe fn multiply_strip<S: Simd, F: Format>(
    simd: S,
    weights: *const u8,
    blocks: usize,
    inputs: *const Inputs,
    totals: &mut [Totals],
) {
    let runs = F::LAYOUT.values / F::RUN;
    let (block_bytes, runs_of_input) = (STRIP * F::LAYOUT.block_bytes(), INPUT_BLOCK / F::RUN);
    for number in 0..blocks * runs {
        let ahead = weights.wrapping_add(number * (block_bytes / runs) + block_bytes + PREFETCH_BYTES);
        for line in 0..(block_bytes / runs).div_ceil(64) {
            simd.prefetch(ahead.wrapping_add(64 * line));
        }
        for first_row in (0..STRIP).step_by(2 * S::LANES) {
            let zero = simd.splat(0);
            let mut run =
                Run::<S> { columns: [[zero; 2]; 8], scales: [zero; 2], first_row, part: number % runs_of_input };
            // SAFETY: the caller's promise.
            unsafe {
                for side in 0..2 {
                    let rows = Rows::new(simd, weights.add(number / runs * block_bytes), first_row + side * S::LANES);
                    run.scales[side] = F::scales(rows, number % runs);
                    for column in 0..F::RUN / 4 {
                        run.columns[column][side] = F::column(rows, number % runs, column);
                    }
                }
                let mut inputs = inputs.add(number / runs_of_input * totals.len());
                let (pairs, rest) = totals.as_chunks_mut::<2>();
                for totals in pairs {
                    tile::<S, F, 2>(simd, &run, inputs, totals);
                    inputs = inputs.add(2);
                }
                if !rest.is_empty() {
                    tile::<S, F, 1>(simd, &run, inputs, rest);
                }
            }
        }
    }
}

/// Multiplies a run by `TOKENS` tokens. More than two at once are no faster on AVX2.
///
/// # Safety
/// `inputs` and `totals` hold `TOKENS` entries.
#[inline(always)]
unsafe fn tile<S: Simd, F: Format, const TOKENS: usize>(
    simd: S,
    run: &Run<S>,
    inputs: *const Inputs,
    totals: &mut [Totals],
) {
    // SAFETY: the caller's promise.
    let inputs = unsafe { &*inputs.cast::<[Inputs; TOKENS]>() };
    let mut sums = [[simd.splat(0); 2]; TOKENS];
    for token in 0..TOKENS {
        sums[token] = [simd.splat(inputs[token].offsets[run.part]); 2];
    }
    for column in 0..F::RUN / 4 {
        for token in 0..TOKENS {
            let four = &inputs[token].values[run.part * F::RUN / 4 + column];
            // SAFETY: it is four bytes.
            let values = simd.splat(unsafe { four.as_ptr().cast::<i32>().read_unaligned() });
            for (sum, &weights) in sums[token].iter_mut().zip(&run.columns[column]) {
                *sum = if F::IS_WIDE { simd.dot_wide(*sum, weights, values) } else { simd.dot(*sum, weights, values) };
            }
        }
    }
    for token in 0..TOKENS {
        let scale = simd.splat_float(inputs[token].scale);
        for (side, &sum) in sums[token].iter().enumerate() {
            let sum = simd.to_floats(if F::IS_WIDE { sum } else { simd.total(sum) });
            // SAFETY: two vectors from `first_row` are within a strip.
            unsafe {
                let total = totals.get_unchecked_mut(token).0.as_mut_ptr().add(run.first_row + side * S::LANES);
                simd.store(total, simd.mul_add(sum, simd.mul(scale, run.scales[side]), simd.load(total)));
            }
        }
    }
}
