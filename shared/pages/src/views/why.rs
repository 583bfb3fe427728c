//! What holds a job or a run up, and what to type about it.

use maud::{Markup, html};
use tidegate_insight::blockers::{Cause, Why};
use tidegate_store::Store;

use crate::{
    Page, Site,
    words::{count, some_of},
};

const HOLDERS_NAMED: usize = 5;
const TAIL_LINES: usize = 12;

impl<S: Store> Site<'_, S> {
    pub(super) fn causes(&self, why: &Why) -> Markup {
        let more: usize = why.more.values().sum();
        html! {
            @for note in &why.notes { p.note { (note) } }
            @if !why.missing_inputs.is_empty() {
                p.banner.warn { "It went without " (why.missing_inputs.join(", ")) "." }
            }
            @if !why.causes.is_empty() {
                h2 { "Why it is not done" }
                ul.card.causes { @for cause in &why.causes { li { (self.cause(cause)) } } }
                @if more > 0 { p.note { "And " (count(more, "more cause")) " of the same kinds." } }
            }
        }
    }

    fn cause(&self, cause: &Cause) -> Markup {
        let period = cause.periods.first().map(|range| range.from.clone());
        let page = Page { period, ..Page::job(&cause.pipeline, &cause.job) };
        let holders = cause.holders.iter().map(|holder| self.link(&holder.label, &holder.label));
        html! {
            p { bdi { (self.link(page, &cause.text)) } }
            @if !cause.holders.is_empty() {
                p.detail { "In the pool: " (some_of(holders, HOLDERS_NAMED)) }
            }
            @if let Some(tail) = &cause.log_tail {
                pre { (tidegate_model::words::last_lines(tail, TAIL_LINES)) }
            }
            @if let Some(remedy) = &cause.remedy { p { (self.command(remedy)) } }
            @if let Some(remedy) = &cause.acceptance { p { "If the data is right as it is: " (self.command(remedy)) } }
        }
    }
}
