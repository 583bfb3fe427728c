//! Python text as a tree, within limits.

use ruff_python_ast::{ModModule, token::TokenKind};
use ruff_python_parser::{Mode, lexer};
use ruff_text_size::{TextRange, TextSize};

use crate::{
    limits::{MAX_EXPRESSION_TOKENS, MAX_PYTHON_BYTES, MAX_PYTHON_NESTING},
    place::{Place, Result},
};

/// A file's lines, for turning offsets into places.
#[derive(Default)]
pub struct Lines {
    file: Place,
    text: String,
    starts: Vec<usize>,
}

impl Lines {
    pub fn new(text: &str, file: &Place) -> Self {
        let starts = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        Self { file: file.clone(), text: text.into(), starts }
    }

    pub fn file_name(&self) -> &str {
        self.file.file.rsplit(['/', '\\']).next().unwrap_or_default()
    }

    pub fn text(&self, range: TextRange) -> &str {
        &self.text[range]
    }

    pub fn place(&self, offset: TextSize) -> Place {
        self.file.on_line(1 + self.starts.partition_point(|start| *start <= offset.to_usize()))
    }
}

pub fn parse(text: &str, file: &Place) -> Result<ModModule> {
    if text.len() > MAX_PYTHON_BYTES {
        return Err(file.error(format!("is over the limit of {} MiB", MAX_PYTHON_BYTES >> 20)));
    }
    check_depth(text).map_err(|message| file.error(message))?;
    let parsed = ruff_python_parser::parse_module(text).map_err(|error| {
        let place = Lines::new(text, file).place(error.location.start());
        place.error(format!("is not valid Python: {}", error.error))
    })?;
    Ok(parsed.into_syntax())
}

/// Bounds the tree's depth before it is built, since walking and dropping it are recursive.
fn check_depth(text: &str) -> Result<(), String> {
    let mut lexer = lexer::lex(text, Mode::Module);
    // The length of the expression so far, at each open bracket and at the innermost.
    let mut outer = Vec::new();
    let mut length = 0;
    let mut indents = 0_usize;
    let mut lambdas = 0;
    loop {
        match lexer.next_token() {
            TokenKind::EndOfFile => return Ok(()),
            TokenKind::Lpar | TokenKind::Lsqb | TokenKind::Lbrace => outer.push(length),
            TokenKind::Rpar | TokenKind::Rsqb | TokenKind::Rbrace => {
                length = outer.pop().unwrap_or(0) + 1
            }
            TokenKind::Comma => length = outer.last().copied().unwrap_or(0),
            TokenKind::Newline => {
                length = 0;
                lambdas = 0;
            }
            TokenKind::Indent => indents += 1,
            TokenKind::Dedent => indents = indents.saturating_sub(1),
            TokenKind::Lambda => lambdas += 1,
            TokenKind::Comment | TokenKind::NonLogicalNewline => {}
            _ => length += 1,
        }
        if outer.len() + indents > MAX_PYTHON_NESTING {
            return Err(format!("is nested past the limit of {MAX_PYTHON_NESTING} levels"));
        }
        if length + lambdas > MAX_EXPRESSION_TOKENS {
            return Err(format!(
                "has an expression over the limit of {MAX_EXPRESSION_TOKENS} tokens"
            ));
        }
    }
}
