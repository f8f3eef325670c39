//! The product of 6-bit weights and a few tokens: the output matrix, when a pass wants logits at several positions.
//!
//! ggml unpacks the weights again for each token. This unpacks them once for four, with the same integer sums.

use std::arch::x86_64::*;

use llama_cpp_sys_2::{self as sys, ggml_tensor};

use super::{Share, row};

const BLOCK: usize = 256;

/// Beyond this, ggml's tiled product is the quicker.
const MOST_TOKENS: usize = 64;

/// Rows that stay in the cache while every token passes over them.
const STRIP: usize = 32;

/// ggml's `block_q6_K`.
#[repr(C)]
struct Weights {
    low: [[u8; 64]; 2],
    high: [[u8; 32]; 2],
    /// One for each sixteen values.
    scales: [i8; 16],
    scale: u16,
}

/// ggml's `block_q8_K`.
#[repr(C)]
#[derive(Clone)]
struct Quantized {
    scale: f32,
    values: [[i8; 64]; 4],
    sums: [i16; 16],
}

struct Inputs {
    values: [__m512i; 4],
    /// Weights are stored with 32 added. This takes it off again.
    offsets: [__m512i; 4],
    scale: f32,
}

/// Computes this thread's share, if the product is of that kind.
///
/// # Safety
/// `output` is a matrix product whose sources are computed, and the CPU has AVX-512 VNNI.
#[target_feature(enable = "avx512f,avx512bw,avx512vnni,f16c")]
pub unsafe fn compute(output: &ggml_tensor, share: Share) -> bool {
    // SAFETY: a product has two sources.
    let (weights, inputs) = unsafe { (&*output.src[0], &*output.src[1]) };
    let [length, tokens, ..] = inputs.ne.map(|size| size as usize);
    if (weights.type_, inputs.type_, inputs.nb[0]) != (sys::GGML_TYPE_Q6_K, sys::GGML_TYPE_F32, size_of::<f32>())
        || !weights.extra.is_null()
        || output.ne[2..] != [1, 1]
        || tokens > MOST_TOKENS
    {
        return false;
    }
    let (blocks, rows) = (length / BLOCK, weights.ne[1] as usize);
    // SAFETY: each token's row holds `length` floats.
    let inputs: Vec<Inputs> = (0..tokens).flat_map(|token| unsafe { prepare(row(inputs, token, 0), blocks) }).collect();
    let bound = |thread: i32| rows * thread as usize / share.threads as usize;
    let own = bound(share.thread)..bound(share.thread + 1);
    for first in own.clone().step_by(STRIP) {
        for (quad, inputs) in inputs.chunks(4 * blocks).enumerate() {
            let multiply = [multiply::<1>, multiply::<2>, multiply::<3>, multiply::<4>][inputs.len() / blocks - 1];
            for at in first..own.end.min(first + STRIP) {
                // SAFETY: the row is within the weights, and the output has a row for each token.
                unsafe {
                    let weights = std::slice::from_raw_parts(row(weights, at, 0), blocks);
                    multiply(weights, inputs, row::<f32>(output, 4 * quad, 0).add(at), output.nb[1]);
                }
            }
        }
    }
    true
}

#[target_feature(enable = "avx512f,avx512vnni")]
unsafe fn prepare(floats: *const f32, blocks: usize) -> Vec<Inputs> {
    let mut quantized = vec![Quantized { scale: 0.0, values: [[0; 64]; 4], sums: [0; 16] }; blocks];
    // SAFETY: the caller's promise of `blocks * BLOCK` floats; each load is of a whole field.
    unsafe {
        let quantize = (*sys::ggml_get_type_traits_cpu(sys::GGML_TYPE_Q8_K)).from_float.expect("Q8_K has a quantizer");
        quantize(floats, quantized.as_mut_ptr().cast(), (blocks * BLOCK) as i64);
        let prepared = quantized.iter().map(|block| {
            let values = block.values.each_ref().map(|values| _mm512_loadu_si512(values.as_ptr().cast()));
            let zero = _mm512_setzero_si512();
            let offset = |values| _mm512_sub_epi32(zero, _mm512_dpbusd_epi32(zero, _mm512_set1_epi8(32), values));
            Inputs { values, offsets: values.map(offset), scale: block.scale }
        });
        prepared.collect()
    }
}

/// One row by `TOKENS` tokens, whose results lie `stride` bytes apart.
#[target_feature(enable = "avx512f,avx512bw,avx512vnni,f16c")]
unsafe fn multiply<const TOKENS: usize>(weights: &[Weights], inputs: &[Inputs], output: *mut f32, stride: usize) {
    let mut totals = [_mm512_setzero_ps(); TOKENS];
    let halves = |low, high| _mm512_mask_set1_epi32(_mm512_set1_epi32(low), 0xFF00, high);
    let spread = _mm512_setr_epi32(0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3);
    // SAFETY: `inputs` holds `TOKENS` rows as long as `weights`, and a prefetch may point anywhere.
    unsafe {
        for (at, block) in weights.iter().enumerate() {
            for line in 0..4 {
                _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(block).cast::<i8>().wrapping_add(4096 + 64 * line));
            }
            let scales = _mm512_cvtepi8_epi32(_mm_loadu_si128(block.scales.as_ptr().cast()));
            let scales = _mm512_and_si512(scales, _mm512_set1_epi32(0xFFFF));
            let mut sums = [_mm512_setzero_si512(); TOKENS];
            for quarter in 0..4 {
                let low = _mm512_loadu_si512(block.low[quarter / 2].as_ptr().cast());
                let high = _mm512_broadcast_i64x4(_mm256_loadu_si256(block.high[quarter / 2].as_ptr().cast()));
                let (low, turns) =
                    if quarter % 2 == 0 { (low, halves(4, 2)) } else { (_mm512_srli_epi16::<4>(low), halves(0, 30)) };
                let values = _mm512_or_si512(
                    _mm512_and_si512(low, _mm512_set1_epi8(0x0F)),
                    _mm512_and_si512(_mm512_rolv_epi32(high, turns), _mm512_set1_epi8(0x30)),
                );
                let groups = _mm512_add_epi32(spread, _mm512_set1_epi32(4 * quarter as i32));
                let scales = _mm512_permutexvar_epi32(groups, scales);
                for (token, sum) in sums.iter_mut().enumerate() {
                    let inputs = inputs.get_unchecked(token * weights.len() + at);
                    // Four products fit sixteen bits, so the scale can be applied by a multiply of words.
                    let products = _mm512_dpbusd_epi32(inputs.offsets[quarter], values, inputs.values[quarter]);
                    *sum = _mm512_dpwssd_epi32(*sum, products, scales);
                }
            }
            let scale = _mm_cvtss_f32(_mm_cvtph_ps(_mm_cvtsi32_si128(block.scale.into())));
            for (token, total) in totals.iter_mut().enumerate() {
                let scale = _mm512_set1_ps(scale * inputs.get_unchecked(token * weights.len() + at).scale);
                *total = _mm512_fmadd_ps(_mm512_cvtepi32_ps(sums[token]), scale, *total);
            }
        }
        for (token, total) in totals.into_iter().enumerate() {
            *output.byte_add(token * stride) = _mm512_reduce_add_ps(total);
        }
    }
}
