//! What a source may hold. Units come last.

pub const MAX_JSON_BYTES: usize = 256 << 20;
pub const MAX_JSON_VALUES: usize = 6_000_000;
pub const MAX_FOLDER_ENTRIES: usize = 200_000;

pub const MAX_PYTHON_BYTES: usize = 4 << 20;
/// Brackets and indented blocks, one inside the other.
pub const MAX_PYTHON_NESTING: usize = 200;
/// Tokens in one expression that no comma divides.
pub const MAX_EXPRESSION_TOKENS: usize = 10_000;
/// The work of reading one DAG file: expressions evaluated and items made.
pub const MAX_PYTHON_STEPS: usize = 4_000_000;
pub const MAX_CALL_DEPTH: usize = 50;

/// Pages of one list that are asked of a server.
pub const MAX_PAGES: usize = 1_000;
/// Fields of Data Pipeline objects that name each other, and parents of parents.
pub const MAX_REFERENCE_DEPTH: usize = 32;
