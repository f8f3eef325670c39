//! `tokenizer.json`, and the list of tokens that every kind of tokenizer has.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::DEFINITION;
use crate::error::{Error, Result, require};
use crate::files;
use crate::gguf::Header;

#[derive(Deserialize)]
pub struct Definition {
    #[serde(skip)]
    pub path: PathBuf,
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    #[serde(default)]
    pub normalizer: Value,
    #[serde(default)]
    pub pre_tokenizer: Value,
    #[serde(default)]
    post_processor: Value,
    pub model: Model,
}

#[derive(Deserialize)]
pub struct Model {
    vocab: Vocab,
    #[serde(default)]
    pub merges: Vec<Merge>,
    #[serde(flatten)]
    options: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Vocab {
    Ids(HashMap<String, u32>),
    Scored(serde::de::IgnoredAny),
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Merge {
    Joined(String),
    Pair(String, String),
}

#[derive(Deserialize)]
struct AddedToken {
    id: u32,
    content: String,
    #[serde(default)]
    special: bool,
    #[serde(default)]
    single_word: bool,
    #[serde(default)]
    lstrip: bool,
    #[serde(default)]
    rstrip: bool,
}

/// llama.cpp's token types.
#[derive(Clone, Copy)]
enum Kind {
    Normal = 1,
    Control = 3,
    UserDefined = 4,
    Unused = 5,
}

/// The tokens that encoding puts around a text.
#[derive(Default)]
pub struct Frame {
    pub before: Vec<u32>,
    pub after: Vec<u32>,
}

impl Model {
    pub fn option(&self, name: &str) -> &Value {
        self.options.get(name).unwrap_or(&Value::Null)
    }
}

impl Definition {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(DEFINITION);
        require(path.exists(), "a model without a tokenizer.json")?;
        let definition: Self = files::read_json(&path)?;
        let is_literal = |token: &AddedToken| !(token.single_word || token.lstrip || token.rstrip);
        require(definition.added_tokens.iter().all(is_literal), "a tokenizer whose added tokens absorb spaces")?;
        Ok(Self { path, ..definition })
    }

    pub fn id(&self, text: &str) -> Option<u32> {
        let added = self.added_tokens.iter().find(|token| token.content == text);
        added.map(|token| token.id).or_else(|| self.vocab().ok()?.get(text).copied())
    }

    /// Lists a token for each of the model's `size` rows, with ordinary ones written as `spell` says.
    pub fn describe_tokens(&self, size: usize, spell: impl Fn(&str) -> String, header: &mut Header) -> Result<()> {
        let ordinary = self.vocab()?.iter().map(|(text, &id)| (id, spell(text), Kind::Normal));
        let added = self.added_tokens.iter().map(|token| {
            (token.id, token.content.clone(), if token.special { Kind::Control } else { Kind::UserDefined })
        });
        // Models often have more rows than tokens, to round their size up.
        let mut tokens: Vec<_> = (0..size).map(|id| (format!("[PAD{id}]"), Kind::Unused)).collect();
        for (id, text, kind) in ordinary.chain(added) {
            let beyond = || Error::damaged(&self.path, format!("the token {id} is beyond the model's {size}"));
            *tokens.get_mut(id as usize).ok_or_else(beyond)? = (text, kind);
        }
        let texts: Vec<&str> = tokens.iter().map(|(text, _)| text.as_str()).collect();
        // llama.cpp aborts on these.
        require(texts.iter().collect::<HashSet<_>>().len() == size, "a tokenizer with two tokens spelled alike")?;
        header.set("tokenizer.ggml.tokens", texts);
        header.set("tokenizer.ggml.token_type", tokens.iter().map(|&(_, kind)| kind as i32).collect::<Vec<_>>());
        Ok(())
    }

    pub fn frame(&self) -> Result<Frame> {
        let mut processors = steps(&self.post_processor, "processors");
        // This one only adjusts offsets.
        processors.retain(|processor| processor["type"] != "ByteLevel");
        let frame = match processors[..] {
            [] => Some(Frame::default()),
            [processor] if processor["type"] == "TemplateProcessing" => self.template_frame(&processor["single"]),
            [processor] if processor["type"] == "BertProcessing" => {
                let id = |role: &str| Some(vec![self.id(processor[role][0].as_str()?)?]);
                id("cls").zip(id("sep")).map(|(before, after)| Frame { before, after })
            }
            _ => None,
        };
        frame.ok_or_else(|| Error::Unsupported("this tokenizer's post-processor".into()))
    }

    fn template_frame(&self, template: &Value) -> Option<Frame> {
        let pieces = template.as_array()?;
        let text_at = pieces.iter().position(|piece| piece.get("Sequence").is_some())?;
        let ids = |pieces: &[Value]| -> Option<Vec<u32>> {
            pieces.iter().map(|piece| self.id(piece["SpecialToken"]["id"].as_str()?)).collect()
        };
        Some(Frame { before: ids(&pieces[..text_at])?, after: ids(&pieces[text_at + 1..])? })
    }

    fn vocab(&self) -> Result<&HashMap<String, u32>> {
        match &self.model.vocab {
            Vocab::Ids(ids) => Ok(ids),
            Vocab::Scored(_) => Err(Error::Unsupported("a Unigram tokenizer".into())),
        }
    }
}

/// The steps of a stage, which is absent, a single step, or a sequence under `list_key`.
pub fn steps<'a>(stage: &'a Value, list_key: &str) -> Vec<&'a Value> {
    match stage[list_key].as_array() {
        Some(list) => list.iter().flat_map(|step| steps(step, list_key)).collect(),
        None if stage.is_null() => Vec::new(),
        None => vec![stage],
    }
}
