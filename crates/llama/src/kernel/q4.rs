//! The product of 4-bit weights and a batch of tokens on AVX-512 VNNI, where most of a turn's time goes.
//!
//! ggml's kernel for this layout spends its time shuffling. This one unpacks sixteen weight rows once for
//! eight tokens, and then does nothing but multiply.
//! The integer sums are the same, so results differ only by the rounding of their float total.

use std::arch::x86_64::*;
use std::ffi::c_int;
use std::slice;

/// Values to a quantization block.
const BLOCK: usize = 32;

/// Tokens are taken in groups that stay in the second-level cache while every weight row passes over them.
const GROUP_BYTES: usize = 400 << 10;

/// One block of eight rows: ggml's `block_q4_0x8`.
#[repr(C)]
pub struct Weights {
    scales: [u16; 8],
    /// `[half][row][byte]`. The low nibble is value `8 * half + byte`, and the high one is sixteen further on.
    nibbles: [[u8; 64]; 2],
}

/// One block of four tokens: ggml's `block_q8_0x4`.
#[repr(C)]
pub struct Inputs {
    scales: [u16; 4],
    /// `[quarter of the block][token][byte]`.
    values: [[[i8; 8]; 4]; 4],
}

/// What the inner loop needs of an `Inputs` besides its values.
struct Summary {
    scales: [f32; 4],
    /// The instruction wants unsigned weights, so each has 8 added. This takes it off again.
    offsets: [i32; 4],
}

/// `output[token * stride + row]` becomes the dot product of that token and that row.
///
/// # Safety
/// As for ggml's function: `tokens` is a multiple of 4, `rows` of 8 and `length` of 32, and the pointers cover them.
/// The CPU has AVX-512 VNNI.
#[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni,f16c")]
pub unsafe extern "C" fn multiply(
    length: c_int,
    output: *mut f32,
    stride: usize,
    weights: *const Weights,
    inputs: *const Inputs,
    tokens: c_int,
    rows: c_int,
) {
    let (blocks, quads, octets) = (length as usize / BLOCK, tokens as usize / 4, rows as usize / 8);
    // SAFETY: the caller's promise.
    unsafe {
        let weights = slice::from_raw_parts(weights, octets * blocks);
        let inputs = slice::from_raw_parts(inputs, quads * blocks);
        let summaries: Vec<Summary> = inputs.iter().map(|block| summarize(block)).collect();
        let group = (GROUP_BYTES / (blocks * size_of::<Inputs>())).max(1).next_multiple_of(2);
        for first in (0..quads).step_by(group) {
            let last = quads.min(first + group);
            for (strip, weights) in weights.chunks(2 * blocks).enumerate() {
                for quad in (first..last).step_by(2) {
                    let tile = if last - quad > 1 { tile::<2> } else { tile::<1> };
                    let output = output.add(4 * quad * stride + 16 * strip);
                    tile(weights, &inputs[quad * blocks..], &summaries[quad * blocks..], blocks, output, stride);
                }
            }
        }
    }
}

#[target_feature(enable = "avx512f,avx512vl,avx512vnni,f16c")]
fn summarize(block: &Inputs) -> Summary {
    let mut sums = _mm256_setzero_si256();
    for values in &block.values {
        // SAFETY: `values` is 32 bytes.
        sums = _mm256_dpbusd_epi32(sums, _mm256_set1_epi8(8), unsafe { _mm256_loadu_si256(values.as_ptr().cast()) });
    }
    let sums = _mm_hadd_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256::<1>(sums));
    let mut summary = Summary { scales: [0.0; 4], offsets: [0; 4] };
    // SAFETY: each array is as long as its load or store.
    unsafe {
        _mm_storeu_ps(summary.scales.as_mut_ptr(), _mm_cvtph_ps(_mm_loadu_si64(block.scales.as_ptr().cast())));
        _mm_storeu_si128(summary.offsets.as_mut_ptr().cast(), _mm_sub_epi32(_mm_setzero_si128(), sums));
    }
    summary
}

/// Multiplies sixteen rows, or a last eight, by `4 * QUADS` tokens.
///
/// # Safety
/// `inputs` and `summaries` hold `QUADS * blocks` entries, and `output` has room for those rows and tokens.
#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
unsafe fn tile<const QUADS: usize>(
    weights: &[Weights],
    inputs: &[Inputs],
    summaries: &[Summary],
    blocks: usize,
    output: *mut f32,
    stride: usize,
) {
    let (upper, lower) = (&weights[..blocks], &weights[weights.len() - blocks..]);
    let written: __mmask16 = if weights.len() == blocks { 0xFF } else { 0xFFFF };
    let mut totals = [[_mm512_setzero_ps(); 4]; QUADS];
    // SAFETY: the caller's promise; every load is of a whole field, and a prefetch may point anywhere.
    unsafe {
        for (block, (upper, lower)) in upper.iter().zip(lower).enumerate() {
            // The next strip, in order, so that it has come from memory by the time it is wanted.
            let ahead = weights.as_ptr().wrapping_add(2 * (blocks + block)).cast::<i8>();
            for line in 0..5 {
                _mm_prefetch::<_MM_HINT_T1>(ahead.wrapping_add(64 * line));
            }
            let columns = unpack(upper, lower);
            let row_scales =
                _mm512_cvtph_ps(_mm256_loadu2_m128i(lower.scales.as_ptr().cast(), upper.scales.as_ptr().cast()));
            for (quad, totals) in totals.iter_mut().enumerate() {
                let values = &inputs.get_unchecked(quad * blocks + block).values;
                let summary = summaries.get_unchecked(quad * blocks + block);
                let mut sums = summary.offsets.map(|offset| _mm512_set1_epi32(offset));
                for (column, &weights) in columns.iter().enumerate() {
                    for (token, sum) in sums.iter_mut().enumerate() {
                        let four = values[column / 2][token].as_ptr().cast::<i32>().add(column % 2).read_unaligned();
                        *sum = _mm512_dpbusd_epi32(*sum, weights, _mm512_set1_epi32(four));
                    }
                }
                for (token, total) in totals.iter_mut().enumerate() {
                    let scales = _mm512_mul_ps(row_scales, _mm512_set1_ps(summary.scales[token]));
                    *total = _mm512_fmadd_ps(_mm512_cvtepi32_ps(sums[token]), scales, *total);
                }
            }
        }
        for (token, &total) in totals.as_flattened().iter().enumerate() {
            _mm512_mask_storeu_ps(output.add(token * stride), written, total);
        }
    }
}

/// A block of sixteen rows as eight vectors, each with four consecutive weights of every row, plus 8.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn unpack(upper: &Weights, lower: &Weights) -> [__m512i; 8] {
    let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
    let unsigned = |bytes| _mm512_xor_si512(_mm512_and_si512(bytes, _mm512_set1_epi8(0x0F)), _mm512_set1_epi8(8));
    let mut columns = [_mm512_setzero_si512(); 8];
    for half in 0..2 {
        // SAFETY: each half is 64 bytes.
        let [upper, lower] =
            [upper, lower].map(|rows| unsafe { _mm512_loadu_si512(rows.nibbles[half].as_ptr().cast()) });
        for (column, lanes) in [(2 * half, even), (2 * half + 1, odd)] {
            let bytes = _mm512_permutex2var_epi32(upper, lanes, lower);
            columns[column] = unsigned(bytes);
            columns[column + 4] = unsigned(_mm512_srli_epi16::<4>(bytes));
        }
    }
    columns
}

#[cfg(test)]
mod tests {
    use super::*;

    unsafe extern "C" {
        fn ggml_gemm_q4_0_8x8_q8_0_generic(
            length: c_int,
            output: *mut f32,
            stride: usize,
            weights: *const Weights,
            inputs: *const Inputs,
            tokens: c_int,
            rows: c_int,
        );
    }

    #[test]
    fn agrees_with_the_reference_kernel_and_writes_nothing_else() {
        if !crate::kernel::can_multiply() {
            return;
        }
        // SAFETY: it only fills the table that the reference kernel converts scales with.
        unsafe { llama_cpp_sys_2::ggml_cpu_init() };
        let mut random = fastrand::Rng::with_seed(1);
        for (blocks, tokens, rows) in [(1, 4, 8), (3, 8, 16), (5, 12, 24), (64, 20, 40), (344, 68, 32)] {
            let weights: Vec<Weights> = (0..blocks * rows / 8)
                .map(|_| Weights {
                    scales: [(); 8].map(|()| random.u16(0x2000..0x2800) | random.u16(0..2) << 15),
                    nibbles: [(); 2].map(|()| [(); 64].map(|()| random.u8(..))),
                })
                .collect();
            let inputs: Vec<Inputs> = (0..blocks * tokens / 4)
                .map(|_| Inputs {
                    scales: [(); 4].map(|()| random.u16(0x2000..0x2800)),
                    values: [(); 4].map(|()| [(); 4].map(|()| [(); 8].map(|()| random.i8(-127..)))),
                })
                .collect();
            let stride = rows + 8;
            let [ours, reference] = [multiply, ggml_gemm_q4_0_8x8_q8_0_generic].map(|kernel| {
                let mut output = vec![7.0; tokens * stride];
                let [length, tokens, rows] = [blocks * BLOCK, tokens, rows].map(|size| size as c_int);
                // SAFETY: the buffers were made for these sizes.
                unsafe { kernel(length, output.as_mut_ptr(), stride, weights.as_ptr(), inputs.as_ptr(), tokens, rows) };
                output
            });
            for (ours, reference) in ours.iter().zip(&reference) {
                assert!((ours - reference).abs() < 1e-3, "{ours} against {reference}");
            }
        }
    }
}
