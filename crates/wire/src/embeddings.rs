//! OpenAI's embeddings.

use base64::prelude::*;
use groundfloor_core::{Cancel, Embedder, Error};
use serde_json::{Value, json};

use crate::field::Field;
use crate::json;

const MOST_INPUTS: usize = 2048;

/// Answers the body of `POST /v1/embeddings`.
pub fn respond(bytes: &[u8], embedder: &dyn Embedder, model: &str, cancel: &Cancel) -> Result<Value, Error> {
    let value = json::parse(bytes)?;
    let body = Field::new(&value, "");
    let input = body.object()?.get("input");
    let read = |field: &Field<'_>| {
        let text = field.str().map_err(|_| field.expected("text; token ids belong to another model"))?;
        // A vector of the beginning alone would pass for one of the whole.
        let tokens = embedder.count(text).ok_or_else(|| field.invalid("is longer than the model reads; split it"))?;
        Ok((text.to_owned(), tokens))
    };
    let inputs = match input.value.as_array().map(Vec::len) {
        None => vec![read(&input)?],
        Some(1..=MOST_INPUTS) => input.list(read)?,
        Some(_) => return Err(input.invalid(format!("must hold 1 to {MOST_INPUTS} texts"))),
    };
    let (format, dimensions) = (body.get("encoding_format"), body.get("dimensions"));
    let encode: fn(&Vec<f32>) -> Value = match format.str_or("float")? {
        "float" => |vector| json!(vector),
        "base64" => {
            |vector| BASE64_STANDARD.encode(vector.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>()).into()
        }
        _ => return Err(format.expected(r#""float" or "base64""#)),
    };
    let vectors = embedder.embed(&inputs.iter().map(|(text, _)| text.as_str()).collect::<Vec<_>>(), cancel)?;
    let width = vectors.first().map_or(0, Vec::len);
    if dimensions.optional(Field::count)?.is_some_and(|wanted| wanted != width) {
        return Err(dimensions.expected(format!("{width}, as this model's vectors cannot be shortened")));
    }
    let data = vectors
        .iter()
        .enumerate()
        .map(|(index, vector)| json!({"object": "embedding", "index": index, "embedding": encode(vector)}));
    let tokens: usize = inputs.iter().map(|(_, tokens)| tokens).sum();
    Ok(
        json!({"object": "list", "model": model, "data": Value::from_iter(data), "usage": {"prompt_tokens": tokens, "total_tokens": tokens}}),
    )
}
