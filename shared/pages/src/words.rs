//! Small pieces of text and markup that the views share.

use maud::{Markup, PreEscaped, html};
use tidegate_model::{Instant, message::cut};
use tidegate_store::Attribution;

pub use tidegate_model::words::{count, relative, seconds};

const MAX_SAID_BYTES: usize = 300;
const MAX_ROWS: usize = 100;

/// Users' text, short, and set off so that it cannot reorder ours.
pub fn said(text: &str) -> Markup {
    html! { bdi.said { (cut(text, MAX_SAID_BYTES)) } }
}

pub fn signed(by: &Attribution, now: Instant) -> Markup {
    html! {
        "by " (said(&by.actor)) " " (relative(by.at, now))
        @if let Some(reason) = &by.reason { ": " (said(reason)) }
    }
}

/// At most `width` characters. Generated names differ at their ends, so the end is kept.
pub fn shortened(name: &str, width: usize) -> String {
    match name.chars().count().checked_sub(width) {
        None | Some(0) => name.into(),
        Some(over) => std::iter::once('…').chain(name.chars().skip(over + 1)).collect(),
    }
}

/// The first few of `items`, and how many more there are.
pub fn some_of(items: impl ExactSizeIterator<Item = Markup>, shown: usize) -> Markup {
    let items = items.map(Markup::into_string);
    PreEscaped(tidegate_model::words::some_of(items, shown))
}

/// A titled table of `rows`, each a row's cells. Nothing if there are none.
pub fn table(title: &str, columns: &[&str], rows: impl IntoIterator<Item = Markup>) -> Markup {
    let rows = Vec::from_iter(rows);
    html! {
        @if !rows.is_empty() {
            h2 { (title) }
            div.card {
                table aria-label=(title) {
                    thead { tr { @for column in columns { th scope="col" { (column) } } } }
                    tbody { @for row in rows.iter().take(MAX_ROWS) { tr { (row) } } }
                }
            }
            @if rows.len() > MAX_ROWS {
                p.note { "Showing the first " (MAX_ROWS) " of " (rows.len()) " rows." }
            }
        }
    }
}
