//! What a Chat Completions request may hold.

use groundfloor_core::{Call, Error, Format, Message, Sampling, ToolChoice};
use groundfloor_wire::{Request, chat, json as wire_json, tools};
use serde_json::{Value, json};

/// Parses a minimal request with `fields` laid over it.
fn parse(fields: Value) -> Result<Request, Error> {
    let mut body = json!({"model": "auto", "messages": [{"role": "user", "content": "Hi"}]});
    for (key, value) in fields.as_object().into_iter().flatten() {
        body[key] = value.clone();
    }
    chat::parse_request(body.to_string().as_bytes())
}

#[test]
fn a_bare_request_is_greedy_and_unstreamed() {
    let request = parse(json!({})).unwrap();
    assert_eq!(request.turn.sampling, Sampling::default());
    assert!(!request.stream && !request.include_usage && request.turn.parallel_calls && request.notes.is_empty());
}

#[test]
fn every_bad_field_is_named() {
    let user = |content| json!({"messages": [{"role": "user", "content": content}]});
    let cases = [
        (json!({"messages": null}), "messages"),
        (json!({"messages": []}), "messages"),
        (json!({"messages": ["Hi"]}), "messages[0]"),
        (json!({"messages": [{"role": "robot"}]}), "messages[0].role"),
        (json!({"messages": [{"role": "function", "name": "f"}]}), "messages[0].role"),
        (json!({"messages": [{"role": "tool", "content": "ok"}]}), "messages[0].tool_call_id"),
        (json!({"messages": [{"role": "assistant", "function_call": {}}]}), "messages[0].function_call"),
        (json!({"messages": [{"role": "assistant", "tool_calls": [{}]}]}), "messages[0].tool_calls[0].function"),
        (user(json!(7)), "messages[0].content"),
        (json!({"stop": vec!["a"; 65]}), "stop"),
        (user(json!([{"type": "hologram"}])), "messages[0].content[0].type"),
        (json!({"tools": {}}), "tools"),
        (json!({"tools": [{"type": "custom", "custom": {"name": "f"}}]}), "tools[0].type"),
        (json!({"tools": [{"function": {"name": ""}}]}), "tools[0].function.name"),
        (json!({"tools": [{"function": {"name": "f", "parameters": "{}"}}]}), "tools[0].function.parameters"),
        (json!({"tool_choice": "any"}), "tool_choice"),
        (json!({"tool_choice": {"type": "function"}}), "tool_choice.function.name"),
        (json!({"response_format": {"type": "yaml"}}), "response_format.type"),
        (json!({"response_format": {"type": "json_schema", "json_schema": {}}}), "response_format.json_schema.schema"),
        (json!({"max_tokens": 0}), "max_tokens"),
        (json!({"max_completion_tokens": 1.5}), "max_completion_tokens"),
        (json!({"temperature": 2.5}), "temperature"),
        (json!({"top_p": "1"}), "top_p"),
        (json!({"logit_bias": {"word": 1}}), "logit_bias"),
        (json!({"logit_bias": {"7": 101}}), "logit_bias.7"),
        (json!({"stop": [1]}), "stop[0]"),
        (json!({"stream": "yes"}), "stream"),
        (json!({"n": 2}), "n"),
        (json!({"logprobs": true}), "logprobs"),
        (json!({"functions": [{"name": "f"}]}), "functions"),
        (json!({"modalities": ["text", "audio"]}), "modalities"),
        (json!({"min_p": 0.1}), "min_p"),
        (json!({"grammar": "root ::= \"a\""}), "grammar"),
    ];
    for (fields, expected) in cases {
        let Err(Error::Invalid { param, message }) = parse(fields.clone()) else { panic!("accepted {fields}") };
        assert_eq!(param, expected);
        assert!(message.starts_with(&format!("`{expected}` ")), "{message}");
    }
}

#[test]
fn values_that_ask_for_nothing_pass() {
    let fields = json!({"n": 1, "logprobs": false, "top_logprobs": null, "repeat_penalty": 1.0, "top_k": -1,
        "modalities": ["text"], "tools": [], "stop": "", "user": "u", "store": false});
    let [mut given, plain] = [fields, json!({})].map(|fields| parse(fields).unwrap());
    given.turn.original = plain.turn.original.clone();
    assert_eq!(given, plain);
}

#[test]
fn fields_without_effect_are_noted() {
    let request = parse(json!({"reasoning_effort": "low", "temprature": 1})).unwrap();
    assert_eq!(request.notes, ["request fields without effect: reasoning_effort, temprature"]);
}

#[test]
fn either_token_cap_is_honoured() {
    let cap = |fields| parse(fields).unwrap().turn.max_tokens;
    assert_eq!(cap(json!({"max_tokens": 5})), Some(5));
    assert_eq!(cap(json!({"max_completion_tokens": 5.0})), Some(5));
    assert_eq!(cap(json!({"max_tokens": 9, "max_completion_tokens": 5})), Some(5));
}

#[test]
fn sampling_is_honoured() {
    let fields = json!({"temperature": 0.5, "top_p": 0.25, "top_k": 40, "seed": -1, "frequency_penalty": 1,
        "presence_penalty": -1, "logit_bias": {"7": -100}});
    let expected = Sampling {
        temperature: 0.5,
        top_p: Some(0.25),
        top_k: Some(40),
        seed: Some(u64::MAX),
        frequency_penalty: 1.0,
        presence_penalty: -1.0,
        logit_bias: vec![(7, -100.0)],
    };
    assert_eq!(parse(fields).unwrap().turn.sampling, expected);
}

#[test]
fn allowed_tools_are_honoured() {
    let allowed = json!({"mode": "required", "tools": [{"type": "function", "function": {"name": "f"}}]});
    let request = parse(json!({"tool_choice": {"type": "allowed_tools", "allowed_tools": allowed}})).unwrap();
    assert_eq!(request.turn.tool_choice, ToolChoice::Allowed { names: vec!["f".into()], required: true });
}

#[test]
fn a_formats_description_reaches_its_schema() {
    let format = json!({"name": "n", "description": "A town.", "strict": true, "schema": {"type": "string"}});
    let request = parse(json!({"response_format": {"type": "json_schema", "json_schema": format}})).unwrap();
    let schema = json!({"type": "string", "description": "A town."});
    assert_eq!(request.turn.format, Format::JsonSchema { schema, strict: true });
}

#[test]
fn equal_content_parses_equally() {
    let parsed = |content| chat::parse_messages(&json!([{"role": "developer", "content": content}])).unwrap();
    let parts = |texts: &[&str]| Value::from_iter(texts.iter().map(|text| json!({"type": "text", "text": text})));
    for empty in [Value::Null, json!(""), json!([])] {
        assert_eq!(parsed(empty), [Message::System(String::new())]);
    }
    assert_eq!(parsed(parts(&["Be ", "brief."])), parsed(json!("Be brief.")));
    assert_eq!(parsed(parts(&["One.", "", "Two."])), parsed(json!("One.\nTwo.")));
}

#[test]
fn extras_that_clients_echo_are_ignored() {
    let function = json!({"name": "f", "arguments": "{\"a\": 1}", "parsed_arguments": {"a": 1}});
    let message = json!({"role": "assistant", "refusal": null, "audio": null, "function_call": null, "parsed": null,
        "tool_calls": [{"id": "c", "type": "function", "index": 0, "function": function}]});
    let call = Call { id: "c".into(), name: "f".into(), arguments: "{\"a\": 1}".into() };
    assert_eq!(
        chat::parse_messages(&json!([message])),
        Ok(vec![Message::Assistant { text: "".into(), calls: vec![call] }])
    );
}

#[test]
fn tools_read_alike_in_every_form() {
    let schema = json!({"type": "object", "properties": {"z": true, "a": {"type": ["string", "null"]}}});
    let forms = [
        json!([{"type": "function", "function": {"name": "f", "description": "d", "parameters": schema}}]),
        json!([{"type": "function", "name": "f", "description": "d", "parameters": schema}]),
        json!([{"type": "custom", "name": "f", "description": "d", "input_schema": schema}]),
        json!({"tools": [{"name": "f", "description": "d", "inputSchema": schema, "annotations": {}}]}),
    ];
    for form in forms {
        let [tool] = &tools::parse_tools(&form).unwrap()[..] else { panic!("not one tool in {form}") };
        assert_eq!((tool.name.as_str(), tool.description.as_str()), ("f", "d"));
        assert_eq!(tool.parameters.to_string(), schema.to_string(), "key order is kept");
    }
    let bare = tools::parse_tools(&json!([{"name": "f"}])).unwrap();
    assert_eq!(bare[0].parameters, json!({"type": "object", "properties": {}}));
}

#[test]
fn only_lone_surrogates_are_replaced() {
    let cases = [
        (r#""done \ud83e""#, "done \u{fffd}"),
        (r#""\udd94\ud83e\ud83e\udd94""#, "\u{fffd}\u{fffd}🦔"),
        (r#""\\ud83e""#, r"\ud83e"),
    ];
    for (text, expected) in cases {
        assert_eq!(wire_json::parse(text.as_bytes()), Ok(json!(expected)));
    }
}

#[test]
fn nesting_is_capped_outside_strings() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(wire_json::parse(nested(wire_json::MAX_DEPTH).as_bytes()).is_ok());
    assert!(wire_json::parse(format!(r#""\"{}""#, nested(1000)).as_bytes()).is_ok());
    let error = wire_json::parse(nested(wire_json::MAX_DEPTH + 1).as_bytes()).unwrap_err();
    assert!(error.to_string().contains("nested more than 64"), "{error}");
}
