use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

#[test]
fn required_arguments_come_first_and_objects_are_closed() {
    let original = json!({"properties": {"a": {}, "title": {"title": "T"}}, "required": ["title"]});
    let shape = Schema::for_arguments(&original).unwrap().shape;
    assert_eq!(shape["properties"].to_string(), r#"{"title":{},"a":{}}"#);
    assert_eq!((&shape["type"], &shape["additionalProperties"]), (&json!("object"), &json!(false)));
}

#[test]
fn a_lost_reference_does_not_cost_one_that_names_an_id() {
    let list = json!({"$id": "list/", "type": "array", "items": {"$ref": "elsewhere.json"}});
    let whole = json!({"$id": "http://example.com/a", "properties": {"p": {"$ref": "list/"}}, "$defs": {"list": list}});
    let schema = Schema::for_answer(&whole).unwrap();
    assert_eq!((schema.accepts(&json!({"p": [1]})), schema.accepts(&json!({"p": {}}))), (true, false));
    assert_eq!(schema.loosened.len(), 1);
}

#[test]
fn a_long_enum_is_sampled_on_the_card_and_whole_in_the_shape() {
    let zones: Vec<String> = (0..600).map(|number| format!("zone {number}")).collect();
    let schema = Schema::for_arguments(&json!({"properties": {"zone": {"enum": zones}}})).unwrap();
    let shown = &schema.for_card()["properties"]["zone"];
    assert_eq!((shown.get("enum"), shown["examples"].as_array().unwrap().len()), (None, 16));
    assert_eq!(schema.shape["properties"]["zone"]["enum"], json!(zones));
}

#[test]
fn a_tool_without_parameters_takes_an_empty_object() {
    for original in [Value::Null, json!({}), json!({"type": "object", "properties": {}, "required": []})] {
        let shape = Schema::for_arguments(&original).unwrap().shape;
        assert_eq!((&shape["properties"], &shape["additionalProperties"]), (&json!({}), &json!(false)));
    }
    assert!(Schema::for_arguments(&json!({"type": "string"})).is_err());
}

#[test]
fn an_enum_that_contradicts_its_type_does_not_cost_the_tool() {
    let kinds = json!({"type": "array", "items": {"type": "string"}, "enum": ["a"]});
    let schema =
        Schema::for_arguments(&json!({"properties": {"kinds": kinds, "n": {"type": "integer", "enum": ["1"]}}}))
            .unwrap();
    assert!(schema.accepts(&json!({"kinds": ["a"], "n": 1})) && !schema.accepts(&json!({"kinds": ["b"]})));
    assert_eq!(schema.loosened.len(), 2);
}

#[test]
fn merged_objects_stay_open() {
    let original = json!({"allOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]});
    assert!(!Schema::for_answer(&original).unwrap().shape.to_string().contains("additionalProperties"));
}

#[test]
fn only_definitions_in_use_are_kept_and_none_is_inlined() {
    let folder = json!({"type": "array", "items": {"$ref": "#/$defs/Folder"}});
    let original = json!({
        "$defs": {"Folder": folder, "My Drive": {"$ref": "#/$defs/Folder"}, "Unused": {"$ref": "#/$defs/Unused2"}, "Unused2": {}},
        "properties": {"drive": {"$ref": "#/$defs/My%20Drive"}},
    });
    let shape = Schema::for_arguments(&original).unwrap().shape;
    assert_eq!(shape["$defs"], json!({"Folder": folder, "My Drive": {"$ref": "#/$defs/Folder"}}));
}

#[test]
fn a_broken_keyword_is_loosened_alone_and_named() {
    let original = json!({"properties": {
        "lost": {"$ref": "#/$defs/P", "$defs": {"P": {}}},
        "remote": {"$ref": "https://example.com/schema"},
        "odd": {"type": "float", "maximum": 9},
        "regex": {"pattern": "("},
    }});
    let schema = Schema::for_arguments(&original).unwrap();
    for pointer in ["lost/$ref", "remote/$ref", "odd/type", "regex/pattern"] {
        assert!(schema.loosened.iter().any(|note| note.contains(&format!("/properties/{pointer}"))), "{pointer}");
    }
    assert!(schema.check(r#"{"odd": 9, "lost": []}"#).is_ok());
    assert!(schema.check(r#"{"odd": 10}"#).unwrap_err().contains("/odd"));
}

#[test]
fn a_bound_left_out_of_the_shape_is_still_checked() {
    let schema = Schema::for_answer(&json!({"type": "string", "maxLength": 600})).unwrap();
    assert_eq!(schema.shape, json!({"type": "string"}));
    assert!(!schema.accepts(&"x".repeat(601).into()));
}

#[test]
fn references_that_multiply_or_never_end_are_refused_and_recursive_data_is_not() {
    let doubling = |level: usize| {
        (format!("d{level}"), json!({"allOf": vec![json!({"$ref": format!("#/$defs/d{}", level + 1)}); 2]}))
    };
    let definitions: Value = (0..40).map(doubling).chain([("d40".into(), json!({}))]).collect();
    for endless in [json!({"$defs": definitions, "$ref": "#/$defs/d0"}), json!({"anyOf": [{"$ref": "#"}]})] {
        assert!(Schema::for_answer(&endless).is_err_and(|fault| fault.contains("expands past")));
    }
    assert!(Schema::for_answer(&json!({"properties": {"left": {"$ref": "#"}, "right": {"$ref": "#"}}})).is_ok());
}

fn any_schema() -> impl Strategy<Value = Value> {
    let leaves = [
        json!(true),
        json!({"type": "string"}),
        json!({"type": 7}),
        json!({"$ref": "#/$defs/a"}),
        json!({"required": true}),
    ];
    prop::sample::select(leaves.to_vec()).prop_recursive(4, 24, 3, |inner| {
        let named = prop::collection::btree_map("a|title|a/b|type", inner.clone(), 0..3);
        prop_oneof![
            ("properties|\\$defs", named).prop_map(|(keyword, children)| json!({keyword: children})),
            ("anyOf|allOf", prop::collection::vec(inner.clone(), 1..3))
                .prop_map(|(keyword, all)| json!({keyword: all})),
            inner.prop_map(|items| json!({"items": items})),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

    #[test]
    fn a_mended_shape_needs_no_more_mending(original in any_schema()) {
        let schema = Schema::for_answer(&original).map_err(TestCaseError::fail)?;
        prop_assert_eq!(Schema::for_answer(&schema.shape).map_err(TestCaseError::fail)?.loosened, Vec::<String>::new());
    }
}

impl Schema {
    fn accepts(&self, value: &Value) -> bool {
        self.check(&value.to_string()).is_ok()
    }
}
