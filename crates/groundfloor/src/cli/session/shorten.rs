//! Makes room in the window, and tells the user and the model what was left out.

use groundfloor::Message;
use groundfloor_core::estimate_tokens;

use crate::cli::terminal::note;

/// What one result may take of a model whose window is not known.
const DEFAULT_RESULT_TOKENS: usize = 16_000;

/// What is kept of an older result.
const STUB_TOKENS: usize = 60;

/// A result may take a quarter of the window.
pub fn result(text: String, window: Option<usize>) -> String {
    let Some(cut) = cut(&text, window.map_or(DEFAULT_RESULT_TOKENS, |window| window / 4)) else { return text };
    note(&format!("the result has {} bytes; the model is shown about the first {}", text.len(), cut.len()));
    cut
}

fn cut(text: &str, most_tokens: usize) -> Option<String> {
    let tokens = Some(estimate_tokens(text)).filter(|&tokens| tokens > most_tokens + STUB_TOKENS)?;
    let kept = &text[..text.floor_char_boundary(text.len() * most_tokens / tokens)];
    Some(format!("{kept}\n[{} more bytes are left out]", text.len() - kept.len()))
}

/// Cuts older results short, or else drops the earliest exchanges. False if nothing is left to take out.
pub fn conversation(messages: &mut Vec<Message>, needed: usize, window: usize) -> bool {
    let latest_step = messages.iter().rposition(|message| !matches!(message, Message::ToolResult { .. })).unwrap_or(0);
    let mut shortened = 0;
    for message in &mut messages[..latest_step] {
        if let Message::ToolResult { text, .. } = message
            && let Some(stub) = cut(text, STUB_TOKENS)
        {
            (*text, shortened) = (stub, shortened + 1);
        }
    }
    if shortened > 0 {
        note(&format!("to fit the window, {shortened} earlier tool results were cut short"));
        return true;
    }
    // A third of the window is freed, so that the cache is not lost again at the very next turn.
    let requests: Vec<usize> = (0..messages.len()).filter(|&at| matches!(messages[at], Message::User(_))).collect();
    let [first, .., last] = requests[..] else { return false };
    let freed = |end: usize| messages[first..end].iter().map(|message| estimate_tokens(message.text())).sum::<usize>();
    let end =
        requests[1..].iter().copied().find(|&end| freed(end) >= needed.saturating_sub(window * 2 / 3)).unwrap_or(last);
    note(&format!("to fit the window, the earliest {} messages were left out", messages.drain(first..end).count()));
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn older_results_go_first_then_whole_exchanges_and_never_the_last_request() {
        let long = || "word ".repeat(400);
        let result = Message::result("1", long());
        let said = Message::Assistant { text: String::new(), calls: Vec::new() };
        let mut messages = vec![
            Message::System("rules".into()),
            Message::User(long()),
            said.clone(),
            result.clone(),
            Message::User("now".into()),
            said,
            result,
        ];
        assert!(conversation(&mut messages, 1100, 1000));
        assert!(messages[3].text().ends_with("are left out]") && messages[6].text() == long());
        assert!(conversation(&mut messages, 1100, 1000));
        assert_eq!(messages.iter().map(Message::text).collect::<Vec<_>>(), ["rules", "now", "", &long()]);
        assert!(!conversation(&mut messages, 1100, 1000));
    }
}
