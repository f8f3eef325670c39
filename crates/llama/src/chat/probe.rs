//! Finds out what a template really renders. Many drop tools, past calls or the system message without a word.

use serde_json::{Value, json};

use super::jinja::Jinja;
use super::syntax::CallSyntax;

const NAME: &str = "probe_name";
const CALL_ID: &str = "probeid00";
const TEXT: &str = "PROBE TEXT";

pub struct Habits {
    pub takes_system: bool,
    /// It lists tools, and tells the model to call them in `syntax`.
    pub lists_tools: bool,
    /// It renders past calls and their results.
    pub keeps_calls: bool,
    pub syntax: CallSyntax,
}

pub fn habits(jinja: &Jinja) -> Habits {
    let user = json!({"role": "user", "content": "hello"});
    let call = json!({"id": CALL_ID, "type": "function", "function": {"name": NAME, "arguments": {"k": 1}}});
    let calling = json!({"role": "assistant", "content": "", "tool_calls": [call]});
    let result = json!({"role": "tool", "tool_call_id": CALL_ID, "name": NAME, "content": TEXT});
    let render = |messages: &[&Value], cards: &[Value]| {
        let messages: Vec<Value> = messages.iter().copied().cloned().collect();
        jinja.render(&messages, cards, false).unwrap_or_default()
    };

    let with_text = render(&[&user, &json!({"role": "assistant", "content": TEXT})], &[]);
    let with_call = render(&[&user, &calling], &[]);
    let own_syntax = with_text
        .split_once(TEXT)
        .and_then(|(before, after)| with_call.strip_prefix(before)?.strip_suffix(after))
        .filter(|sample| !sample.contains(CALL_ID))
        .and_then(|sample| CallSyntax::of_sample(sample, NAME, "{\"k\": 1}"));

    let card = json!({"name": NAME, "description": "", "parameters": {"type": "object", "properties": {}}});
    let with_tools = render(&[&user], &[card]);
    let teaches_syntax = own_syntax.is_some() || with_tools.contains(CallSyntax::hermes().open.trim_end_matches('"'));
    Habits {
        takes_system: render(&[&json!({"role": "system", "content": TEXT}), &user], &[]).contains(TEXT),
        lists_tools: with_tools.contains(NAME) && teaches_syntax,
        keeps_calls: own_syntax.is_some() && render(&[&user, &calling, &result], &[]).contains(TEXT),
        syntax: own_syntax.unwrap_or_else(CallSyntax::hermes),
    }
}
