//! Rotary position embeddings, and the ways they are stretched to longer contexts.

use std::f32::consts::TAU;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::decoder::Family;
use super::tensor::Tensor;
use crate::error::{Error, Result, require};
use crate::gguf::Header;

/// The rotary part of `config.json`, in the layout of `transformers` 4 or 5.
#[derive(Deserialize)]
pub struct RopeConfig {
    rope_theta: Option<f32>,
    partial_rotary_factor: Option<f32>,
    rope_scaling: Option<Map<String, Value>>,
    rope_parameters: Option<Map<String, Value>>,
}

/// Unknown fields are refused, since each would change the angles.
#[derive(Deserialize)]
#[serde(tag = "rope_type", rename_all = "lowercase", deny_unknown_fields)]
enum Scaling {
    Default {},
    Linear { factor: f32 },
    Yarn { factor: f32, original_max_position_embeddings: u32 },
    Llama3(Llama3),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Llama3 {
    factor: f32,
    low_freq_factor: f32,
    high_freq_factor: f32,
    original_max_position_embeddings: f32,
}

impl RopeConfig {
    /// Sets the rotary keys, and returns the tensor that Llama 3's scaling needs.
    pub fn describe(&self, family: Family, head_size: usize, header: &mut Header) -> Result<Option<Tensor>> {
        let mut parameters = self.rope_scaling.as_ref().or(self.rope_parameters.as_ref()).cloned().unwrap_or_default();
        let mut take = |key: &str| Some(parameters.shift_remove(key)?.as_f64()? as f32);
        let default_base = if family == Family::SmolLm3 { 2e6 } else { 1e4 };
        let base = take("rope_theta").or(self.rope_theta).unwrap_or(default_base);
        let rotated_share = take("partial_rotary_factor").or(self.partial_rotary_factor).unwrap_or(1.0);
        require(rotated_share == 1.0, "heads that are only partly rotated")?;
        let old_style_type = parameters.shift_remove("type");
        parameters.entry("rope_type").or_insert(old_style_type.unwrap_or("default".into()));
        let scaling = Scaling::deserialize(Value::Object(parameters));

        let key = |key: &str| format!("{}.rope.{key}", family.name());
        header.set(&key("freq_base"), base);
        match scaling.map_err(|error| Error::Unsupported(format!("this rope scaling ({error})")))? {
            Scaling::Default {} => {}
            Scaling::Linear { factor } => {
                header.set(&key("scaling.type"), "linear");
                header.set(&key("scaling.factor"), factor);
            }
            Scaling::Yarn { factor, original_max_position_embeddings } => {
                header.set(&key("scaling.type"), "yarn");
                header.set(&key("scaling.factor"), factor);
                header.set(&key("scaling.original_context_length"), original_max_position_embeddings);
            }
            Scaling::Llama3(scaling) => {
                require(family == Family::Llama, "Llama 3's rope scaling in another architecture")?;
                return Ok(Some(Tensor::computed("rope_freqs.weight", scaling.divisors(base, head_size))));
            }
        }
        Ok(None)
    }
}

impl Llama3 {
    /// What each frequency is divided by: 1 for short waves, `factor` for long ones, and a blend between.
    fn divisors(&self, base: f32, head_size: usize) -> Vec<f32> {
        let divisor = |pair: usize| {
            let wavelength = TAU * base.powf(2.0 * pair as f32 / head_size as f32);
            let turns = self.original_max_position_embeddings / wavelength;
            let kept =
                ((turns - self.low_freq_factor) / (self.high_freq_factor - self.low_freq_factor)).clamp(0.0, 1.0);
            1.0 / (kept + (1.0 - kept) / self.factor)
        };
        (0..head_size / 2).map(divisor).collect()
    }
}
