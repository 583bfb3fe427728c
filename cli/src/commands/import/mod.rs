//! Import commands.

pub mod convert;
mod write;
