//! Opens a GGUF file and a context on it.

use std::fs::File;
use std::io::Read;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::{LogOptions, send_logs_to_tracing};
use llama_cpp_sys_2 as sys;

use crate::cpu;

#[derive(Debug, thiserror::Error)]
#[error("cannot load {}: {reason}", path.display())]
pub struct LoadError {
    path: PathBuf,
    reason: String,
}

impl LoadError {
    /// What is wrong with the file, without its path.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    pub(crate) fn new(path: &Path, reason: impl ToString) -> Self {
        Self { path: path.to_owned(), reason: reason.to_string() }
    }
}

self_cell::self_cell!(
    /// A context together with the model that it borrows.
    pub(crate) struct Context {
        owner: Arc<LlamaModel>,
        #[covariant]
        dependent: LlamaContext,
    }
);

static LLAMA: LazyLock<LlamaBackend> = LazyLock::new(|| {
    // llama.cpp's own log can quote prompts.
    send_logs_to_tracing(LogOptions::default().with_logs_enabled(false));
    // This fails only when the host program has already done it.
    LlamaBackend::init().unwrap_or(LlamaBackend {})
});

pub(crate) fn model(path: &Path) -> Result<Arc<LlamaModel>, String> {
    let mut magic = Vec::new();
    File::open(path).and_then(|file| file.take(4).read_to_end(&mut magic)).map_err(|error| error.to_string())?;
    if magic != b"GGUF" {
        return Err("it is not a GGUF file".into());
    }
    cpu::prepare()?;
    // A CPU works on a repacked copy of the weights, so a mapping of the file would only double the memory.
    LlamaModel::load_from_file(&LLAMA, path, &LlamaModelParams::default().with_use_mmap(has_gpu()))
        .map(Arc::new)
        .map_err(|_| {
            "the GGUF file is damaged or cut short, or llama.cpp does not know its architecture; \
             fetch it again, after `groundfloor models rm` if it is in the store"
                .into()
        })
}

pub(crate) fn context(
    model: Arc<LlamaModel>,
    tokens: usize,
    threads: usize,
    params: LlamaContextParams,
) -> Result<Context, String> {
    let threads = threads as i32;
    let params =
        params.with_n_ctx(NonZeroU32::new(tokens as u32)).with_n_threads(threads).with_n_threads_batch(threads);
    Context::try_new(model, |model| model.new_context(&LLAMA, params))
        .map_err(|_| format!("llama.cpp could not set up a cache of {tokens} tokens; there may be too little memory"))
}

/// Whether a pass is quickest with its tokens in fours. That is so of ggml's CPU kernels, which take the rest one by
/// one, and not of ours or a GPU's.
pub(crate) fn prefers_fours(model: &LlamaModel) -> bool {
    let own_types = [sys::LLAMA_FTYPE_MOSTLY_Q4_0, sys::LLAMA_FTYPE_MOSTLY_Q6_K, sys::LLAMA_FTYPE_MOSTLY_Q8_0];
    let file_type = model.meta_val_str("general.file_type").ok().and_then(|text| text.parse().ok());
    let is_own_type = file_type.is_some_and(|file_type| own_types.contains(&file_type));
    let runs_on_own_kernels = is_own_type && matches!(cpu::own_instructions(), Ok(Some(_)));
    !runs_on_own_kernels && !has_gpu()
}

pub(crate) fn has_gpu() -> bool {
    LLAMA.supports_gpu_offload()
}
