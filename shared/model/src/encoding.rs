//! Turns the bytes of a file or an event into text.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("line {line} is not valid {encoding}; save the text as UTF-8")]
    Invalid { line: usize, encoding: &'static str },
    #[error(
        "line {line} has a NUL character, as in UTF-32 or in UTF-16 without a byte-order mark; \
         save the text as UTF-8"
    )]
    Nul { line: usize },
}

/// Reads UTF-8, or UTF-16 that starts with a byte-order mark. Line ends stay as they are.
pub fn decode(bytes: &[u8]) -> Result<String, DecodeError> {
    let (text, encoding, is_invalid) = encoding_rs::UTF_8.decode(bytes);
    let line_of = |c| text.split(c).next().unwrap_or_default().split('\n').count();
    if text.contains('\0') {
        Err(DecodeError::Nul { line: line_of('\0') })
    } else if is_invalid {
        let line = line_of(char::REPLACEMENT_CHARACTER);
        Err(DecodeError::Invalid { line, encoding: encoding.name() })
    } else {
        Ok(text.into_owned())
    }
}
