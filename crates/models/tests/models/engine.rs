//! Runs a GGUF on llama.cpp.

use std::path::Path;
use std::sync::LazyLock;

use llama_cpp_2::context::params::{KvCacheType, LlamaContextParams};
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::token::LlamaToken;

static BACKEND: LazyLock<LlamaBackend> = LazyLock::new(|| {
    llama_cpp_2::send_logs_to_tracing(llama_cpp_2::LogOptions::default().with_logs_enabled(false));
    LlamaBackend::init().unwrap()
});

pub fn load(path: &Path) -> LlamaModel {
    LlamaModel::load_from_file(&BACKEND, path, &LlamaModelParams::default().with_n_gpu_layers(0)).unwrap()
}

pub fn load_vocabulary(path: &Path) -> LlamaModel {
    LlamaModel::load_from_file(&BACKEND, path, &LlamaModelParams::default().with_vocab_only(true)).unwrap()
}

pub fn tokenize(model: &LlamaModel, text: &str) -> Vec<u32> {
    model.vocab().tokenize(text.as_bytes(), true, true).into_iter().map(|token| token.0 as u32).collect()
}

/// The pooled embedding for BERT, else the logits after the last token.
pub fn run(model: &LlamaModel, tokens: &[u32]) -> Vec<f32> {
    let embeds = model.meta_val_str("general.architecture").unwrap() == "bert";
    let params = LlamaContextParams::default()
        .with_embeddings(embeds)
        .with_n_threads(1)
        .with_n_threads_batch(1)
        .with_flash_attention_policy(llama_cpp_sys_2::LLAMA_FLASH_ATTN_TYPE_DISABLED)
        .with_type_k(KvCacheType::F32)
        .with_type_v(KvCacheType::F32);
    let mut context = model.new_context(&BACKEND, params).unwrap();
    let tokens: Vec<_> = tokens.iter().map(|&id| LlamaToken(id as i32)).collect();
    let mut batch = LlamaBatch::new(tokens.len(), 1);
    batch.add_sequence(&tokens, 0, embeds).unwrap();
    context.decode(&mut batch).unwrap();
    if embeds { context.embeddings_seq_ith(0).unwrap() } else { context.get_logits_ith(batch.n_tokens() - 1) }.to_vec()
}
