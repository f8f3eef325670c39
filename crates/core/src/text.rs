//! Text files as people save them.

/// UTF-8 text without its byte-order mark and carriage returns.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = str::from_utf8(bytes).map_err(|error| {
        format!("line {} is not UTF-8 text", bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count())
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
