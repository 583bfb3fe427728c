//! Builds shell commands from a source's text.

mod bound;
mod scrubber;

pub use bound::Bound;
pub use scrubber::Scrubber;

/// A part of a command whose template has been filled in as far as it can be today.
#[derive(Clone, PartialEq)]
pub enum Piece {
    Text(String),
    /// A shell expansion that gives the text when the job runs.
    Expansion(String),
}

impl Piece {
    /// An environment variable, without which the job fails rather than go on with nothing.
    pub fn required(variable: &str) -> Self {
        Self::Expansion(format!("${{{variable}:?}}"))
    }
}

/// `text` as one word.
pub fn quote(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,=@+%".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The pieces as one word.
pub fn word(pieces: &[Piece]) -> String {
    let spell = |piece: &Piece| match piece {
        Piece::Text(text) => quote(text),
        Piece::Expansion(expansion) => format!("\"{expansion}\""),
    };
    let word: String = joined(pieces).iter().map(spell).collect();
    if word.is_empty() { quote("") } else { word }
}

/// A name that the shell accepts for a variable.
pub fn variable(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

/// `text` without the indentation that all its lines share.
pub fn dedent(text: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let common = text.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    text.split_inclusive('\n').map(|line| &line[common.min(indent(line))..]).collect()
}

/// A command for `shell: bash` that does what the Bash script does.
pub fn bash(script: &[Piece]) -> String {
    let command = match &embedded(script)[..] {
        [] => "true".into(),
        [Piece::Text(text)] if text.trim().is_empty() => "true".into(),
        // White space after a backslash, or at the end of a here-document, means something.
        [Piece::Text(text)] if text.contains('\\') || text.contains("<<") => text.clone(),
        [Piece::Text(text)] => text.trim().into(),
        pieces => format!("bash -c {}", word(pieces)),
    };
    // In the source a leading `#!` was a comment, but Tidegate would run it as the interpreter.
    command.strip_prefix("#!").map_or(command.clone(), |rest| format!("# !{rest}"))
}

/// The script with each expansion written into it, quoted to suit its place, so that the value
/// stays text. Past a here-document or the like, expansions are left for the outer shell to
/// paste in, as the source's own templates did.
pub fn embedded(script: &[Piece]) -> Vec<Piece> {
    let mut quoting = Quoting::default();
    let embed = |piece: &Piece| match (piece, quoting.open.last()) {
        (Piece::Text(text), _) => {
            quoting.follow(text);
            piece.clone()
        }
        _ if quoting.is_lost => piece.clone(),
        (Piece::Expansion(expansion), Some('"')) => Piece::Text(expansion.clone()),
        (Piece::Expansion(expansion), Some('\'')) => Piece::Text(format!("'\"{expansion}\"'")),
        (Piece::Expansion(expansion), _) => Piece::Text(format!("\"{expansion}\"")),
    };
    joined(&joined(script).iter().map(embed).collect::<Vec<_>>())
}

/// Follows a script's quotes.
#[derive(Default)]
struct Quoting {
    /// What has begun and not ended: `'`, `"`, `(`, or `#` for a comment.
    open: Vec<char>,
    in_word: bool,
    is_lost: bool,
}

impl Quoting {
    fn follow(&mut self, text: &str) {
        let mut letters = text.chars().peekable();
        while let Some(letter) = letters.next() {
            match (self.open.last(), letter, letters.peek()) {
                (Some('\''), '\'', _)
                | (Some('"'), '"', _)
                | (Some('('), ')', _)
                | (Some('#'), '\n', _) => {
                    self.open.pop();
                }
                (Some('\'' | '#'), ..) => {}
                (_, '\\' | '$', None) | (_, '`', _) => self.is_lost = true,
                (_, '\\', _) => drop(letters.next()),
                (Some('"'), '$', Some('(')) => self.open.extend(letters.next()),
                (Some('"'), ..) => {}
                (_, '<', Some('<')) | (_, '$', Some('\'')) => self.is_lost = true,
                (_, '#', _) if self.in_word => {}
                (_, '\'' | '"' | '(' | '#', _) => self.open.push(letter),
                _ => {}
            }
            self.in_word = !letter.is_whitespace() && !";&|(".contains(letter);
        }
        // An expansion comes next.
        self.in_word = true;
    }
}

/// Neighbouring texts made one, and empty ones dropped.
pub fn joined(pieces: &[Piece]) -> Vec<Piece> {
    let mut joined = Vec::new();
    for piece in pieces {
        match (joined.last_mut(), piece) {
            (_, Piece::Text(text)) if text.is_empty() => {}
            (Some(Piece::Text(before)), Piece::Text(text)) => *before += text,
            _ => joined.push(piece.clone()),
        }
    }
    joined
}
