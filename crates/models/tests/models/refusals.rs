//! What cannot be imported faithfully is an error that says why.

use std::fs;

use groundfloor_models::Precision;
use safetensors::Dtype;
use serde_json::{Value, json};

use crate::assert_fails;
use crate::tiny::{Tiny, WEIGHTS};

/// Sets the value at a JSON pointer, in a fresh copy of the model, and expects an error with these words.
#[track_caller]
fn assert_refused(model: &str, file: &str, pointer: &str, value: Value, words: &str) {
    let tiny = Tiny::new(model);
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    tiny.edit(file, |json| json.pointer_mut(parent).unwrap()[key] = value);
    assert_fails(tiny.import(Precision::Q4), words);
}

#[test]
fn configurations_that_llama_cpp_would_compute_differently() {
    for (model, pointer, value, words) in [
        ("llama", "/model_type", json!("gemma3"), "architecture `gemma3`"),
        ("llama", "/model_type", json!("gemma3"), "use a GGUF"),
        ("llama", "/hidden_act", json!("gelu"), "activation"),
        ("llama", "/attention_bias", json!(true), "biases"),
        ("llama", "/quantization_config", json!({"bits": 4}), "already quantized"),
        ("llama", "/rope_scaling", json!({"type": "dynamic", "factor": 2}), "dynamic"),
        ("llama", "/partial_rotary_factor", json!(0.5), "partly rotated"),
        ("llama", "/num_key_value_heads", json!(3), "heads"),
        ("qwen2", "/use_sliding_window", json!(true), "sliding-window"),
        ("qwen3-yarn", "/rope_parameters/beta_fast", json!(16), "beta_fast"),
        ("smollm3", "/no_rope_layers", json!([1, 0, 1, 0, 1]), "without rotary"),
        ("bert", "/position_embedding_type", json!("relative_key"), "relative"),
    ] {
        assert_refused(model, "config.json", pointer, value, words);
    }
}

#[test]
fn configurations_that_do_not_fit_the_weights() {
    for (pointer, value, words) in [
        ("/num_attention_heads", json!(0), "config.json is damaged"),
        ("/num_hidden_layers", json!(4_000_000_000u32), "config.json is damaged"),
        ("/num_hidden_layers", json!(3), "`model.layers.2.input_layernorm.weight` is missing"),
        ("/num_hidden_layers", json!(1), "extra tensor `model.layers.1."),
        ("/intermediate_size", json!(128), "config.json implies [128, 256]"),
        ("/vocab_size", json!(100), "beyond the model's 100"),
    ] {
        assert_refused("llama", "config.json", pointer, value, words);
    }
}

#[test]
fn tokenizers_that_llama_cpp_lacks() {
    for (model, pointer, value, words) in [
        ("llama", "/model/byte_fallback", json!(true), "SentencePiece"),
        ("llama", "/model", json!({"type": "Unigram", "vocab": [["a", 0.0]]}), "byte-level BPE"),
        ("llama", "/model/ignore_merges", json!(true), "splitting"),
        ("llama", "/pre_tokenizer/add_prefix_space", json!(true), "splitting"),
        ("llama", "/pre_tokenizer", json!({"type": "Whitespace"}), "splitting"),
        ("llama", "/normalizer", json!({"type": "Lowercase"}), "rewrites"),
        ("llama", "/post_processor", json!({"type": "RobertaProcessing"}), "post-processor"),
        ("llama", "/added_tokens/0/lstrip", json!(true), "absorb spaces"),
        ("llama", "/added_tokens/0/content", json!("ab"), "spelled alike"),
        ("bert", "/normalizer/handle_chinese_chars", json!(false), "WordPiece"),
    ] {
        assert_refused(model, "tokenizer.json", pointer, value, words);
    }
}

#[test]
fn embedding_models_with_other_last_steps() {
    let tiny = Tiny::new("bert");
    tiny.write("1_Pooling/config.json", &json!({"pooling_mode_max_tokens": true}));
    assert_fails(tiny.import(Precision::Q8), "max_tokens");
    tiny.write("modules.json", &json!([{"type": "sentence_transformers.models.Dense"}]));
    assert_fails(tiny.import(Precision::Q8), "`Dense` module");
}

#[test]
fn damaged_safetensors() {
    let tiny = Tiny::new("llama");
    let whole = fs::read(tiny.file(WEIGHTS)).unwrap();
    let short = &whole[..whole.len() - 2];
    for (bytes, words) in [
        (&b""[..], "no safetensors header"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (&whole[..100], "model.safetensors is damaged"),
        (short, "its header describes"),
        (&[short, &half::bf16::NAN.to_le_bytes()].concat(), "NaN"),
    ] {
        fs::write(tiny.file(WEIGHTS), bytes).unwrap();
        assert_fails(tiny.import(Precision::Q4), words);
    }
    tiny.write_weights(Dtype::I32);
    assert_fails(tiny.import(Precision::Q4), "weights of type I32");
}

#[test]
fn a_missing_or_misplaced_shard() {
    let tiny = Tiny::new("llama");
    tiny.shard();
    fs::remove_file(tiny.file("model-1.safetensors")).unwrap();
    assert_fails(tiny.import(Precision::Q4), "model-1.safetensors");
    tiny.write("model.safetensors.index.json", &json!({"weight_map": {"a": "../model.safetensors"}}));
    assert_fails(tiny.import(Precision::Q4), "not a file beside it");
}
