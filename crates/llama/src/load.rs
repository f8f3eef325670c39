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
    if let lacking @ [_, ..] = &crate::Kernels::detect().lacking()[..] {
        return Err(format!("this build needs {}, which this CPU lacks; build from source", lacking.join(" and ")));
    }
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
    threads: Option<usize>,
    params: LlamaContextParams,
) -> Result<Context, String> {
    let threads = thread_count(threads) as i32;
    let params =
        params.with_n_ctx(NonZeroU32::new(tokens as u32)).with_n_threads(threads).with_n_threads_batch(threads);
    Context::try_new(model, |model| model.new_context(&LLAMA, params))
        .map_err(|_| format!("llama.cpp could not set up a cache of {tokens} tokens; there may be too little memory"))
}

pub(crate) fn thread_count(wanted: Option<usize>) -> usize {
    wanted.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)).max(1)
}

pub(crate) fn has_gpu() -> bool {
    LLAMA.supports_gpu_offload()
}
