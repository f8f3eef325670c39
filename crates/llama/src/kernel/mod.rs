//! Our own kernels for x86-64, where most of a turn's time goes: quantized matrix products, and attention.
//!
//! ggml lets a library add a kind of buffer for weights, and offers it every operation before computing that itself.
//! `ggml.cpp` adds ours. Whatever a kernel does not suit stays with ggml.

mod attention;
mod matrix;
mod product;
mod simd;
#[cfg(test)]
mod tests;
mod weights;
mod x86;

use std::ffi::{CStr, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use llama_cpp_sys_2::{self as sys, ggml_tensor};

use self::attention::Attention;
use self::simd::Processor;
use self::x86::Instructions;

/// Caps the instructions that the kernels use, for comparisons. `none` leaves everything to ggml.
const CAP_VARIABLE: &str = "GROUNDFLOOR_KERNELS";

static CHOSEN: LazyLock<Result<Option<Instructions>, String>> = LazyLock::new(|| {
    let cap = std::env::var(CAP_VARIABLE).unwrap_or_default();
    match Instructions::NAMES.iter().position(|name| *name == cap) {
        Some(place) => Ok(Instructions::best_up_to(place)),
        None if cap.is_empty() => Ok(Instructions::best_up_to(usize::MAX)),
        None if cap == "none" => Ok(None),
        None => Err(format!("{CAP_VARIABLE} must be none, {}, not {cap:?}", Instructions::NAMES.join(", "))),
    }
});

static INSTALLED: LazyLock<Result<Option<Instructions>, String>> = LazyLock::new(|| {
    static CALLBACKS: Callbacks = Callbacks { supports, pack, work_bytes, compute };
    let Some(instructions) = CHOSEN.clone()? else { return Ok(None) };
    // SAFETY: the callbacks live for ever, and this runs once.
    if unsafe { groundfloor_add_kernels(&CALLBACKS) } {
        return Ok(Some(instructions));
    }
    tracing::warn!("this program loaded a llama.cpp model before groundfloor did, so the slower kernels are used");
    Ok(None)
});

/// How often each kernel has run, by `KernelName`.
static RUNS: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelName {
    Q4,
    Q6,
    Q8,
    Attention,
}

impl KernelName {
    pub const ALL: [Self; 4] = [Self::Q4, Self::Q6, Self::Q8, Self::Attention];

    pub fn label(self) -> &'static str {
        ["Q4_0", "Q6_K", "Q8_0", "attention"][self as usize]
    }

    pub fn runs(self) -> u64 {
        RUNS[self as usize].load(Ordering::Relaxed)
    }
}

/// Hooks the kernels into ggml, once, and names their instructions. It must come before the first model is loaded.
pub fn install() -> Result<Option<&'static str>, String> {
    Ok(INSTALLED.clone()?.map(Instructions::name))
}

/// Whether the attention kernel wants the KV cache in bfloat16.
pub fn wants_bf16() -> bool {
    matches!(*INSTALLED, Ok(Some(instructions)) if instructions.has_bf16())
}

/// Every thread is given each operation, and takes its share. `ggml.cpp` declares the same fields.
#[repr(C)]
#[derive(Clone, Copy)]
struct Share {
    thread: usize,
    threads: usize,
    /// Room that all the threads have in common.
    work: *mut u8,
    pool: *mut c_void,
}

impl Share {
    fn wait_for_all(self) {
        if self.threads > 1 {
            // SAFETY: the pool is the one that runs these threads.
            unsafe { groundfloor_wait_for_all(self.pool) }
        }
    }
}

/// What `ggml.cpp` calls. A tensor is *packed* if it lies in our kind of buffer.
#[repr(C)]
struct Callbacks {
    supports: unsafe extern "C" fn(&ggml_tensor) -> bool,
    pack: unsafe extern "C" fn(&ggml_tensor, *const u8),
    work_bytes: unsafe extern "C" fn(&ggml_tensor) -> usize,
    compute: unsafe extern "C" fn(&ggml_tensor, &Share) -> bool,
}

unsafe extern "C" {
    fn groundfloor_add_kernels(callbacks: &'static Callbacks) -> bool;
    fn groundfloor_wait_for_all(pool: *mut c_void);
}

/// Whether this operation could run if its first source were packed.
unsafe extern "C" fn supports(operation: &ggml_tensor) -> bool {
    // SAFETY: a source is null or a tensor.
    let [Some(weights), Some(other)] = [0, 1].map(|at| unsafe { operation.src[at].as_ref() }) else { return false };
    // SAFETY: a tensor's name ends with a zero.
    let name = unsafe { CStr::from_ptr(weights.name.as_ptr()) };
    let is_suited = match operation.op {
        sys::GGML_OP_MUL_MAT => (other.type_, other.nb[0]) == (sys::GGML_TYPE_F32, size_of::<f32>()),
        // Many models use this table as their output matrix too. Unless both uses suit us, it is loaded twice.
        sys::GGML_OP_GET_ROWS => name == c"token_embd.weight" && other.ne[1..] == [1; 3],
        _ => false,
    };
    is_suited && matrix::format(weights).is_some()
}

/// Fills a tensor that `supports` accepted, from all its bytes in ggml's own layout.
unsafe extern "C" fn pack(weights: &ggml_tensor, bytes: *const u8) {
    let (_, layout) = matrix::format(weights).expect("only a supported tensor is packed");
    // SAFETY: the caller gives as many bytes as the tensor has room for.
    unsafe {
        let length = sys::ggml_nbytes(weights);
        let packed = std::slice::from_raw_parts_mut(weights.data.cast(), length);
        layout.pack(std::slice::from_raw_parts(bytes, length), packed, weights.nb[1]);
    }
}

unsafe extern "C" fn work_bytes(product: &ggml_tensor) -> usize {
    // SAFETY: a product has two sources.
    matrix::work_bytes(unsafe { &*product.src[1] })
}

unsafe extern "C" fn compute(operation: &ggml_tensor, share: &Share) -> bool {
    let Ok(Some(instructions)) = *CHOSEN else { return false };
    // SAFETY: `ggml.cpp` passes only such operations as `compute_on` takes.
    let Some(kernel) = (unsafe { compute_on(instructions, operation, *share) }) else { return false };
    if share.thread == 0 {
        RUNS[kernel as usize].fetch_add(1, Ordering::Relaxed);
    }
    true
}

/// Computes this thread's share, and says by which kernel. `None` leaves the operation to ggml.
///
/// # Safety
/// The operation's sources are computed. It is a flash attention, or else `supports` it and its weights are packed.
unsafe fn compute_on(processor: impl Processor, operation: &ggml_tensor, share: Share) -> Option<KernelName> {
    // SAFETY: the caller's promise.
    unsafe {
        if operation.op == sys::GGML_OP_FLASH_ATTN_EXT {
            processor.run(Attention::of(operation, processor.has_bf16(), share)?);
            return Some(KernelName::Attention);
        }
        let (name, layout) = matrix::format(&*operation.src[0])?;
        match operation.op {
            sys::GGML_OP_MUL_MAT => matrix::multiply(processor, name, operation, share),
            sys::GGML_OP_GET_ROWS => matrix::look_up_rows(layout, operation, share),
            _ => return None,
        }
        Some(name)
    }
}

/// The address of row `[_, i, j]` of a tensor.
fn row<T>(tensor: &ggml_tensor, i: usize, j: usize) -> *mut T {
    tensor.data.wrapping_byte_add(i * tensor.nb[1] + j * tensor.nb[2]).cast()
}
