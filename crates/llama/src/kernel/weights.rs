//! ggml's block formats, packed so that a vector holds four weights from each of many rows.
//!
//! A block is one half-precision scale and some 32-bit words. A *strip* is 32 rows. For each block of a strip, the
//! packed form holds the 32 scales, then the first word of all 32 rows, then their second word, and so on.

use super::simd::Simd;

/// The rows that are packed together.
pub const STRIP: usize = 32;

const SCALE_BYTES: usize = 2;
const WORD_BYTES: usize = 4;

/// Where a block's bytes lie in ggml's own layout.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The weights in a block.
    pub values: usize,
    words: usize,
    is_scale_first: bool,
}

impl Layout {
    pub const fn block_bytes(self) -> usize {
        SCALE_BYTES + self.words * WORD_BYTES
    }

    /// Packs whole strips of rows that are `row_bytes` long.
    pub fn pack(self, rows: &[u8], packed: &mut [u8], row_bytes: usize) {
        let (scale_at, words_at) = self.offsets();
        let strips = rows.chunks_exact(STRIP * row_bytes).zip(packed.chunks_exact_mut(STRIP * row_bytes));
        for (rows, packed) in strips {
            for (number, packed) in packed.chunks_exact_mut(STRIP * self.block_bytes()).enumerate() {
                let (scales, words) = packed.split_at_mut(STRIP * SCALE_BYTES);
                let (scales, words) = (scales.as_chunks_mut::<SCALE_BYTES>().0, words.as_chunks_mut::<WORD_BYTES>().0);
                for row in 0..STRIP {
                    let block = &rows[row * row_bytes + number * self.block_bytes()..][..self.block_bytes()];
                    scales[row].copy_from_slice(&block[scale_at..][..SCALE_BYTES]);
                    for (at, word) in block[words_at..].as_chunks().0.iter().enumerate() {
                        words[at * STRIP + row] = *word;
                    }
                }
            }
        }
    }

    /// One row of a packed matrix, in ggml's own layout.
    pub fn row(self, packed: &[u8], row: usize, row_bytes: usize) -> Vec<u8> {
        let (scale_at, words_at) = self.offsets();
        let strip = &packed[row / STRIP * STRIP * row_bytes..][..STRIP * row_bytes];
        let mut bytes = vec![0; row_bytes];
        let blocks = bytes.chunks_exact_mut(self.block_bytes()).zip(strip.chunks_exact(STRIP * self.block_bytes()));
        for (block, packed) in blocks {
            let (scales, words) = packed.split_at(STRIP * SCALE_BYTES);
            block[scale_at..][..SCALE_BYTES].copy_from_slice(&scales.as_chunks::<SCALE_BYTES>().0[row % STRIP]);
            for (at, word) in block[words_at..].as_chunks_mut().0.iter_mut().enumerate() {
                *word = words.as_chunks::<WORD_BYTES>().0[at * STRIP + row % STRIP];
            }
        }
        bytes
    }

    /// Where the scale and the words begin.
    fn offsets(self) -> (usize, usize) {
        if self.is_scale_first { (0, SCALE_BYTES) } else { (self.words * WORD_BYTES, 0) }
    }
}

/// One vector's rows of a packed block.
#[derive(Clone, Copy)]
pub struct Rows<S> {
    simd: S,
    scales: *const u16,
    words: *const u32,
}

impl<S: Simd> Rows<S> {
    /// # Safety
    /// `block` is a whole packed block of the format that will read it, and `first + S::LANES` is at most `STRIP`.
    #[inline(always)]
    pub unsafe fn new(simd: S, block: *const u8, first: usize) -> Self {
        let words = block.wrapping_add(STRIP * SCALE_BYTES).cast::<u32>();
        Self { simd, scales: block.cast::<u16>().wrapping_add(first), words: words.wrapping_add(first) }
    }

    #[inline(always)]
    fn scales(self) -> S::Vector {
        // SAFETY: the promise given to `new`.
        unsafe { self.simd.load_halves(self.scales) }
    }

    #[inline(always)]
    fn word(self, at: usize) -> S::Vector {
        // SAFETY: the promise given to `new`; each format asks only for its own words.
        unsafe { self.simd.load(self.words.add(at * STRIP)) }
    }

    /// The bits under `mask` of each byte of a word, once that is shifted down.
    #[inline(always)]
    fn bits(self, word: usize, shift: usize, mask: u8) -> S::Vector {
        let mask = self.simd.splat(i32::from_ne_bytes([mask; 4]));
        self.simd.and(self.simd.shift_right(self.word(word), shift), mask)
    }
}

/// How to read a block. It is cut into *runs* of weights that share a scale, and a run into columns of four weights.
pub trait Format {
    const LAYOUT: Layout;
    /// The weights in a run: 16 or 32.
    const RUN: usize;
    /// Whether the weights fill whole bytes, and so need `Simd::dot_wide`.
    const IS_WIDE: bool = false;

    /// What has been added to each weight that `column` gives, to make it unsigned.
    fn zero<S: Simd>() -> i32;
    fn column<S: Simd>(rows: Rows<S>, run: usize, column: usize) -> S::Vector;

    #[inline(always)]
    fn scales<S: Simd>(rows: Rows<S>, _run: usize) -> S::Vector {
        rows.scales()
    }
}

/// Q4_0: the low nibbles are the first 16 weights, and the high nibbles the rest.
pub struct Q4;

impl Format for Q4 {
    const LAYOUT: Layout = Layout { values: 32, words: 4, is_scale_first: true };
    const RUN: usize = 32;

    #[inline(always)]
    fn zero<S: Simd>() -> i32 {
        8
    }

    #[inline(always)]
    fn column<S: Simd>(rows: Rows<S>, _: usize, column: usize) -> S::Vector {
        rows.bits(column % 4, 4 * (column / 4), 0x0F)
    }
}

/// Q8_0: signed bytes.
pub struct Q8;

impl Format for Q8 {
    const LAYOUT: Layout = Layout { values: 32, words: 8, is_scale_first: true };
    const RUN: usize = 32;
    const IS_WIDE: bool = true;

    #[inline(always)]
    fn zero<S: Simd>() -> i32 {
        if S::HAS_VNNI { 128 } else { 0 }
    }

    #[inline(always)]
    fn column<S: Simd>(rows: Rows<S>, _: usize, column: usize) -> S::Vector {
        rows.simd.xor(rows.word(column), rows.simd.splat(i32::from_ne_bytes([Self::zero::<S>() as u8; 4])))
    }
}

/// Q6_K: 32 words of low nibbles, 16 words of high bit pairs, and 4 words with a signed byte that scales each run.
pub struct Q6;

impl Format for Q6 {
    const LAYOUT: Layout = Layout { values: 256, words: 52, is_scale_first: false };
    const RUN: usize = 16;

    #[inline(always)]
    fn zero<S: Simd>() -> i32 {
        32
    }

    #[inline(always)]
    fn column<S: Simd>(rows: Rows<S>, run: usize, column: usize) -> S::Vector {
        let (half, quarter, word) = (run / 8, run / 2 % 4, 4 * (run % 2) + column);
        let low = rows.bits(16 * half + 8 * (quarter % 2) + word, 4 * (quarter / 2), 0x0F);
        let high = rows.bits(32 + 8 * half + word, 2 * quarter, 0x03);
        rows.simd.or(low, rows.simd.shift_left(high, 4))
    }

    #[inline(always)]
    fn scales<S: Simd>(rows: Rows<S>, run: usize) -> S::Vector {
        let simd = rows.simd;
        let own = simd.shift_right_signed(simd.shift_left(rows.word(48 + run / 4), 24 - 8 * (run % 4)), 24);
        simd.mul(rows.scales(), simd.to_floats(own))
    }
}
