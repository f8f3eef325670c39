//! Imported models compute what `transformers` does.

use std::fs;

use groundfloor_models::{Precision, RETRIEVER, Store, TEST_MODEL};
use safetensors::Dtype;

use crate::engine;
use crate::tiny::Tiny;

/// The root-mean-square error that each precision may have, as a share of the reference's own magnitude.
/// Random weights round far worse than trained ones; unrelated outputs would score 1.4.
const TOLERANCES: [(Precision, f32); 3] = [(Precision::F32, 0.001), (Precision::Q8, 0.05), (Precision::Q4, 0.45)];

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn assert_matches_reference(name: &str) {
    let tiny = Tiny::new(name);
    let expected = &tiny.fixture.expected;
    for (precision, tolerance) in TOLERANCES {
        let actual = engine::run(&engine::load(&tiny.import(precision).unwrap()), &tiny.fixture.tokens);
        assert_eq!(actual.len(), expected.len());
        let errors: Vec<f32> =
            actual.iter().zip(expected).map(|(actual, expected)| (actual - expected).abs()).collect();
        let relative = (dot(&errors, &errors) / dot(expected, expected)).sqrt();
        let worst = errors.iter().copied().fold(0.0, f32::max);
        println!("{name} at {precision:?}: relative error {relative:.6}, largest difference {worst:.6}");
        assert!(relative < tolerance, "{name} at {precision:?} is off by {relative}");
    }
}

#[test]
fn llama_with_each_rope_scaling() {
    ["llama", "llama-linear", "llama3"].into_iter().for_each(assert_matches_reference);
}

#[test]
fn smollm3() {
    assert_matches_reference("smollm3");
}

#[test]
fn qwen() {
    ["qwen2", "qwen3", "qwen3-yarn"].into_iter().for_each(assert_matches_reference);
}

#[test]
fn bert() {
    assert_matches_reference("bert");
}

#[test]
fn number_type_and_shards_do_not_change_the_file() {
    let tiny = Tiny::new("llama");
    let import = || fs::read(tiny.import(Precision::Q4).unwrap()).unwrap();
    let from_bf16 = import();
    for dtype in [Dtype::F16, Dtype::F32] {
        tiny.write_weights(dtype);
        assert!(import() == from_bf16, "{dtype:?} differs");
    }
    tiny.shard();
    assert!(import() == from_bf16, "shards differ");
}

#[test]
fn the_test_model_knows_a_fact() {
    let model = engine::load(&Store::open().unwrap().fetch(TEST_MODEL, &mut |_| {}).unwrap().path);
    let logits =
        engine::run(&model, &engine::tokenize(&model, "The capital of Italy is Rome. The capital of France is"));
    let best = (0..logits.len()).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap();
    assert_eq!(engine::tokenize(&model, " Paris"), [best as u32]);
}

#[test]
fn the_retriever_puts_like_with_like() {
    let model = engine::load(&Store::open().unwrap().fetch(RETRIEVER, &mut |_| {}).unwrap().path);
    let [question, related, unrelated] = ["Will it rain tomorrow?", "Get the weather forecast", "Merge a pull request"]
        .map(|text| engine::run(&model, &engine::tokenize(&model, text)));
    let similarity = |other: &[f32]| dot(&question, other) / (dot(&question, &question) * dot(other, other)).sqrt();
    assert!(similarity(&related) > similarity(&unrelated) + 0.3);
}
