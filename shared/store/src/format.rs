//! The format version, and how a row's first byte holds it.

/// The version of everything that is stored.
pub const FORMAT_VERSION: u16 = 2;

/// The lowest bit of a row's first byte. The others hold the format version, less one.
pub(crate) const DEFLATED: u8 = 1;

pub(crate) const THIS_FORMAT: u8 = (FORMAT_VERSION as u8 - 1) << 1;
