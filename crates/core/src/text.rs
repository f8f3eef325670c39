//! Text as people save it, and as a terminal may safely show it.

/// UTF-8 text without its byte-order mark and carriage returns.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = str::from_utf8(bytes).map_err(|error| {
        format!("line {} is not UTF-8 text", bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count())
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Whether a terminal acts on this character, by moving the cursor, setting a colour or reordering text.
fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape_active(text: &str, spared: &[char], escape: fn(char) -> String) -> String {
    let mut safe = String::new();
    for character in text.chars() {
        if is_active(character) && !spared.contains(&character) {
            safe += &escape(character);
        } else {
            safe.push(character);
        }
    }
    safe
}

/// One line on which a terminal does not act.
pub fn printable(text: &str) -> String {
    escape_active(text, &[], |active| active.escape_default().to_string())
}

/// As [`printable`], but line breaks and tabs stay.
pub fn printable_lines(text: &str) -> String {
    escape_active(&text.replace('\r', ""), &['\n', '\t'], |active| active.escape_default().to_string())
}

/// The same JSON value, spelled so that a terminal does not act on it.
pub fn printable_json(json: &str) -> String {
    escape_active(json, &['\n', '\t', '\r'], |active| format!("\\u{:04x}", u32::from(active)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_left_for_a_terminal_to_act_on() {
        let text = "a\u{1b}]0;title\u{7}\u{9b}2J\u{202e}é\nb";
        assert_eq!(printable_lines(text), "a\\u{1b}]0;title\\u{7}\\u{9b}2J\\u{202e}é\nb");
        let json = printable_json(&serde_json::json!(text).to_string());
        assert!(!json.contains(is_active));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }
}
