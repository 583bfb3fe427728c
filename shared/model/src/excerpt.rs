//! Shortens users' text so that it fits in a message.

const MAX_QUOTED_BYTES: usize = 160;

/// Cuts `text` to at most `max_bytes`, on a character boundary, marking the cut.
pub fn cut(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.into();
    }
    let keep = text.floor_char_boundary(max_bytes.saturating_sub('…'.len_utf8()));
    format!("{}…", &text[..keep])
}

/// The last `max_bytes` of `text` at most, from a character boundary.
pub fn tail(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

/// Users' text for an error: in backticks, on one line, and cut short.
pub fn quoted(text: &str) -> String {
    let line = cut(text, MAX_QUOTED_BYTES).replace('\n', "\\n");
    format!("`{}`", line.replace(char::is_control, " "))
}
