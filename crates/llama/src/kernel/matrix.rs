//! Operations on a packed matrix, in ggml's terms: its product with tokens, and reading its rows.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering};

use llama_cpp_sys_2::{self as sys, ggml_tensor};

use super::product::{Batch, INPUT_BLOCK, Inputs, Product, Rounding};
use super::simd::Processor;
use super::weights::{Format, Layout, Q4, Q6, Q8, STRIP};
use super::{KernelName, Share, row};

/// Threads take strips in this many turns each, so that a slow core holds up the others only briefly.
const TURNS: usize = 8;

/// The work area begins with the counter of strips taken, on a cache line of its own.
const COUNTER_BYTES: usize = 128;

/// The kernel for a tensor's type and the layout of its blocks, if it can be packed.
pub fn format(weights: &ggml_tensor) -> Option<(KernelName, Layout)> {
    let (name, layout) = match weights.type_ {
        sys::GGML_TYPE_Q4_0 => (KernelName::Q4, Q4::LAYOUT),
        sys::GGML_TYPE_Q6_K => (KernelName::Q6, Q6::LAYOUT),
        sys::GGML_TYPE_Q8_0 => (KernelName::Q8, Q8::LAYOUT),
        _ => return None,
    };
    let [length, rows, depth, streams] = weights.ne.map(|size| size as usize);
    // The block's size is checked here, so that a change of ggml's layout cannot be misread.
    let is_dense = weights.nb[..2] == [layout.block_bytes(), length / layout.values * layout.block_bytes()];
    let is_whole = weights.view_src.is_null() && rows.is_multiple_of(STRIP) && (depth, streams) == (1, 1);
    (is_dense && is_whole).then_some((name, layout))
}

/// The room that `multiply` needs for these tokens.
pub fn work_bytes(tokens: &ggml_tensor) -> usize {
    COUNTER_BYTES + tokens.ne.iter().product::<i64>() as usize / INPUT_BLOCK * size_of::<Inputs>()
}

/// Computes this thread's share of a matrix product. Every thread of the share must call it.
///
/// # Safety
/// The first source of `output` is packed as `name`, the second holds computed rows of floats, and the share's work
/// area has `work_bytes`.
pub unsafe fn multiply(processor: impl Processor, name: KernelName, output: &ggml_tensor, share: Share) {
    // SAFETY: the caller's promise.
    unsafe {
        match name {
            KernelName::Q4 => multiply_as::<Q4>(processor, output, share),
            KernelName::Q6 => multiply_as::<Q6>(processor, output, share),
            _ => multiply_as::<Q8>(processor, output, share),
        }
    }
}

/// # Safety
/// As for `multiply`.
unsafe fn multiply_as<F: Format>(processor: impl Processor, output: &ggml_tensor, share: Share) {
    // SAFETY: a product has two sources, and the work area is aligned for any integer.
    let (weights, floats, taken) =
        unsafe { (&*output.src[0], &*output.src[1], AtomicUsize::from_ptr(share.work.cast())) };
    let [length, height, depth, streams] = floats.ne.map(|size| size as usize);
    let inputs = share.work.wrapping_add(COUNTER_BYTES).cast();
    let batch = Batch { inputs, tokens: height * depth * streams, blocks: length / INPUT_BLOCK };
    let floats_of_token = |token: usize| {
        let first_stream = row::<f32>(floats, token % height, token / height % depth);
        first_stream.wrapping_byte_add(token / height / depth * floats.nb[3]).cast_const()
    };
    let blocks = batch.blocks * share.thread / share.threads..batch.blocks * (share.thread + 1) / share.threads;
    // SAFETY: the caller's promise; each thread rounds blocks of its own.
    unsafe { processor.run(Rounding::<F, _> { format: PhantomData, floats_of_token, blocks, batch }) };
    if share.thread == 0 {
        taken.store(0, Ordering::Relaxed);
    }
    share.wait_for_all();

    let rows = weights.ne[1] as usize;
    let turn = (rows / STRIP).div_ceil(TURNS * share.threads);
    loop {
        let first = taken.fetch_add(turn, Ordering::Relaxed);
        let strips = first..(first + turn).min(rows / STRIP);
        if strips.is_empty() {
            return;
        }
        let (weights, output) = (weights.data.cast_const().cast(), output.data.cast());
        // SAFETY: the caller's promise; each strip is taken once.
        unsafe { processor.run(Product::<F> { format: PhantomData, weights, strips, batch, output, rows }) };
    }
}

/// Computes this thread's share of a lookup of rows, such as tokens' embeddings.
///
/// # Safety
/// The first source of `output` is packed in this layout, and the second is one computed row of row numbers.
pub unsafe fn look_up_rows(layout: Layout, output: &ggml_tensor, share: Share) {
    // SAFETY: the caller's promise. A row beyond the matrix fails the slice's own check.
    unsafe {
        let (weights, numbers) = (&*output.src[0], &*output.src[1]);
        let packed = std::slice::from_raw_parts(weights.data.cast(), sys::ggml_nbytes(weights));
        let to_floats = (*sys::ggml_get_type_traits(weights.type_)).to_float.expect("a quantized type can be read");
        for at in (share.thread..numbers.ne[0] as usize).step_by(share.threads) {
            let number = *numbers.data.byte_add(at * numbers.nb[0]).cast::<u32>();
            let blocks = layout.row(packed, number as usize, weights.nb[1]);
            to_floats(blocks.as_ptr().cast(), row(output, at, 0), weights.ne[0]);
        }
    }
}
