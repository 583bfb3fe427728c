//! The state as pages: served on loopback, or written to a file.

pub mod report;
pub mod ui;

use tidegate_insight::Reader;
use tidegate_pages::{Site, Source};

use crate::backend::Backend;

fn site(backend: &Backend, reader: Reader) -> Site<'_, Backend> {
    let source = Source { name: backend.to_string(), unattended: backend.is_unattended() };
    Site::new(reader, backend, source)
}
