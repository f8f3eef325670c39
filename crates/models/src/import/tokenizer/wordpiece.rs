//! BERT's tokenizer.

use std::path::Path;

use super::definition::Definition;
use crate::error::{Error, Result, require};
use crate::gguf::Header;

pub fn describe(folder: &Path, size: usize, header: &mut Header) -> Result<()> {
    let definition = Definition::read(folder)?;
    let (model, normalizer) = (&definition.model, &definition.normalizer);
    let is_berts = model.option("continuing_subword_prefix") == "##"
        && model.merges.is_empty()
        && definition.pre_tokenizer["type"] == "BertPreTokenizer"
        && normalizer["type"] == "BertNormalizer"
        && normalizer["clean_text"] == true
        && normalizer["handle_chinese_chars"] == true;
    require(is_berts, "BERT with a tokenizer other than its own WordPiece")?;

    let frame = definition.frame()?;
    let (&[first], &[last]) = (&frame.before[..], &frame.after[..]) else {
        return Err(Error::Unsupported("BERT without [CLS] and [SEP] around its text".into()));
    };
    let unknown = model.option("unk_token").as_str().and_then(|text| definition.id(text));
    let unknown = unknown.ok_or_else(|| Error::damaged(&definition.path, "it has no token for unknown words"))?;
    let lowercase = normalizer["lowercase"] == true;

    header.set("tokenizer.ggml.model", "bert");
    header.set("tokenizer.ggml.bos_token_id", first);
    // The misspelling is llama.cpp's.
    header.set("tokenizer.ggml.seperator_token_id", last);
    header.set("tokenizer.ggml.unknown_token_id", unknown);
    header.set("tokenizer.ggml.normalizer.lowercase", lowercase);
    header.set("tokenizer.ggml.normalizer.strip_accents", normalizer["strip_accents"].as_bool().unwrap_or(lowercase));
    definition.describe_tokens(size, spell, header)
}

/// BERT marks the pieces that continue a word, and llama.cpp those that start one.
fn spell(piece: &str) -> String {
    match piece.strip_prefix("##") {
        Some(rest) if !rest.is_empty() => rest.into(),
        _ => format!("\u{2581}{piece}"),
    }
}
