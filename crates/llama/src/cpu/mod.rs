//! Fits the engine to this CPU: its instructions, its cores, and the other programs that are using them.

mod cores;
#[cfg(target_os = "linux")]
mod crowding;
mod instructions;

pub use cores::thread_count;
#[cfg(target_os = "linux")]
pub use crowding::Crowding;
pub use instructions::Kernels;

/// Elsewhere, the number of threads stays as it was set.
#[cfg(not(target_os = "linux"))]
pub struct Crowding;

#[cfg(not(target_os = "linux"))]
impl Crowding {
    pub fn new(_: usize) -> Self {
        Self
    }

    pub fn begin_pass(&mut self) {}

    pub fn end_pass(&mut self) {}
}

#[cfg(target_os = "linux")]
unsafe extern "C" {
    safe fn groundfloor_tune_cpu();
    /// Sets the threads of each graph that the calling thread computes from now on.
    safe fn groundfloor_limit_threads(most: std::ffi::c_int);
}

/// Sets up ggml's CPU backend. It must come before the first model is loaded.
pub fn prepare() -> Result<(), String> {
    if let lacking @ [_, ..] = &Kernels::detect().lacking()[..] {
        return Err(format!("this build needs {}, which this CPU lacks; build from source", lacking.join(" and ")));
    }
    #[cfg(target_os = "linux")]
    groundfloor_tune_cpu();
    own_instructions().map(drop)
}

/// The instructions of our own kernels, if they are in use. The first call installs them.
pub fn own_instructions() -> Result<Option<&'static str>, String> {
    #[cfg(own_kernels)]
    if !crate::load::has_gpu() {
        return crate::kernel::install();
    }
    Ok(None)
}

/// Whether the KV cache should hold bfloat16, for our attention kernel, and not half-precision floats.
pub fn wants_bf16() -> bool {
    #[cfg(own_kernels)]
    if !crate::load::has_gpu() {
        return crate::kernel::wants_bf16();
    }
    false
}
