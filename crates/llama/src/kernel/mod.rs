//! Our own AVX-512 kernels, where most of a turn's time goes. The linker puts these functions in the place of ggml's
//! (see `build.rs`), and each passes on to ggml whatever this CPU or this tensor does not suit.

mod attention;
mod q4;
mod q6;

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

use llama_cpp_sys_2::{self as sys, ggml_tensor};

const HUGE_PAGE: usize = 2 << 20;

static LINKED: AtomicBool = AtomicBool::new(false);

/// Whether this program was linked with our kernels. It is known once a model has been loaded.
pub fn are_linked() -> bool {
    LINKED.load(Ordering::Relaxed)
}

pub fn can_multiply() -> bool {
    is_x86_feature_detected!("avx512vnni")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vl")
}

pub fn can_attend() -> bool {
    can_multiply() && is_x86_feature_detected!("avx512bf16")
}

/// The beginning of ggml's `ggml_compute_params`: every thread is given each operation, and takes its share.
#[repr(C)]
#[derive(Clone, Copy)]
struct Share {
    thread: c_int,
    threads: c_int,
}

// The references are weak, so that a program linked without the argument still links.
std::arch::global_asm!(
    ".irp name, ggml_gemm_q4_0_8x8_q8_0, ggml_cpu_extra_compute_forward, ggml_aligned_malloc",
    ".weak __real_\\name",
    ".globl stock_\\name",
    "stock_\\name: jmp *__real_\\name@GOTPCREL(%rip)",
    ".endr",
    options(att_syntax)
);

unsafe extern "C" {
    fn stock_ggml_gemm_q4_0_8x8_q8_0(
        length: c_int,
        output: *mut f32,
        stride: usize,
        weights: *const q4::Weights,
        inputs: *const q4::Inputs,
        tokens: c_int,
        rows: c_int,
    );
    fn stock_ggml_cpu_extra_compute_forward(share: *const Share, operation: *const ggml_tensor) -> bool;
    fn stock_ggml_aligned_malloc(size: usize) -> *mut c_void;
}

#[unsafe(export_name = "__wrap_ggml_gemm_q4_0_8x8_q8_0")]
unsafe extern "C" fn multiply(
    length: c_int,
    output: *mut f32,
    stride: usize,
    weights: *const q4::Weights,
    inputs: *const q4::Inputs,
    tokens: c_int,
    rows: c_int,
) {
    let kernel = if can_multiply() { q4::multiply } else { stock_ggml_gemm_q4_0_8x8_q8_0 };
    // SAFETY: the two have one contract, which ggml keeps.
    unsafe { kernel(length, output, stride, weights, inputs, tokens, rows) }
}

/// ggml offers each operation here before it computes it. True means that it is done.
#[unsafe(export_name = "__wrap_ggml_cpu_extra_compute_forward")]
unsafe extern "C" fn compute(share: *const Share, operation: *const ggml_tensor) -> bool {
    // SAFETY: ggml passes an operation whose sources are computed, and the instructions are checked for.
    unsafe {
        let is_done = match (*operation).op {
            sys::GGML_OP_FLASH_ATTN_EXT => can_attend() && attention::compute(&*operation, *share),
            sys::GGML_OP_MUL_MAT => can_multiply() && q6::compute(&*operation, *share),
            _ => false,
        };
        is_done || stock_ggml_cpu_extra_compute_forward(share, operation)
    }
}

/// Asks for huge pages under weights and caches. Every pass reads all of them, and small pages miss the TLB.
#[unsafe(export_name = "__wrap_ggml_aligned_malloc")]
unsafe extern "C" fn allocate(size: usize) -> *mut c_void {
    LINKED.store(true, Ordering::Relaxed);
    // SAFETY: the advice covers only whole pages of the new allocation, and changes none of their contents.
    unsafe {
        let memory = stock_ggml_aligned_malloc(size);
        if !memory.is_null() && size >= 8 * HUGE_PAGE {
            let skipped = memory.cast::<u8>().align_offset(HUGE_PAGE);
            libc::madvise(memory.byte_add(skipped), (size - skipped) / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE);
        }
        memory
    }
}

/// The address of row `[_, i, j]` of a tensor.
fn row<T>(tensor: &ggml_tensor, i: usize, j: usize) -> *mut T {
    tensor.data.wrapping_byte_add(i * tensor.nb[1] + j * tensor.nb[2]).cast()
}

#[cfg(test)]
mod tests;
