//! A pipeline's jobs by period.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use tidegate_insight::view::RunView;
use tidegate_model::{Calendar, Millis, Name};
use tidegate_store::Store;

use crate::{Page, Result, Site, mark::Mark, words::shortened};

const MAX_COLUMNS: usize = 30;
/// Large pipelines get fewer columns, but no fewer than this.
const MIN_COLUMNS: usize = 7;
const MAX_CELLS_READ: usize = 30_000;
const MAX_ROWS: usize = 150;

struct Row<'a> {
    job: &'a Name,
    bi_import: bool,
    /// `None` where a run's version lacks the job.
    marks: Vec<Option<Mark>>,
}

/// In the newest run's file order, and then the jobs that only older runs have.
fn rows<'a>(runs: &'a [RunView], page: &Page) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    let mut places = BTreeMap::new();
    for (column, run) in runs.iter().enumerate().rev() {
        for job in run.jobs.iter().filter(|job| page.finds(&job.name)) {
            let place = *places.entry(&job.name).or_insert_with(|| {
                let bi_import = run.pipeline.job(job.index).bi_import;
                rows.push(Row { job: &job.name, bi_import, marks: vec![None; runs.len()] });
                rows.len() - 1
            });
            rows[place].marks[column] = Some(Mark::of_view(job));
        }
    }
    if rows.len() > MAX_ROWS {
        rows.sort_by_key(|row| row.marks.iter().flatten().min().copied());
    }
    rows.sort_by_key(|row| !row.bi_import);
    rows
}

impl<S: Store> Site<'_, S> {
    pub(super) async fn grid(&mut self, page: &Page) -> Result<Markup> {
        let name = &page.pipeline;
        let calendar = self.calendar(&page.pipeline)?;
        let jobs = self.reader.usual_run_size(name);
        let columns = (MAX_CELLS_READ / jobs).clamp(MIN_COLUMNS, MAX_COLUMNS);
        let until = self.named_run(page)?.map(|run| run.start + Millis::seconds(1));
        let mut ids = self.reader.runs(self.store, name, (None, until), columns + 1).await?;
        let earlier = ids.get(columns).map(|run| page.clone().at(&self.reader.period_name(run)));
        ids.truncate(columns);
        ids.reverse();
        let runs = self.reader.view(self.store, &ids).await?;
        let rows = rows(&runs, page);
        let shown = &rows[..rows.len().min(MAX_ROWS)];
        let marks: BTreeSet<_> = shown.iter().flat_map(|row| row.marks.iter().flatten()).collect();
        Ok(html! {
            div.tools {
                (self.finder(page))
                @if let Some(href) = earlier.and_then(|earlier| self.href(&earlier)) {
                    a href=(href) { "← Earlier periods" }
                }
                @if page.period.is_some() {
                    (self.link(Page { period: None, ..page.clone() }, "Latest periods →"))
                }
            }
            @if runs.is_empty() {
                p { "No period has opened" @if page.period.is_some() { " by then" } "." }
            } @else {
                p { @for mark in marks { (mark) " " } }
                (self.left_out(shown.len(), rows.len(), "BI imports, then the worst off"))
                div.card { (self.grid_table(name, &calendar, &runs, &rows)) }
            }
        })
    }

    /// It speaks for the rows that are left out too.
    fn worst_row(&self, name: &Name, runs: &[RunView], rows: &[Row]) -> Markup {
        html! {
            tr {
                th scope="row" { b { "Worst of all" } }
                @for (column, run) in runs.iter().enumerate() {
                    @let href = self.href(&Page::run(name, &run.period_name));
                    @let worst = rows.iter().filter_map(|row| row.marks[column]).min();
                    td { @if let Some(mark) = worst { (mark.cell(href, &run.period_name)) } }
                }
            }
        }
    }

    fn grid_table(
        &self,
        name: &Name,
        calendar: &Calendar,
        runs: &[RunView],
        rows: &[Row],
    ) -> Markup {
        // A period that never opened must not pass unseen between two that did.
        let gap = |column: usize| {
            let before = column.checked_sub(1).map(|before| runs[before].period);
            let gap = before
                .is_some_and(|before| calendar.next(before).start < runs[column].period.start);
            gap.then_some("gap")
        };
        html! {
            table.grid aria-label="Jobs by period" {
                thead { tr {
                    th scope="col" { "Job" }
                    @for (column, run) in runs.iter().enumerate() {
                        th scope="col" class=[gap(column)] {
                            (self.link(Page::run(name, &run.period_name), &run.period_name))
                        }
                    }
                } }
                tbody {
                    @if rows.len() > MAX_ROWS { (self.worst_row(name, runs, rows)) }
                    @for row in rows.iter().take(MAX_ROWS) { tr {
                        @let job = Page::job(name, row.job);
                        th scope="row" title=(row.job) {
                            (self.link(job.clone(), shortened(row.job, 40)))
                            @if row.bi_import { " " span.tag { "BI" } }
                        }
                        @for (column, (mark, run)) in row.marks.iter().zip(runs).enumerate() {
                            td class=[gap(column)] { @if let Some(mark) = mark {
                                (mark.cell(self.href(&job.clone().at(&run.period_name)), &run.period_name))
                            } }
                        }
                    } }
                }
            }
            @if (0..runs.len()).any(|column| gap(column).is_some()) {
                p.note { "A dashed line stands for periods that have no run." }
            }
        }
    }
}
