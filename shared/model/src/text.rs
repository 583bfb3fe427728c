//! Text as editors and shells really save it.

/// Why some bytes are not text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TextError {
    #[error("line {line} is not valid UTF-8; save the text as UTF-8")]
    Utf8 { line: usize },
    #[error("the text starts as UTF-{bits} but is cut short or damaged; save it as UTF-8")]
    Wide { bits: usize },
}

/// Reads UTF-8, UTF-16 or UTF-32, with or without a byte-order mark. Line ends stay as they are.
pub fn decode_text(bytes: &[u8]) -> Result<String, TextError> {
    // Without a mark, the zero bytes of a first ASCII character give the encoding away.
    let text = match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [1..=0x7F, 0, 0, 0, ..] => utf32(bytes, u32::from_le_bytes),
        [0, 0, 0xFE, 0xFF, ..] | [0, 0, 0, 1..=0x7F, ..] => utf32(bytes, u32::from_be_bytes),
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes),
        _ => utf8(bytes),
    };
    text.map(|mut text| {
        text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
        text
    })
}

fn utf8(bytes: &[u8]) -> Result<String, TextError> {
    str::from_utf8(bytes).map(String::from).map_err(|error| {
        let breaks = bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        TextError::Utf8 { line: breaks + 1 }
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, TextError> {
    let (units, rest) = bytes.as_chunks();
    let text: Result<_, _> = char::decode_utf16(units.iter().copied().map(unit)).collect();
    text.ok().filter(|_| rest.is_empty()).ok_or(TextError::Wide { bits: 16 })
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Result<String, TextError> {
    let (units, rest) = bytes.as_chunks();
    let text: Option<_> = units.iter().copied().map(unit).map(char::from_u32).collect();
    text.filter(|_| rest.is_empty()).ok_or(TextError::Wide { bits: 32 })
}

/// What someone typed, short and on one line, for quoting in an error.
pub(crate) fn quoted(typed: &str) -> String {
    format!("`{}`", crate::message::cut(typed, 80).replace(char::is_control, " "))
}
