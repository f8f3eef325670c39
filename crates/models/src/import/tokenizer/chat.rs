//! What a chat model needs beyond its tokens: which of them begin and end a text, and its templates.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::definition::Definition;
use super::{CHAT_TEMPLATE, GENERATION_CONFIG, SETTINGS};
use crate::error::{AtPath, Error, Result, require};
use crate::files;
use crate::gguf::Header;
use crate::import::CONFIG;

pub fn describe(folder: &Path, definition: &Definition, size: usize, header: &mut Header) -> Result<()> {
    let read = |name: &str| files::read_json_if_present::<Value>(&folder.join(name)).map(Option::unwrap_or_default);
    let (settings, configs) = (read(SETTINGS)?, [read(GENERATION_CONFIG)?, read(CONFIG)?]);
    // Publishers often leave one of the three files behind, so each has its say. The tokenizer's comes first,
    // because that is the token which templates write.
    let tokens_for = |role: &str| {
        let named = &settings[format!("{role}_token")];
        let named = named.as_str().or(named["content"].as_str()).and_then(|text| definition.id(text));
        let numbered = configs.iter().flat_map(|config| ids(&config[format!("{role}_token_id")]));
        let mut tokens = Vec::new();
        for id in named.into_iter().chain(numbered) {
            if (id as usize) < size && !tokens.contains(&id) {
                tokens.push(id);
            }
        }
        tokens
    };

    let (end, end_of_message, end_of_turn) = match tokens_for("eos")[..] {
        [] => return Err(Error::damaged(folder, "no file names an end-of-text token")),
        [end] => (end, None, end),
        [end, second] => (end, Some(second), end),
        [end, second, third] => (end, Some(second), third),
        _ => return Err(Error::Unsupported("a model with more than three end-of-text tokens".into())),
    };
    let frame = definition.frame()?;
    require(frame.before.len() <= 1 && (frame.after.is_empty() || frame.after == [end]), "this tokenizer's framing")?;
    // Left unset, llama.cpp would take the ordinary token 11.
    let begin = frame.before.first().or(tokens_for("bos").first()).copied().unwrap_or(end);

    header.set("tokenizer.ggml.add_bos_token", !frame.before.is_empty());
    header.set("tokenizer.ggml.add_eos_token", !frame.after.is_empty());
    let padding = tokens_for("pad").first().copied();
    for (role, id) in [
        ("bos", Some(begin)),
        ("eos", Some(end)),
        ("eot", Some(end_of_turn)),
        ("eom", end_of_message),
        ("padding", padding),
    ] {
        if let Some(id) = id {
            header.set(&format!("tokenizer.ggml.{role}_token_id"), id);
        }
    }
    describe_templates(folder, &settings["chat_template"], header)
}

/// One token id, a list of them, or none.
fn ids(value: &Value) -> impl Iterator<Item = u32> {
    let list = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    list.iter().filter_map(|id| id.as_u64()?.try_into().ok())
}

/// The template's own file wins over `inline`, which is one template or a list of named ones.
fn describe_templates(folder: &Path, inline: &Value, header: &mut Header) -> Result<()> {
    let named = inline.as_array().into_iter().flatten();
    let mut templates: BTreeMap<&str, &str> =
        named.filter_map(|entry| entry["name"].as_str().zip(entry["template"].as_str())).collect();
    let path = folder.join(CHAT_TEMPLATE);
    let from_file = path.exists().then(|| fs::read_to_string(&path).at(&path)).transpose()?;
    templates.extend(from_file.as_deref().or(inline.as_str()).map(|template| ("default", template)));
    for (name, template) in templates {
        match name {
            "default" => header.set("tokenizer.chat_template", template),
            _ => header.set(&format!("tokenizer.chat_template.{name}"), template),
        }
    }
    Ok(())
}
