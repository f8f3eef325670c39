//! The Llama-shaped chat models: Llama, SmolLM3, Qwen2 and Qwen3.

use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::quantize::{Precision, Role};
use super::rope::RopeConfig;
use super::size::{LayerCount, Size};
use super::tensor::Tensor;
use super::{Blueprint, CONFIG, tokenizer};
use crate::error::{Result, require};
use crate::files;
use crate::gguf::Header;

/// llama.cpp leaves the rotation out of every fourth layer of SmolLM3, whatever the file says.
const SMOLLM3_UNROTATED_INTERVAL: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Llama,
    SmolLm3,
    Qwen2,
    Qwen3,
}

impl Family {
    /// The name of the architecture in llama.cpp, and the prefix of its keys.
    pub fn name(self) -> &'static str {
        match self {
            Self::Llama => "llama",
            Self::SmolLm3 => "smollm3",
            Self::Qwen2 => "qwen2",
            Self::Qwen3 => "qwen3",
        }
    }
}

/// `config.json`. What is absent means what it does in `transformers`.
#[derive(Deserialize)]
struct Config {
    vocab_size: Size,
    hidden_size: Size,
    intermediate_size: Size,
    num_hidden_layers: LayerCount,
    num_attention_heads: Size<1024>,
    num_key_value_heads: Option<Size<1024>>,
    head_dim: Option<Size<4096>>,
    max_position_embeddings: Size,
    rms_norm_eps: Option<f32>,
    tie_word_embeddings: Option<bool>,
    hidden_act: Option<String>,
    attention_bias: Option<bool>,
    mlp_bias: Option<bool>,
    use_sliding_window: Option<bool>,
    no_rope_layers: Option<Vec<u8>>,
    no_rope_layer_interval: Option<usize>,
    quantization_config: Option<IgnoredAny>,
    #[serde(flatten)]
    rope: RopeConfig,
}

struct Decoder {
    family: Family,
    config: Config,
}

pub fn blueprint(folder: &Path, family: Family) -> Result<Blueprint> {
    let model = Decoder { family, config: files::read_json(&folder.join(CONFIG))? };
    model.check()?;
    let mut header = model.header();
    let mut tensors = model.tensors();
    tensors.extend(model.config.rope.describe(family, model.head_size(), &mut header)?);
    tokenizer::describe_bpe(folder, model.config.vocab_size.get(), &mut header)?;
    // Some checkpoints store the output matrix although it is tied.
    let unused = vec!["rotary_emb.inv_freq", "lm_head.weight"];
    Ok(Blueprint { folder: folder.into(), header, tensors, unused, lowest_precision: Precision::Q4 })
}

impl Decoder {
    fn heads(&self) -> usize {
        self.config.num_attention_heads.get()
    }

    fn key_heads(&self) -> usize {
        self.config.num_key_value_heads.map_or(self.heads(), Size::get)
    }

    fn head_size(&self) -> usize {
        let default = if self.family == Family::Qwen3 { 128 } else { self.config.hidden_size.get() / self.heads() };
        self.config.head_dim.map_or(default, Size::get)
    }

    fn check(&self) -> Result<()> {
        let config = &self.config;
        require(config.quantization_config.is_none(), "safetensors that are already quantized")?;
        require(config.hidden_act.as_deref().is_none_or(|name| name == "silu"), "an activation other than SiLU")?;
        require(config.use_sliding_window != Some(true), "sliding-window attention")?;
        require(config.mlp_bias != Some(true), "biases in the feed-forward layers")?;
        require(config.attention_bias != Some(true) || self.family == Family::Qwen2, "biases in the attention")?;

        let heads_fill_width = self.heads() * self.head_size() == config.hidden_size.get();
        let heads_pair_up = self.head_size() > 0 && self.head_size().is_multiple_of(2);
        let heads_fit = heads_pair_up && self.heads().is_multiple_of(self.key_heads());
        require(heads_fit && (heads_fill_width || self.family != Family::Qwen2), "attention heads of this shape")?;

        let is_usual =
            |(layer, &rotates): (usize, &u8)| (rotates == 0) == ((layer + 1) % SMOLLM3_UNROTATED_INTERVAL == 0);
        let skips_usual_layers = match &config.no_rope_layers {
            Some(layers) => layers.iter().enumerate().all(is_usual),
            None => config.no_rope_layer_interval.is_none_or(|interval| interval == SMOLLM3_UNROTATED_INTERVAL),
        };
        require(skips_usual_layers, "this pattern of layers without rotary positions")
    }

    fn header(&self) -> Header {
        let (config, family) = (&self.config, self.family.name());
        let mut header = Header::default();
        header.set("general.architecture", family);
        for (key, size) in [
            ("vocab_size", config.vocab_size.get()),
            ("context_length", config.max_position_embeddings.get()),
            ("embedding_length", config.hidden_size.get()),
            ("feed_forward_length", config.intermediate_size.get()),
            ("block_count", config.num_hidden_layers.get()),
            ("attention.head_count", self.heads()),
            ("attention.head_count_kv", self.key_heads()),
            ("attention.key_length", self.head_size()),
            ("attention.value_length", self.head_size()),
            ("rope.dimension_count", self.head_size()),
        ] {
            header.set(&format!("{family}.{key}"), size as u32);
        }
        header.set(&format!("{family}.attention.layer_norm_rms_epsilon"), config.rms_norm_eps.unwrap_or(1e-6));
        header
    }

    fn tensors(&self) -> Vec<Tensor> {
        let width = self.config.hidden_size.get();
        let vocabulary = [self.config.vocab_size.get(), width];
        let mut tensors = vec![
            Tensor::new("token_embd.weight", "model.embed_tokens.weight", &vocabulary, Role::Vocabulary),
            Tensor::weight("output_norm", "model.norm", &[width]),
        ];
        if !self.config.tie_word_embeddings.unwrap_or(self.family == Family::SmolLm3) {
            tensors.push(Tensor::new("output.weight", "lm_head.weight", &vocabulary, Role::Vocabulary));
        }
        tensors.extend((0..self.config.num_hidden_layers.get()).flat_map(|layer| self.layer(layer)));
        tensors
    }

    fn layer(&self, layer: usize) -> Vec<Tensor> {
        let (width, inner, head) =
            (self.config.hidden_size.get(), self.config.intermediate_size.get(), self.head_size());
        let (queries, keys) = (self.heads() * head, self.key_heads() * head);
        let name = |name: &str| format!("blk.{layer}.{name}");
        let module = |module: &str| format!("model.layers.{layer}.{module}");
        let weight = |to: &str, from: &str, shape: &[usize]| Tensor::weight(&name(to), &module(from), shape);
        let bias = |to: &str, from: &str, length: usize| Tensor::bias(&name(to), &module(from), length);
        let paired = matches!(self.family, Family::Llama | Family::SmolLm3).then_some(head);

        let mut tensors = vec![
            weight("attn_norm", "input_layernorm", &[width]),
            weight("attn_q", "self_attn.q_proj", &[queries, width]).with_paired_rows(paired),
            weight("attn_k", "self_attn.k_proj", &[keys, width]).with_paired_rows(paired),
            weight("attn_v", "self_attn.v_proj", &[keys, width]),
            weight("attn_output", "self_attn.o_proj", &[width, queries]),
            weight("ffn_norm", "post_attention_layernorm", &[width]),
            weight("ffn_gate", "mlp.gate_proj", &[inner, width]),
            weight("ffn_up", "mlp.up_proj", &[inner, width]),
            weight("ffn_down", "mlp.down_proj", &[width, inner]),
        ];
        match self.family {
            Family::Qwen2 => tensors.extend([
                bias("attn_q", "self_attn.q_proj", queries),
                bias("attn_k", "self_attn.k_proj", keys),
                bias("attn_v", "self_attn.v_proj", keys),
            ]),
            Family::Qwen3 => tensors.extend([
                weight("attn_q_norm", "self_attn.q_norm", &[head]),
                weight("attn_k_norm", "self_attn.k_norm", &[head]),
            ]),
            Family::Llama | Family::SmolLm3 => {}
        }
        tensors
    }
}
