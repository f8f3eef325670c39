//! BERT, as `sentence-transformers` uses it for embeddings.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::quantize::{Precision, Role};
use super::size::{LayerCount, Size};
use super::tensor::Tensor;
use super::{Blueprint, CONFIG, tokenizer};
use crate::error::{Error, Result, require};
use crate::files;
use crate::gguf::Header;

pub const MODULES: &str = "modules.json";
pub const POOLING: &str = "1_Pooling/config.json";

const MEAN_POOLING: u32 = 1;
const FIRST_TOKEN_POOLING: u32 = 2;

#[derive(Deserialize)]
struct Config {
    vocab_size: Size,
    hidden_size: Size,
    intermediate_size: Size,
    num_hidden_layers: LayerCount,
    num_attention_heads: Size,
    max_position_embeddings: Size,
    type_vocab_size: Size,
    layer_norm_eps: Option<f32>,
    hidden_act: Option<String>,
    position_embedding_type: Option<String>,
    is_decoder: Option<bool>,
}

pub fn blueprint(folder: &Path) -> Result<Blueprint> {
    let config: Config = files::read_json(&folder.join(CONFIG))?;
    config.check()?;
    let mut header = config.header();
    header.set("bert.pooling_type", pooling(folder)?);
    tokenizer::describe_wordpiece(folder, config.vocab_size.get(), &mut header)?;
    // The heads that BERT was pretrained with play no part in embeddings.
    let unused = vec!["embeddings.position_ids", "pooler.", "cls."];
    Ok(Blueprint { folder: folder.into(), header, tensors: config.tensors(), unused, lowest_precision: Precision::Q8 })
}

impl Config {
    fn check(&self) -> Result<()> {
        let is_gelu = self.hidden_act.as_deref().is_none_or(|name| matches!(name, "gelu" | "gelu_new"));
        require(is_gelu, "an activation other than GELU")?;
        let is_absolute = self.position_embedding_type.as_deref().is_none_or(|kind| kind == "absolute");
        require(is_absolute, "relative position embeddings")?;
        require(self.is_decoder != Some(true), "BERT as a decoder")?;
        require(self.hidden_size.get().is_multiple_of(self.num_attention_heads.get()), "attention heads of this shape")
    }

    fn header(&self) -> Header {
        let mut header = Header::default();
        header.set("general.architecture", "bert");
        header.set("bert.context_length", self.max_position_embeddings.0);
        header.set("bert.embedding_length", self.hidden_size.0);
        header.set("bert.feed_forward_length", self.intermediate_size.0);
        header.set("bert.block_count", self.num_hidden_layers.0);
        header.set("bert.attention.head_count", self.num_attention_heads.0);
        header.set("bert.attention.layer_norm_epsilon", self.layer_norm_eps.unwrap_or(1e-12));
        header.set("bert.attention.causal", false);
        header.set("tokenizer.ggml.token_type_count", self.type_vocab_size.0);
        header
    }

    fn tensors(&self) -> Vec<Tensor> {
        let (width, inner) = (self.hidden_size.get(), self.intermediate_size.get());
        let table = |name: &str, source: &str, rows: Size, role: Role| {
            Tensor::new(name, &format!("embeddings.{source}_embeddings.weight"), &[rows.get(), width], role)
        };
        let mut tensors = vec![
            table("token_embd.weight", "word", self.vocab_size, Role::Vocabulary),
            table("position_embd.weight", "position", self.max_position_embeddings, Role::Exact),
            table("token_types.weight", "token_type", self.type_vocab_size, Role::Exact),
        ];
        let mut add = |name: &str, module: &str, shape: &[usize]| {
            tensors.extend([Tensor::weight(name, module, shape), Tensor::bias(name, module, shape[0])]);
        };
        add("token_embd_norm", "embeddings.LayerNorm", &[width]);
        let modules: [(&str, &str, &[usize]); 8] = [
            ("attn_q", "attention.self.query", &[width, width]),
            ("attn_k", "attention.self.key", &[width, width]),
            ("attn_v", "attention.self.value", &[width, width]),
            ("attn_output", "attention.output.dense", &[width, width]),
            ("attn_output_norm", "attention.output.LayerNorm", &[width]),
            ("ffn_up", "intermediate.dense", &[inner, width]),
            ("ffn_down", "output.dense", &[width, inner]),
            ("layer_output_norm", "output.LayerNorm", &[width]),
        ];
        for layer in 0..self.num_hidden_layers.get() {
            for (name, module, shape) in modules {
                add(&format!("blk.{layer}.{name}"), &format!("encoder.layer.{layer}.{module}"), shape);
            }
        }
        tensors
    }
}

/// How tokens become one vector. A plain BERT gets the mean, as it does in `sentence-transformers`.
fn pooling(folder: &Path) -> Result<u32> {
    let modules: Vec<Value> = files::read_json_if_present(&folder.join(MODULES))?.unwrap_or_default();
    for kind in modules.iter().filter_map(|module| module["type"].as_str()?.rsplit('.').next()) {
        let feature = format!("an embedding model with a `{kind}` module");
        require(matches!(kind, "Transformer" | "Pooling" | "Normalize"), &feature)?;
    }
    let Some(settings) = files::read_json_if_present::<Map<String, Value>>(&folder.join(POOLING))? else {
        return Ok(MEAN_POOLING);
    };
    let flagged =
        settings.iter().filter(|(_, on)| **on == true).filter_map(|(key, _)| key.strip_prefix("pooling_mode_"));
    let modes: Vec<&str> = flagged.chain(settings.get("pooling_mode").and_then(Value::as_str)).collect();
    match modes[..] {
        ["mean_tokens" | "mean"] => Ok(MEAN_POOLING),
        ["cls_token" | "cls"] => Ok(FIRST_TOKEN_POOLING),
        _ => Err(Error::Unsupported(format!("the pooling {modes:?}"))),
    }
}
