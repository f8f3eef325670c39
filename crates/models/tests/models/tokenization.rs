//! llama.cpp, given an imported vocabulary, cuts text as the `tokenizers` crate does.

use std::fs;
use std::path::Path;

use groundfloor_models::{DEFAULT_MODEL, Hub, Precision, RETRIEVER, Store, TEST_MODEL};
use llama_cpp_2::token::LlamaToken;
use proptest::test_runner::{Config, TestRunner};
use safetensors::Dtype;
use serde_json::{Value, json};
use tokenizers::{EncodeOptions, Override};

use crate::engine;
use crate::tiny::{TEMPLATE, Tiny, byte_char, byte_level};

const SAMPLES: &[&str] = &[
    "",
    "Hello, world! I'm sure they'LL say it's 1234567.89 or 3,000.",
    "  leading,   inner\tand trailing   \n\n\r\n end \n",
    r#"<tool_call>{"name": "get_weather", "arguments": {"city": "São Paulo", "days": 10}}</tool_call>"#,
    "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n",
    "<|start|>a<call> b<|stop|> [CLS] [SEP]",
    "fn main() {\n    let x_1 = a[0] >= 0x1F && !b; // café\n}\n",
    "Größe naïve Ünïcödé, Привет, мир! Γειά σου. 你好，世界。 مرحبا Việt Nam việc nhiều",
    "👍🏽 👨‍👩‍👧 ½ ² € … “quoted” — done\u{a0}now",
];
/// Few letters, so that random texts often hit the places where the rule sets differ.
const ALPHABET: &str = "astlS'.,019 \n\t";
const RANDOM_TEXT: &str = "[astlS'.,019 \n\t]{0,24}|[ -~\n]{0,60}|[a-zéßяλ中 ]{0,20}";

fn assert_same_tokens(gguf: &Path, definition: &Path, extra_texts: &[String]) {
    let model = engine::load_vocabulary(gguf);
    let reference = tokenizers::from_file(definition).unwrap();
    let mut options = EncodeOptions::default();
    (options.padding, options.truncation) = (Override::Off, Override::Off);
    let check = |text: &str| {
        assert_eq!(
            engine::tokenize(&model, text),
            reference.encode(text, &options).wait().unwrap()[0].ids(),
            "{text:?}"
        );
    };
    SAMPLES.iter().copied().chain(extra_texts.iter().map(String::as_str)).for_each(check);
    let config = Config { cases: 2000, failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&RANDOM_TEXT, |text| {
        check(&text);
        Ok(())
    });
    outcome.unwrap();
}

/// Also tries each word of the vocabulary alone, where merging and looking up whole words can disagree.
fn assert_preset_matches(preset: &str, repo: &str) {
    let gguf = Store::open().unwrap().fetch(preset, &mut |_| {}).unwrap().path;
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(preset);
    let definition = folder.join("tokenizer.json");
    if !definition.exists() {
        Hub::from_env().download(repo, "tokenizer.json", &folder, &mut |_| {}).unwrap();
    }
    let model = engine::load_vocabulary(&gguf);
    let vocab = model.vocab();
    let pieces = vocab.tokens().filter_map(|token| String::from_utf8(vocab.token_to_piece(token, false, None)).ok());
    // llama.cpp's WordPiece strips the vowel signs of Indic scripts along with accents.
    let is_letter = |c: char| c.is_alphabetic() && !(preset == RETRIEVER && ('\u{900}'..='\u{DFF}').contains(&c));
    let words: Vec<_> = pieces.filter(|piece| piece.trim_start_matches(' ').chars().all(is_letter)).collect();
    assert_same_tokens(&gguf, &definition, &words);
}

#[test]
fn the_test_model() {
    assert_preset_matches(TEST_MODEL, "HuggingFaceTB/SmolLM2-135M-Instruct");
}

#[test]
fn the_retriever() {
    assert_preset_matches(RETRIEVER, "sentence-transformers/all-MiniLM-L6-v2");
}

#[test]
#[ignore = "fetches the default model"]
fn the_default_model() {
    assert_preset_matches(DEFAULT_MODEL, "HuggingFaceTB/SmolLM3-3B");
}

fn split_then_bytes(digits: &str) -> Value {
    let pattern = format!(
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    );
    let split = json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
    json!({"type": "Sequence", "pretokenizers": [split, byte_level(false)]})
}

/// A model in whose tokenizer any two letters of the alphabet merge, so that every cut shows in the tokens.
fn merging_every_pair() -> Tiny {
    let mut tiny = Tiny::new("llama3");
    tiny.fixture.shapes.insert("model.embed_tokens.weight".into(), vec![512, 256]);
    tiny.write_weights(Dtype::BF16);
    tiny.edit("config.json", |config| config["vocab_size"] = json!(512));
    tiny.edit("tokenizer.json", |tokenizer| {
        let letters = || ALPHABET.bytes().map(byte_char);
        let model = &mut tokenizer["model"];
        // No merges lead to this word.
        model["vocab"]["Hello"] = json!(260);
        for (index, (left, right)) in letters().flat_map(|left| letters().map(move |right| (left, right))).enumerate() {
            model["vocab"][format!("{left}{right}")] = json!(261 + index);
            model["merges"].as_array_mut().unwrap().push(json!([left, right]));
        }
    });
    tiny
}

#[test]
fn every_rule_set() {
    let digits = json!({"type": "Digits", "individual_digits": true});
    let tiny = merging_every_pair();
    for (pre_tokenizer, takes_whole_words) in [
        (split_then_bytes(r"\p{N}{1,3}"), true),
        (split_then_bytes(r"\p{N}{1,3}"), false),
        (split_then_bytes(r"\p{N}"), false),
        (json!({"type": "Sequence", "pretokenizers": [digits, byte_level(true)]}), false),
        (byte_level(true), false),
    ] {
        tiny.edit("tokenizer.json", |tokenizer| {
            tokenizer["pre_tokenizer"] = pre_tokenizer;
            tokenizer["model"]["ignore_merges"] = json!(takes_whole_words);
        });
        assert_same_tokens(&tiny.import(Precision::Q4).unwrap(), &tiny.file("tokenizer.json"), &[]);
    }
}

#[test]
fn a_leading_token_is_added_when_the_tokenizer_adds_one() {
    let tiny = Tiny::new("llama");
    let single = json!([{"SpecialToken": {"id": "<|start|>"}}, {"Sequence": {"id": "A"}}]);
    let processors = json!([byte_level(true), {"type": "TemplateProcessing", "single": single}]);
    tiny.edit("tokenizer.json", |json| json["post_processor"] = json!({"type": "Sequence", "processors": processors}));
    assert_eq!(engine::tokenize(&engine::load_vocabulary(&tiny.import(Precision::Q4).unwrap()), "ab"), [256, 259]);
}

#[test]
fn every_end_token_ends_generation() {
    let tiny = Tiny::new("llama");
    tiny.write("generation_config.json", &json!({"eos_token_id": [256, 258]}));
    let model = engine::load_vocabulary(&tiny.import(Precision::Q4).unwrap());
    let vocab = model.vocab();
    assert_eq!(
        vocab.tokens().filter(|&token| vocab.is_eog(token)).collect::<Vec<_>>(),
        [256, 257, 258].map(LlamaToken)
    );
    assert_eq!(vocab.eos(), LlamaToken(257));
}

#[test]
fn the_chat_template_comes_from_its_file_or_else_the_settings() {
    let tiny = Tiny::new("llama");
    let stored = |key: &str| engine::load_vocabulary(&tiny.import(Precision::Q4).unwrap()).meta_val_str(key).unwrap();
    assert_eq!(stored("tokenizer.chat_template"), TEMPLATE);

    let named = json!([{"name": "default", "template": "plain"}, {"name": "tool_use", "template": "tools"}]);
    tiny.edit("tokenizer_config.json", |settings| settings["chat_template"] = named);
    assert_eq!(stored("tokenizer.chat_template"), "plain");
    assert_eq!(stored("tokenizer.chat_template.tool_use"), "tools");

    fs::write(tiny.file("chat_template.jinja"), "from the file").unwrap();
    assert_eq!(stored("tokenizer.chat_template"), "from the file");
}
