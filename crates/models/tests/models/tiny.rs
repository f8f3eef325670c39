//! Rebuilds the tiny models of `tests/fixtures` as folders of safetensors.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use groundfloor_models::{Error, Precision};
use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

pub const WEIGHTS: &str = "model.safetensors";
pub const TEMPLATE: &str = "{{ messages[0].content }}";

#[derive(Deserialize)]
pub struct Fixture {
    pub config: Value,
    pub shapes: BTreeMap<String, Vec<usize>>,
    pub tokens: Vec<u32>,
    pub expected: Vec<f32>,
}

pub struct Tiny {
    pub fixture: Fixture,
    scratch: TempDir,
}

impl Tiny {
    pub fn new(name: &str) -> Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/{name}.json"));
        let fixture = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let tiny = Self { fixture, scratch: TempDir::new().unwrap() };
        fs::create_dir(tiny.folder()).unwrap();
        tiny.write("config.json", &tiny.fixture.config);
        tiny.write("tokenizer.json", &if name == "bert" { wordpiece() } else { byte_tokenizer() });
        tiny.write("tokenizer_config.json", &json!({"eos_token": "<|stop|>", "chat_template": TEMPLATE}));
        tiny.write_weights(Dtype::BF16);
        tiny
    }

    pub fn folder(&self) -> PathBuf {
        self.scratch.path().join("tiny")
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn write(&self, name: &str, json: &Value) {
        fs::create_dir_all(self.file(name).parent().unwrap()).unwrap();
        fs::write(self.file(name), json.to_string()).unwrap();
    }

    pub fn edit(&self, name: &str, change: impl FnOnce(&mut Value)) {
        let mut json = serde_json::from_slice(&fs::read(self.file(name)).unwrap()).unwrap();
        change(&mut json);
        self.write(name, &json);
    }

    pub fn write_weights(&self, dtype: Dtype) {
        self.write_shard(WEIGHTS, dtype, &self.fixture.shapes.keys().collect::<Vec<_>>());
    }

    /// Replaces the weights with two shards and their index.
    pub fn shard(&self) {
        fs::remove_file(self.file(WEIGHTS)).unwrap();
        let names: Vec<_> = self.fixture.shapes.keys().collect();
        let mut index = Map::new();
        for (number, names) in names.chunks(names.len().div_ceil(2)).enumerate() {
            let shard = format!("model-{number}.safetensors");
            self.write_shard(&shard, Dtype::BF16, names);
            index.extend(names.iter().map(|name| (name.to_string(), json!(shard))));
        }
        self.write("model.safetensors.index.json", &json!({"weight_map": index}));
    }

    pub fn import(&self, precision: Precision) -> Result<PathBuf, Error> {
        let output = self.scratch.path().join("tiny.gguf");
        let outcome = groundfloor_models::import(&self.folder(), &output, precision, &mut |_| {});
        assert_eq!(output.exists(), outcome.is_ok(), "only a good import leaves a file");
        outcome.map(|()| output)
    }

    fn write_shard(&self, file: &str, dtype: Dtype, names: &[&String]) {
        let shapes = &self.fixture.shapes;
        let data: Vec<_> =
            names.iter().map(|name| encode(weights(name, shapes[*name].iter().product()), dtype)).collect();
        let views = names
            .iter()
            .zip(&data)
            .map(|(name, data)| (name, TensorView::new(dtype, shapes[*name].clone(), data).unwrap()));
        fs::write(self.file(file), safetensors::serialize(views, None).unwrap()).unwrap();
    }
}

fn encode(values: impl Iterator<Item = f32>, dtype: Dtype) -> Vec<u8> {
    match dtype {
        Dtype::BF16 => values.flat_map(|value| bf16::from_f32(value).to_le_bytes()).collect(),
        Dtype::F16 => values.flat_map(|value| f16::from_f32(value).to_le_bytes()).collect(),
        _ => values.flat_map(f32::to_le_bytes).collect(),
    }
}

/// The same values as `weights` in `generate.py`.
fn weights(name: &str, count: usize) -> impl Iterator<Item = f32> {
    let adler_step = |(low, high): (u64, u64), byte| (low + u64::from(byte), (high + low + u64::from(byte)) % 65521);
    let (low, high) = name.bytes().fold((1, 0), adler_step);
    let is_gain = name.to_lowercase().ends_with("norm.weight");
    (0..count as u64).map(move |index| {
        let mix = |mixed: u64, multiplier| (mixed ^ (mixed >> 31)).wrapping_mul(multiplier);
        let byte = mix(mix(index + ((high << 16 | low) << 32), 0xBF58476D1CE4E5B9), 0x94D049BB133111EB) >> 56;
        if is_gain { (96 + byte / 4) as f32 / 128.0 } else { (byte as f32 - 128.0) / 1024.0 }
    })
}

/// The character that stands for a byte in a byte-level vocabulary.
pub fn byte_char(byte: u8) -> char {
    let is_printable = |byte: &u8| matches!(byte, 33..=126 | 161..=172 | 174..);
    let hidden_before = (0..byte).filter(|byte| !is_printable(byte)).count();
    if is_printable(&byte) { byte.into() } else { char::from_u32(256 + hidden_before as u32).unwrap() }
}

pub fn byte_level(use_regex: bool) -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": use_regex})
}

pub fn added_token(id: usize, content: &str, special: bool) -> Value {
    json!({"id": id, "content": content, "special": special,
        "single_word": false, "lstrip": false, "rstrip": false, "normalized": false})
}

/// The 256 bytes, then `<|start|>`, `<|stop|>` and `<call>`.
fn byte_tokenizer() -> Value {
    let mut vocab: Map<_, _> = (0..=255).map(|byte| (byte_char(byte).into(), json!(byte))).collect();
    let added =
        [added_token(256, "<|start|>", true), added_token(257, "<|stop|>", true), added_token(258, "<call>", false)];
    vocab.extend(added.iter().map(|token| (token["content"].as_str().unwrap().into(), token["id"].clone())));
    vocab.insert("ab".into(), json!(259));
    json!({
        "version": "1.0", "added_tokens": added, "normalizer": null, "post_processor": null,
        "pre_tokenizer": byte_level(true), "decoder": byte_level(true),
        "model": {"type": "BPE", "vocab": vocab, "merges": [["a", "b"]]},
    })
}

fn wordpiece() -> Value {
    json!({
        "added_tokens": [added_token(0, "[UNK]", true), added_token(1, "[CLS]", true), added_token(2, "[SEP]", true)],
        "normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": true},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##", "vocab": {"a": 3, "##b": 4}},
    })
}
