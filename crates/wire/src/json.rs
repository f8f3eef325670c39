//! JSON text as clients send it and people save it.

use std::borrow::Cow;

use groundfloor_core::Error;
use serde_json::Value;

/// The deepest nesting of arrays and objects that is accepted. Schema code recurses, so this bounds its stack.
pub const MAX_DEPTH: usize = 64;

/// The most values in one body. Each takes some thirty times its bytes in memory.
pub const MAX_VALUES: usize = 1_000_000;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const REPLACEMENT: &[u8] = br"\ufffd";

/// Parses JSON, skipping a byte-order mark and replacing lone surrogates. An error names its line.
pub fn parse(bytes: &[u8]) -> Result<Value, Error> {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    serde_json::from_slice(&screen(bytes)?).map_err(|error| Error::invalid("", format!("not valid JSON: {error}")))
}

/// A count that another server gave, kept small enough to add up.
pub(crate) fn count(value: &Value) -> usize {
    value.as_u64().map_or(0, |count| count.min(u32::MAX.into()) as usize)
}

/// Checks the depth and replaces lone surrogates, keeping every position.
///
/// JavaScript leaves a lone surrogate when it cuts a string inside an emoji. It then stays in the history, so
/// refusing it would end the conversation for good.
fn screen(bytes: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    let mut screened = Cow::Borrowed(bytes);
    let (mut at, mut depth, mut line, mut in_string) = (0, 0_usize, 1, false);
    let mut values = 0;
    while let Some(&byte) = bytes.get(at) {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\n', _) => line += 1,
            (b'[' | b'{', false) if depth == MAX_DEPTH => {
                return Err(Error::invalid("", format!("JSON is nested more than {MAX_DEPTH} deep at line {line}")));
            }
            (b',' | b'[' | b'{', false) if values == MAX_VALUES => {
                return Err(Error::invalid("", format!("JSON holds more than {MAX_VALUES} values")));
            }
            (b',', false) => values += 1,
            (b'[' | b'{', false) => (depth, values) = (depth + 1, values + 1),
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            (b'\\', true) => match (escaped_unit(bytes, at), escaped_unit(bytes, at + REPLACEMENT.len())) {
                (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => at += REPLACEMENT.len() + 1,
                (Some(0xD800..=0xDFFF), _) => screened.to_mut()[at..][..REPLACEMENT.len()].copy_from_slice(REPLACEMENT),
                _ => at += 1,
            },
            _ => {}
        }
        at += 1;
    }
    Ok(screened)
}

/// The UTF-16 code unit of the `\uXXXX` escape at `at`, if there is one.
fn escaped_unit(bytes: &[u8], at: usize) -> Option<u32> {
    let digits = bytes.get(at..at + REPLACEMENT.len())?.strip_prefix(br"\u")?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)?))
}
