//! Seeded properties of the parsers.

use groundfloor_core::{Call, Error, Finish, Format, Message, Reply, Sampling, Tool, ToolChoice, Turn, Usage};
use groundfloor_wire::{Decoder, Encoder, chat, json as wire_json, messages, responses};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const NAME: &str = "[a-z_]{1,8}";
const TEXT: &str = "(?s).{0,12}";

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        TEXT.prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![vec(inner.clone(), 0..3).prop_map(Value::from), vec((NAME, inner), 0..3).prop_map(Value::from_iter)]
    })
}

fn schema() -> impl Strategy<Value = Value> {
    vec((NAME, value()), 0..3).prop_map(Value::from_iter)
}

fn message() -> impl Strategy<Value = Message> {
    let call = (NAME, NAME, ".{1,12}").prop_map(|(id, name, arguments)| Call { id, name, arguments });
    prop_oneof![
        TEXT.prop_map(Message::System),
        TEXT.prop_map(Message::User),
        (TEXT, vec(call, 0..3)).prop_map(|(text, calls)| Message::Assistant { text, calls }),
        (NAME, TEXT).prop_map(|(call_id, text)| Message::result(call_id, text)),
    ]
}

prop_compose! {
    fn tool()(name in NAME, description in TEXT, parameters in schema(), strict in any::<bool>()) -> Tool {
        Tool { strict, ..Tool::new(name, description, parameters) }
    }
}

prop_compose! {
    fn sampling()(
        temperature in 0_f32..2.0,
        top_p in option::of(0_f32..1.0),
        top_k in option::of(1_usize..100),
        seed in any::<Option<u64>>(),
        frequency_penalty in -2_f32..2.0,
        presence_penalty in -2_f32..2.0,
        logit_bias in vec((any::<u32>(), -100_f32..100.0), 0..2),
    ) -> Sampling {
        Sampling { temperature, top_p, top_k, seed, frequency_penalty, presence_penalty, logit_bias }
    }
}

prop_compose! {
    fn turn()(
        messages in vec(message(), 1..4),
        tools in vec(tool(), 0..3),
        tool_choice in prop_oneof![
            Just(ToolChoice::Auto),
            Just(ToolChoice::None),
            Just(ToolChoice::Required),
            NAME.prop_map(ToolChoice::Named),
            (vec(NAME, 0..3), any::<bool>()).prop_map(|(names, required)| ToolChoice::Allowed { names, required }),
        ],
        parallel in any::<bool>(),
        format in prop_oneof![
            Just(Format::Text),
            Just(Format::JsonObject),
            (schema(), any::<bool>()).prop_map(|(schema, strict)| Format::JsonSchema { schema, strict }),
        ],
        sampling in sampling(),
        max_tokens in option::of(1_usize..9999),
        stop in vec(NAME, 0..3),
    ) -> Turn {
        let parallel_calls = parallel || tools.is_empty();
        Turn { tool_choice, parallel_calls, format, sampling, max_tokens, stop, ..Turn::new(messages, tools) }
    }
}

/// The JSON pointer of every node in `value`.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        _ => Vec::new(),
    };
    children.into_iter().flat_map(|(key, child)| pointers(child, &format!("{at}/{key}"))).chain([at.into()]).collect()
}

fn damaged(mut body: Value, node: Index, junk: Value) -> String {
    let pointer = node.get(&pointers(&body, "")).clone();
    body.pointer_mut(&pointer).into_iter().for_each(|place| *place = junk.clone());
    body.to_string()
}

prop_compose! {
    fn reply()(text in TEXT, calls in vec((NAME, schema()), 0..3)) -> Reply {
        let calls: Vec<Call> = calls.into_iter().map(|(name, arguments)| Call::new(name, arguments.to_string())).collect();
        let finish = if calls.is_empty() { Finish::Stop } else { Finish::ToolCalls };
        Reply { text, calls, finish, usage: Usage { prompt_tokens: 9, cached_tokens: 4, completion_tokens: 2, ..Usage::default() }, report: None }
    }
}

/// The events of a reply in each API that we also read, with a reader of them.
fn streams(reply: &Reply) -> [(Vec<String>, Box<dyn Decoder>); 2] {
    let events = |encoder: &mut dyn Encoder| {
        let text: Vec<_> = reply.text.chars().flat_map(|piece| encoder.text(&piece.to_string())).collect();
        text.into_iter().chain(encoder.finish(reply)).map(|event| event.data).collect()
    };
    [
        (events(&mut chat::Completion::new("m", true)), Box::<chat::Chunks>::default()),
        (events(&mut messages::MessageEncoder::new("m")), Box::<messages::Events>::default()),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_turn_survives_the_wire(turn in turn()) {
        let request = chat::parse_request(chat::request_body(&turn, "m").to_string().as_bytes()).unwrap();
        prop_assert_eq!(Turn { original: None, ..request.turn }, turn);
        prop_assert!(request.notes.is_empty());
    }

    #[test]
    fn a_damaged_request_is_read_or_its_field_is_named(turn in turn(), node in any::<Index>(), junk in value()) {
        let mut body = chat::request_body(&turn, "m");
        let pointer = node.get(&pointers(&body, "")).clone();
        *body.pointer_mut(&pointer).unwrap() = junk;
        if let Err(error) = chat::parse_request(body.to_string().as_bytes()) {
            let Error::Invalid { param, message } = error else { panic!("not the client's fault: {error}") };
            prop_assert!(message.contains(&param) && (pointer.is_empty() || !param.is_empty()), "{message}");
        }
    }

    #[test]
    fn a_damaged_request_of_the_other_apis_is_read_and_translated_or_refused(turn in turn(), node in any::<Index>(), junk in value()) {
        let items = json!([{"role": "user", "content": [{"type": "input_image", "image_url": "u"}]},
            {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"}, {"type": "function_call_output", "call_id": "1", "output": "x"}]);
        let response = json!({"input": items, "instructions": "i", "text": {"format": {"type": "json_schema", "schema": {}}}, "tools": [{"name": "f"}]});
        let outcomes = [
            messages::parse_request(damaged(messages::upstream_body(&turn, "m").unwrap(), node, junk.clone()).as_bytes()),
            responses::parse_request(damaged(response, node, junk.clone()).as_bytes(), &responses::Store::new(0).into(), false).map(|(request, _)| request),
            chat::parse_request(damaged(chat::request_body(&turn, "m"), node, junk).as_bytes()).map_err(Into::into),
        ];
        for outcome in outcomes {
            match outcome {
                Ok(request) => {
                    let bodies = [messages::upstream_body(&request.turn, "m"), chat::upstream_body(&request.turn, "m", "max_tokens")];
                    prop_assert!(bodies.iter().all(|body| matches!(body, Ok(Value::Object(_)) | Err(Error::Unreadable { .. }))), "{bodies:?}");
                }
                Err(failure) => prop_assert_eq!(failure.status, 400),
            }
        }
    }

    #[test]
    fn a_streamed_reply_reads_back_and_a_damaged_one_is_no_panic(reply in reply(), node in any::<Index>(), junk in value()) {
        for ((events, mut decoder), (_, mut other)) in streams(&reply).into_iter().zip(streams(&reply)) {
            let text: String = events.iter().filter_map(|event| decoder.event(event).unwrap()).collect();
            prop_assert_eq!((&text, &decoder.finish().unwrap()), (&reply.text, &reply));
            for event in events {
                _ = other.event(&damaged(event.parse().unwrap_or_default(), node, junk.clone()));
            }
            _ = other.finish();
        }
    }

    #[test]
    fn any_utf16_string_is_read_as_its_lossy_form(units in vec(prop_oneof![0xD7F0_u16..0xE010, any::<u16>()], 0..8)) {
        let escaped: String = units.iter().map(|unit| format!("\\u{unit:04x}")).collect();
        let parsed = wire_json::parse(format!("\"{escaped}\"").as_bytes());
        prop_assert_eq!(parsed, Ok(json!(String::from_utf16_lossy(&units))));
    }

    #[test]
    fn screening_changes_nothing_else(text in r#"["\\\[\]{}:,u0c ]{0,16}"#) {
        prop_assert_eq!(wire_json::parse(text.as_bytes()).ok(), text.parse::<Value>().ok());
    }
}
