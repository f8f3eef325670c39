//! The translation, against an independent checker and a JSON Schema validator.

// Clippy allows these in `#[test]` functions, but not in the helpers that they share.
#![allow(clippy::unwrap_used)]

mod checker;

use std::path::Path;

use groundfloor_apple::dialect::Dialect;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

/// Something that the model could write under `schema`. `pick` makes each choice among so many.
fn written(schema: &Value, pick: &mut impl FnMut(usize) -> usize) -> Value {
    if let Some(choices) = schema["anyOf"].as_array() {
        return written(&choices[pick(choices.len())], pick);
    }
    match schema["type"].as_str().unwrap() {
        "object" => {
            let field = |(key, property): (&String, &Value)| {
                let is_required = schema["required"].as_array().unwrap().contains(&json!(key));
                (is_required || pick(2) == 0).then(|| (key.clone(), written(property, pick)))
            };
            schema["properties"].as_object().unwrap().iter().filter_map(field).collect()
        }
        "array" => (0..pick(3)).map(|_| written(&schema["items"], pick)).collect(),
        "string" => schema["enum"].as_array().map_or(json!("{}"), |choices| choices[pick(choices.len())].clone()),
        "boolean" => json!(true),
        _ => json!(1),
    }
}

/// Schemas whose every rule the dialect can keep.
fn enforceable() -> impl Strategy<Value = Value> {
    let tagged =
        |tag, kind| json!({"properties": {"tag": {"const": tag}, "value": {"type": kind}}, "required": ["tag"]});
    let leaves = [
        json!({"type": "string", "title": "T"}),
        json!({"type": ["integer", "null"]}),
        json!({"type": ["boolean", "string"], "description": "\"type\":\"null\""}),
        json!({"enum": ["a", "b", null]}),
        json!({"const": "only"}),
        json!({"type": "object"}),
        json!(true),
        json!({"allOf": [{"properties": {"kind": {"type": "string"}}}, {"properties": {"kind": {"const": "cat"}}}]}),
        json!({"anyOf": [tagged("text", "string"), tagged("json", "object")]}),
        json!({"$ref": "#/$defs/Point"}),
        json!({"$ref": "#/definitions/Tree"}),
    ];
    let nested = prop::sample::select(leaves.to_vec()).prop_recursive(4, 32, 3, |inner| {
        let object = prop::collection::btree_map("type|a b|a_b|title", (inner.clone(), any::<bool>()), 1..4).prop_map(|fields| {
            let required: Vec<&String> = fields.iter().filter(|(_, (_, is_required))| *is_required).map(|(key, _)| key).collect();
            json!({"type": "object", "properties": Value::from_iter(fields.iter().map(|(key, (schema, _))| (key.clone(), schema.clone()))), "required": required})
        });
        prop_oneof![
            object.clone(),
            object.prop_map(|part| json!({"allOf": [part, {"properties": {"more": {"type": "number"}}, "required": ["more"]}]})),
            inner.clone().prop_map(|items| json!({"type": "array", "items": items})),
            inner.prop_map(|branch| json!({"anyOf": [{"type": "object", "properties": {"held": branch}}, {"type": "number"}, {"type": "null"}]})),
        ]
    });
    nested.prop_map(|schema| {
        let (point, tree) = (
            json!({"properties": {"x": {"type": "integer"}}, "required": ["x"]}),
            json!({"type": "object", "properties": {"left": {"$ref": "#/definitions/Tree"}}}),
        );
        json!({"allOf": [schema], "$defs": {"Point": point}, "definitions": {"Tree": tree}})
    })
}

fn junk() -> impl Strategy<Value = Value> {
    let words =
        "type|properties|items|anyOf|allOf|oneOf|enum|const|required|\\$ref|#|object|array|string|null|description";
    let leaf = prop_oneof![
        words.prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
        Just(json!(3)),
        Just(Value::Null)
    ];
    leaf.prop_recursive(5, 40, 4, move |inner| {
        prop_oneof![1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from), 3 => prop::collection::vec((words, inner), 0..4).prop_map(Value::from_iter)]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_is_written_under_a_translation_meets_the_original(original in enforceable(), mut seed: u64) {
        let dialect = Dialect::of(&original).unwrap();
        prop_assert_eq!(checker::check(&dialect.schema), Ok(()));
        let value = dialect.restore(written(&dialect.schema, &mut |among| (seed = seed.rotate_left(7), seed as usize % among).1));
        prop_assert!(jsonschema::is_valid(&original, &value), "{value} under {}", dialect.schema);
    }

    #[test]
    fn anything_at_all_translates_into_the_dialect(original in junk()) {
        prop_assert_eq!(checker::check(&Dialect::of(&original).unwrap().schema), Ok(()));
    }
}

#[test]
fn rules_that_the_dialect_lacks_are_described_and_multiplying_references_are_refused() {
    let dialect =
        Dialect::of(&json!({"properties": {"on": {"type": "string", "format": "date", "description": "The day."}}}))
            .unwrap();
    assert_eq!(
        dialect.schema["properties"]["on"],
        json!({"type": "string", "description": "The day. (format: \"date\")"})
    );
    let level = |at: usize| {
        (
            at.to_string(),
            json!({"properties": {"a": {"$ref": format!("#/$defs/{}", at + 1)}, "b": {"$ref": format!("#/$defs/{}", at + 1)}}}),
        )
    };
    assert!(Dialect::of(&json!({"$ref": "#/$defs/0", "$defs": Value::from_iter((0..30).map(level))})).is_err());
}

#[test]
fn a_key_that_only_a_branch_lists_can_be_written() {
    let original =
        json!({"properties": {"a": {}}, "oneOf": [{"properties": {"b": {"type": "number"}}, "required": ["b"]}]});
    assert_eq!(Dialect::of(&original).unwrap().restore(json!({"b": 1})), json!({"b": 1}));
}

/// Checks every tool of every catalog in the folder, and counts them.
fn check_catalogs(folder: &Path) -> usize {
    let files = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|kind| kind == "json"));
    let tools = files.flat_map(|path| serde_json::from_slice::<Vec<Value>>(&std::fs::read(path).unwrap()).unwrap());
    let check = |tool: &Value| {
        let tool = tool.get("function").unwrap_or(tool);
        let schema =
            ["parameters", "inputSchema", "input_schema"].iter().find_map(|key| tool.get(key)).unwrap_or(&Value::Null);
        checker::check(&Dialect::of(schema).unwrap().schema).unwrap();
    };
    tools.inspect(check).count()
}

#[test]
fn our_own_catalogs_translate() {
    assert!(check_catalogs(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../calibration")) > 200);
}

#[test]
#[ignore = "needs BENCH_CATALOGS, a folder of other people's catalogs"]
fn real_catalogs_translate() {
    let count = check_catalogs(std::env::var("BENCH_CATALOGS").unwrap().as_ref());
    assert!(count > 0);
    println!("{count} tools");
}
