//! What surrounds every view, and the links between them.

use std::fmt::Display;

use maud::{DOCTYPE, Markup, html};
use tidegate_engine::Remedy;
use tidegate_store::Store;

use crate::{Page, STYLE_PATH, Site, page::View};

pub fn document(title: &str, head: &Markup, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Tidegate" }
                (head)
            }
            body { (body) }
        }
    }
}

fn style_link() -> Markup {
    html! { link rel="stylesheet" href=(STYLE_PATH); }
}

/// What a server shows in place of a page.
pub fn error_page(title: &str, message: &str) -> String {
    let body = html! {
        main { h1 { (title) } p.said { (message) } p { a href="/" { "Go to the overview" } } }
    };
    document(title, &style_link(), &body).into_string()
}

fn heading(page: &Page) -> String {
    match page.view {
        View::Job => format!("{}.{}", page.pipeline, page.job),
        view if view.is_of_a_pipeline() => page.pipeline.to_string(),
        view => view.title().into(),
    }
}

impl<S: Store> Site<'_, S> {
    pub(crate) fn served(&self, page: &Page, content: &Markup) -> Markup {
        let title = match page.view {
            View::Grid | View::Graph | View::Run => {
                format!("{} · {}", page.view.title(), page.pipeline)
            }
            _ => heading(page),
        };
        let body = html! {
            a.skip href="#content" { "Skip to the content" }
            (self.header(Some(page.view)))
            main #content { (self.titled(page, content)) }
        };
        document(&title, &style_link(), &body)
    }

    pub(crate) fn header(&self, current: Option<View>) -> Markup {
        let now = self.reader.now().timestamp().strftime("%Y-%m-%d %H:%M:%S UTC");
        html! {
            header {
                span.brand { "Tidegate" }
                nav aria-label="Site" {
                    @for view in [View::Overview, View::Drift, View::Pools] {
                        (self.tab(&Page::top(view), current))
                    }
                }
                span.soft {
                    @if let Some(version) = self.reader.version() {
                        "Version " (version.number) " in "
                    }
                    (self.source.name) ", as of " (now)
                }
            }
        }
    }

    pub(crate) fn titled(&self, page: &Page, content: &Markup) -> Markup {
        html! {
            div.title {
                h1 { (heading(page)) }
                @if page.view.is_of_a_pipeline() {
                    nav aria-label="Pipeline" {
                        @for view in [View::Grid, View::Graph, View::Run] {
                            (self.tab(&Page::of(view, &page.pipeline), Some(page.view)))
                        }
                    }
                }
            }
            (content)
        }
    }

    fn tab(&self, page: &Page, current: Option<View>) -> Markup {
        let current = (current == Some(page.view)).then_some("page");
        html! { a href=[self.href(page)] aria-current=[current] { (page.view.title()) } }
    }

    /// `None` for a page that a report leaves out.
    pub(crate) fn href(&self, page: &Page) -> Option<String> {
        let Some(anchors) = &self.anchors else { return Some(page.address()) };
        let any_period = || anchors.get(&Page::job(&page.pipeline, &page.job));
        anchors.get(page).or_else(any_period).map(|anchor| format!("#{anchor}"))
    }

    pub(crate) fn link(&self, page: impl Into<Page>, text: impl Display) -> Markup {
        html! { a href=[self.href(&page.into())] { (text.to_string()) } }
    }

    pub(crate) fn command(&self, remedy: &Remedy) -> Markup {
        html! { code.command { (self.reader.command(remedy)) } }
    }

    /// A form that narrows a page to some jobs. A report has no server to ask.
    pub(crate) fn finder(&self, page: &Page) -> Markup {
        html! {
            @if self.anchors.is_none() {
                form action=(page.view.path()) role="search" {
                    input type="hidden" name="pipeline" value=(&*page.pipeline);
                    label { "Job " input type="search" name="find" value=(page.find); }
                    label { "Period " input name="period" value=[&page.period]; }
                    button { "Show" }
                }
            }
        }
    }

    /// Says how many jobs a view leaves out, and how to see them.
    pub(crate) fn left_out(&self, shown: usize, all: usize, order: &str) -> Markup {
        html! {
            @if all > shown {
                p.note {
                    "Showing " (shown) " of " (all) " jobs: " (order) ". "
                    @if self.anchors.is_none() { "Type part of a name to find the others." }
                    @else { code { "tidegate ui" } " can find the others." }
                }
            } @else if all == 0 {
                p.note { "No job has such a name." }
            }
        }
    }
}
