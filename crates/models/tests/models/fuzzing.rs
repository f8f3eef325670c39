//! Seeded damage to the files that the importer parses. It may refuse them, but never panic or leave half a model.

use groundfloor_models::Precision;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::tiny::{Tiny, WEIGHTS};

/// Replaces one node. Each index takes a step down, so that small fields are hit as often as long lists.
fn damage(node: &mut Value, steps: &[Index], junk: Value) {
    let mut children: Vec<&mut Value> = match node {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    match steps.split_first().filter(|_| !children.is_empty()) {
        Some((step, rest)) => damage(children.swap_remove(step.index(children.len())), rest, junk),
        None => *node = junk,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_model_is_imported_whole_or_refused(
        model in select(vec!["llama3", "qwen3-yarn", "smollm3", "bert"]),
        file in select(vec!["config.json", "tokenizer.json", WEIGHTS]),
        steps in prop::collection::vec(any::<Index>(), 1..4),
        junk in select(vec![json!(null), json!(0), json!(-1), json!(3), json!(u32::MAX), json!(u64::MAX), json!(1e300), json!(""), json!("\0"), json!([]), json!([[]]), json!({})]),
        byte: u8,
    ) {
        let tiny = Tiny::new(model);
        if file == WEIGHTS {
            let mut bytes = std::fs::read(tiny.file(file)).unwrap();
            *steps[0].get_mut(&mut bytes[..600]) = byte;
            std::fs::write(tiny.file(file), bytes).unwrap();
        } else {
            tiny.edit(file, |json| damage(json, &steps, junk));
        }
        if let Ok(path) = tiny.import(Precision::Q4) {
            prop_assert!(std::fs::read(path).unwrap().starts_with(b"GGUF"));
        }
    }
}
