//! The sampling fields, in both directions.

use groundfloor_core::{Error, Sampling};
use serde_json::{Value, json};

use crate::field::Field;

pub(crate) fn parse(body: &Field) -> Result<Sampling, Error> {
    let number = |key, range| body.get(key).optional(|field| field.number(range));
    Ok(Sampling {
        // OpenAI's default is 1, at which a small model's calls are needlessly unreliable.
        temperature: number("temperature", 0.0..=2.0)?.unwrap_or(0.0),
        top_p: number("top_p", 0.0..=1.0)?,
        top_k: parse_top_k(&body.get("top_k"))?,
        seed: body.get("seed").optional(parse_seed)?,
        frequency_penalty: number("frequency_penalty", -2.0..=2.0)?.unwrap_or(0.0),
        presence_penalty: number("presence_penalty", -2.0..=2.0)?.unwrap_or(0.0),
        logit_bias: body.get("logit_bias").optional(parse_logit_bias)?.unwrap_or_default(),
    })
}

fn parse_top_k(top_k: &Field) -> Result<Option<usize>, Error> {
    // How llama-server and vLLM spell "no limit".
    if matches!(top_k.value.as_i64(), Some(0 | -1)) { Ok(None) } else { top_k.optional(Field::count) }
}

fn parse_seed(seed: &Field) -> Result<u64, Error> {
    let bits = seed.value.as_u64().or_else(|| seed.value.as_i64().map(i64::cast_unsigned));
    bits.ok_or_else(|| seed.expected("a whole number"))
}

fn parse_logit_bias(biases: &Field) -> Result<Vec<(u32, f32)>, Error> {
    let expected = || biases.expected("an object from token ids to numbers");
    let bias = |key: &String| Ok((key.parse().map_err(|_| expected())?, biases.get(key).number(-100.0..=100.0)?));
    biases.value.as_object().ok_or_else(expected)?.keys().map(bias).collect()
}

/// The fields of a request, with `null` for each that has its default.
pub(crate) fn fields(sampling: &Sampling) -> [(&'static str, Value); 7] {
    let penalty = |penalty: f32| json!((penalty != 0.0).then_some(penalty));
    let biases = sampling.logit_bias.iter().map(|(token, bias)| (token.to_string(), *bias));
    [
        ("temperature", json!(sampling.temperature)),
        ("top_p", json!(sampling.top_p)),
        ("top_k", json!(sampling.top_k)),
        ("seed", json!(sampling.seed.map(u64::cast_signed))),
        ("frequency_penalty", penalty(sampling.frequency_penalty)),
        ("presence_penalty", penalty(sampling.presence_penalty)),
        ("logit_bias", if sampling.logit_bias.is_empty() { Value::Null } else { biases.collect() }),
    ]
}
