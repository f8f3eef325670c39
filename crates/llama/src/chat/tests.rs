use std::sync::Arc;

use groundfloor_models::{Hub, PRESETS};

use super::*;

/// Knows roles and nothing else.
const BARE: &str = "{% for m in messages %}[{{ m.role }}]{{ m.content }}[end]{% endfor %}\
                    {% if add_generation_prompt %}[assistant]{% endif %}";

/// Refuses a system message, and insists that roles alternate.
const STRICT: &str = "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}\
                      {{ raise_exception('alternate') }}{% endif %}[{{ m.role }}]{{ m.content }}[end]{% endfor %}\
                      {% if add_generation_prompt %}[assistant]{% endif %}";

/// Lists tools and spells calls its own way, one to a message.
const OWN: &str = "{% for t in tools or [] %}[tool]{{ t.function.name }}{% endfor %}{% for m in messages %}[{{ m.role }}]\
                   {% generation %}{{ m.content }}{% endgeneration %}{% for c in m.tool_calls or [] %}\
                   {% if not loop.first %}{{ raise_exception('one call') }}{% endif %}\
                   CALL {{ c.function.name }}({{ c.function.arguments | tojson }}){% endfor %}[end]{% endfor %}\
                   {% if add_generation_prompt %}[assistant]{% endif %}";

fn render(template: &str, prompt: &Prompt) -> String {
    Chat::new(template, [String::new(), "[end]".into()]).unwrap().render(prompt, &|text| Cow::Borrowed(text)).unwrap()
}

fn after_calls(count: usize) -> Prompt {
    let calls = vec![Call::new("ping", "{\"host\":\"<a>\"}"); count];
    Prompt {
        messages: vec![
            Message::System("Be brief.".into()),
            Message::User("Ping it.".into()),
            Message::Assistant { text: String::new(), calls },
            Message::result("1", "pong"),
        ],
        cards: vec![Arc::new(json!({"name": "ping"}))],
        ..Prompt::default()
    }
}

#[test]
fn a_template_that_knows_no_tools_is_given_tools_calls_and_results() {
    let text = render(BARE, &after_calls(1));
    assert!(text.starts_with("[system]To call a function"), "{text}");
    assert!(text.contains("<tools>\n{\"name\": \"ping\"}\n</tools>\n\nBe brief.[end]"), "{text}");
    assert!(text.ends_with(
        "[assistant]<tool_call>\n{\"name\": \"ping\", \"arguments\": {\"host\": \"<a>\"}}\n</tool_call>[end]\
         [user]<tool_response>\npong\n</tool_response>[end][assistant]"
    ));
}

#[test]
fn system_messages_stay_in_place_in_a_form_that_the_template_takes() {
    let messages = vec![Message::System("A".into()), Message::User("B".into()), Message::System("C".into())];
    assert_eq!(render(STRICT, &Prompt { messages, ..Prompt::default() }), "[user]A\n\nB\n\nC[end][assistant]");
}

#[test]
fn a_template_with_its_own_spelling_keeps_it() {
    let prompt = Prompt { next: Next::Arguments("ping".into()), ..after_calls(1) };
    assert_eq!(
        render(OWN, &prompt),
        "[tool]ping[system]Be brief.[end][user]Ping it.[end][assistant]CALL ping({\"host\": \"<a>\"})[end]\
         [tool]pong[end][assistant]CALL ping("
    );
}

#[test]
fn a_history_that_the_template_refuses_is_written_out_for_it() {
    assert_eq!(render(OWN, &after_calls(2)).matches("CALL ping({\"host\": \"<a>\"})").count(), 2);
}

#[test]
fn instructions_follow_the_tools_that_a_template_lists_after_them() {
    let template = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% if loop.first and tools %}\
                    {{ tools[0].function | tojson }} <tool_call>\n{\"name\": {% endif %}[end]{% endfor %}";
    let text = render(template, &after_calls(0));
    assert!(text.starts_with("[system]{\"name\": \"ping\"}") && text.contains("\n\nBe brief.[end][user]"), "{text}");
}

#[test]
fn a_broken_template_is_refused_at_load() {
    assert!(Chat::new("{% for %}", Default::default()).is_err_and(|error| error.contains("chat template")));
}

#[test]
fn our_templates_give_the_prompts_of_the_publishers_own() {
    let (hub, folder) = (Hub::from_env(), tempfile::tempdir().unwrap());
    let download = |repo, file| std::fs::read_to_string(hub.download(repo, file, folder.path(), &mut |_| {}).unwrap());
    let settings = download("HuggingFaceTB/SmolLM2-1.7B-Instruct", "tokenizer_config.json").unwrap();
    let smollm2 = serde_json::from_str::<Value>(&settings).unwrap()["chat_template"].as_str().unwrap().to_owned();
    let smollm3 = download("HuggingFaceTB/SmolLM3-3B", "chat_template.jinja").unwrap();

    let whole = after_calls(2);
    let without_system = Prompt { messages: whole.messages[1..].to_vec(), ..whole.clone() };
    let without_tools = |prompt: &Prompt| Prompt { cards: Vec::new(), ..prompt.clone() };
    let prompts = [without_tools(&whole), without_tools(&without_system), whole, without_system];
    for (name, published) in [("smollm3-3b", smollm3), ("smollm2-1.7b", smollm2)] {
        let ours = PRESETS.iter().find(|preset| preset.name == name).unwrap().template.unwrap();
        for prompt in &prompts {
            assert_eq!(render(ours, prompt), render(&published, prompt));
        }
    }
}
