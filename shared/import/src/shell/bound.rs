//! A period's dates in commands.

use super::Piece;

/// An end of the period, which a command reads from its environment in UTC.
#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    Start,
    End,
}

impl Bound {
    /// The bound in a `strftime` format of fixed-width numbers; nothing for any other format.
    pub fn formatted(self, format: &str) -> Option<Vec<Piece>> {
        let mut pieces = Vec::new();
        let mut rest = format;
        let variable = match self {
            Self::Start => "TIDEGATE_PERIOD_START",
            Self::End => "TIDEGATE_PERIOD_END",
        };
        let columns = |columns| Piece::Expansion(format!("$(echo ${variable} | cut -c{columns})"));
        let codes = [
            ("%Y-%m-%dT%H:%M:%S", Piece::Expansion(format!("${{{variable}%Z}}"))),
            ("%Y-%m-%d", Piece::Expansion(format!("${{{variable}%T*}}"))),
            ("%Y%m%d", columns("1-4,6-7,9-10")),
            ("%H%M%S", columns("12-13,15-16,18-19")),
            ("%Y", columns("1-4")),
            ("%m", columns("6-7")),
            ("%d", columns("9-10")),
            ("%H", columns("12-13")),
            ("%M", columns("15-16")),
            ("%S", columns("18-19")),
        ];
        while let Some(at) = rest.find('%') {
            let (code, piece) = codes.iter().find(|(code, _)| rest[at..].starts_with(code))?;
            pieces.extend([Piece::Text(rest[..at].into()), piece.clone()]);
            rest = &rest[at + code.len()..];
        }
        pieces.push(Piece::Text(rest.into()));
        Some(pieces)
    }
}
