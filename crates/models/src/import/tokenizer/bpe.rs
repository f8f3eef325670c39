//! Byte-level BPE, the tokenizer of every chat model that we import.

use std::path::Path;

use serde_json::Value;

use super::chat;
use super::definition::{Definition, Merge, steps};
use crate::error::{Error, Result, require};
use crate::gguf::Header;

const LLAMA3_PATTERN: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN2_PATTERN: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// One step of cutting text into words.
enum Cut<'a> {
    Pattern(&'a str),
    EachDigit,
    /// Maps bytes to characters, after cutting as GPT-2 does.
    Gpt2Bytes,
    /// Only maps bytes to characters.
    Bytes,
    Other,
}

pub fn describe(folder: &Path, size: usize, header: &mut Header) -> Result<()> {
    let definition = Definition::read(folder)?;
    check(&definition)?;
    header.set("tokenizer.ggml.model", "gpt2");
    header.set("tokenizer.ggml.pre", rule_set(&definition)?);
    definition.describe_tokens(size, str::to_owned, header)?;
    let join = |merge: &Merge| match merge {
        Merge::Joined(pair) => pair.clone(),
        Merge::Pair(left, right) => format!("{left} {right}"),
    };
    let merges: Vec<String> = definition.model.merges.iter().map(join).collect();
    header.set("tokenizer.ggml.merges", merges.iter().map(String::as_str).collect::<Vec<_>>());
    chat::describe(folder, &definition, size, header)
}

fn check(definition: &Definition) -> Result<()> {
    let model = &definition.model;
    let is_byte_level = model.option("type") == "BPE" && model.option("byte_fallback") != true;
    require(is_byte_level, "a tokenizer other than byte-level BPE, such as SentencePiece")?;
    let is_unset = |name: &str| model.option(name).is_null() || model.option(name) == "" || model.option(name) == 0.0;
    let is_plain = ["dropout", "continuing_subword_prefix", "end_of_word_suffix"].into_iter().all(is_unset);
    require(is_plain, "BPE with dropout or word affixes")?;
    // llama.cpp never normalizes. Qwen asks for NFC, which nearly all text is in already.
    let leaves_text_alone = steps(&definition.normalizer, "normalizers").iter().all(|step| step["type"] == "NFC");
    require(leaves_text_alone, "a tokenizer that rewrites its text")
}

/// llama.cpp's name for this way of cutting and merging.
fn rule_set(definition: &Definition) -> Result<&'static str> {
    let cuts: Vec<Cut> = steps(&definition.pre_tokenizer, "pretokenizers").into_iter().map(cut).collect();
    let takes_whole_words = definition.model.option("ignore_merges") == true;
    match (&cuts[..], takes_whole_words) {
        // SmolLM3 belongs here. Its usual label, `smaug-bpe`, splits words that are in the vocabulary whole.
        ([Cut::Pattern(LLAMA3_PATTERN), Cut::Bytes], true) => Ok("llama-bpe"),
        ([Cut::Pattern(LLAMA3_PATTERN), Cut::Bytes], false) => Ok("smaug-bpe"),
        ([Cut::Pattern(QWEN2_PATTERN), Cut::Bytes], false) => Ok("qwen2"),
        ([Cut::EachDigit, Cut::Gpt2Bytes], false) => Ok("smollm"),
        ([Cut::Gpt2Bytes], false) => Ok("gpt-2"),
        _ => Err(Error::Unsupported("this tokenizer's way of splitting text".into())),
    }
}

fn cut(step: &Value) -> Cut<'_> {
    match step["type"].as_str() {
        Some("Split") if step["behavior"] == "Isolated" && step["invert"] == false => {
            step["pattern"]["Regex"].as_str().map_or(Cut::Other, Cut::Pattern)
        }
        Some("Digits") if step["individual_digits"] == true => Cut::EachDigit,
        Some("ByteLevel") if step["add_prefix_space"] != false => Cut::Other,
        Some("ByteLevel") if step["use_regex"] == false => Cut::Bytes,
        Some("ByteLevel") => Cut::Gpt2Bytes,
        _ => Cut::Other,
    }
}
