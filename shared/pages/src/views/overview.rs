//! The overview page: BI imports and baselines first.

use std::collections::BTreeMap;

use maud::{Markup, html};
use tidegate_analysis::drift::{Report, Verdict};
use tidegate_engine::Remedy;
use tidegate_insight::view::{BackfillRow, JobRow, Overview, PipelineRow};
use tidegate_store::{BackfillState, Store};

use super::drift::verdict_badge;
use crate::{
    Page, Result, Site,
    mark::{Mark, Tone, tally},
    page::View,
    words::{count, relative, said, signed, some_of, table},
};

const STRIP_PERIODS: usize = 14;
const PERIODS_NAMED: usize = 3;

impl<S: Store> Site<'_, S> {
    pub(crate) async fn current(&mut self) -> Result<Overview> {
        let runs = self.reader.current_runs(self.store).await?;
        Ok(self.reader.overview(self.store, &runs).await?)
    }

    pub(super) async fn overview(&mut self) -> Result<Markup> {
        if self.reader.version().is_none() {
            return Ok(html! {
                p { "There are no pipelines yet. Begin with " (self.command(&Remedy::Apply)) }
            });
        }
        let overview = self.current().await?;
        let baselines = self.baselines().await?;
        let drift = self.drift_reports().await?;
        let pipelines = self.pipeline_rows(&overview, &drift);
        let backfills = overview.open_backfills().map(|each| self.backfill_row(each));
        Ok(html! {
            (self.scheduler_warning(&overview))
            (self.imports(&overview))
            (baselines)
            (self.troubles(&overview))
            (held(&overview))
            (table("Pipelines", &["Pipeline", "Latest run", "Its jobs", "Next run", "Drift"], pipelines))
            (table("Backfills", &["Backfill", "Periods", "Progress", "Started"], backfills))
            (self.pool_table(&overview))
        })
    }

    fn scheduler_warning(&self, overview: &Overview) -> Markup {
        let stopped =
            overview.last_tick.filter(|tick| overview.now - *tick > Overview::TICK_OVERDUE);
        html! {
            @if let Some(tick) = stopped {
                p.banner.bad role="alert" {
                    b { "Ticks have stopped." } " The last was stored "
                    (relative(tick, overview.now)) ". Type " (self.command(&Remedy::Doctor))
                }
            } @else if self.source.unattended && overview.runs.iter().any(|run| !run.ended) {
                p.banner.warn {
                    "No " code { "run" } " or " code { "serve" } " is at work, so nothing starts."
                }
            }
        }
    }

    fn imports(&self, overview: &Overview) -> Markup {
        let mut imports = overview.imports();
        imports.sort_by_key(|periods| periods.iter().map(|job| Mark::of(job)).min());
        let rows = imports.iter().filter_map(|periods| {
            let (newest, earlier) = periods.split_last()?;
            let not_done: Vec<_> = earlier.iter().rev().filter(|job| !job.valid).copied().collect();
            Some(html! {
                th scope="row" { (self.link(&newest.label(), newest.label().target())) }
                td { span.period { (newest.period) } " " (Mark::of(newest)) }
                td.strip {
                    @for job in &periods[periods.len().saturating_sub(STRIP_PERIODS)..] {
                        (Mark::of(job).cell(self.href(&(&job.label()).into()), &job.period))
                    }
                }
                td { (self.periods(&not_done)) }
            })
        });
        table("BI imports", &["Import", "Latest period", "Recent periods", "Also not done"], rows)
    }

    /// A row for each job and kind of trouble. What is merely blocked follows from these.
    fn troubles(&self, overview: &Overview) -> Markup {
        let mut groups = BTreeMap::<_, Vec<&JobRow>>::new();
        for job in overview.jobs.iter().rev().filter(|job| Mark::of(job) < Mark::Blocked) {
            let key = (Mark::of(job), !job.bi_import, &job.pipeline, &job.job);
            groups.entry(key).or_default().push(job);
        }
        let rows = groups.iter().map(|((mark, ..), periods)| {
            let newest = periods[0].label();
            html! {
                th scope="row" { (self.link(&newest, newest.target())) }
                td { (mark) }
                td { (self.periods(periods)) }
                td { @if let Some(message) = &periods[0].message { (said(message)) } }
            }
        });
        table("Needs attention", &["Job", "State", "Periods", "Last message"], rows)
    }

    fn periods(&self, jobs: &[&JobRow]) -> Markup {
        let link = |job: &&JobRow| html! { span.period { (self.link(&job.label(), &job.period)) } };
        some_of(jobs.iter().map(link), PERIODS_NAMED)
    }

    /// Those in trouble lead.
    fn pipeline_rows(&self, overview: &Overview, drift: &[Report]) -> impl Iterator<Item = Markup> {
        let mut jobs = BTreeMap::<_, Vec<&JobRow>>::new();
        for job in &overview.jobs {
            jobs.entry(&job.pipeline).or_default().push(job);
        }
        let row = |pipeline: &PipelineRow| {
            let name = &pipeline.pipeline;
            let now = overview.now;
            let jobs = jobs.get(name).map_or(&[][..], Vec::as_slice);
            let latest = jobs.last().map(|job| &job.period);
            let marks =
                jobs.iter().filter(|job| Some(&job.period) == latest).map(|job| Mark::of(job));
            let report = drift.iter().find(|report| report.pipeline == *name);
            let row = html! {
                th scope="row" { (self.link(Page::of(View::Grid, name), name)) }
                td.period {
                    @if let Some(period) = latest {
                        (self.link(Page::run(name, period), period))
                    } @else { "none" }
                }
                td { (tally(marks)) }
                td {
                    @if pipeline.retired { "retired" }
                    @else if pipeline.missing_since.is_some() { "missing from the project" }
                    @else if pipeline.paused.is_some() { "paused" }
                    @else if pipeline.catching_up { "catching up" }
                    @else if let Some(at) = pipeline.next_opens {
                        @if at <= now { "was due " } (relative(at, now))
                    } @else { "on request" }
                }
                td {
                    @if let Some(report) = report.filter(|report| report.lambda_s.is_some()) {
                        a href=[self.href(&Page::top(View::Drift))] { (verdict_badge(report)) }
                    } @else { span.soft { "no cycle" } }
                }
            };
            let unstable = report.is_some_and(|report| report.verdict == Verdict::Unstable);
            (!unstable && !jobs.iter().any(|job| Mark::of(job).is_trouble()), row)
        };
        let mut rows: Vec<_> = overview.pipelines.iter().map(row).collect();
        rows.sort_by_key(|(is_fine, _)| *is_fine);
        rows.into_iter().map(|(_, row)| row)
    }

    fn backfill_row(&self, backfill: &BackfillRow) -> Markup {
        let done = backfill.done();
        let grid = Page::of(View::Grid, &backfill.pipeline).at(&backfill.to);
        html! {
            th scope="row" { (said(&backfill.name)) }
            td { (self.link(grid, &backfill.pipeline)) " " (backfill.from) " to " (backfill.to) }
            td {
                progress value=(done) max=(backfill.period_count) {}
                " " (done) " of " (count(backfill.period_count, "period")) " "
                @if backfill.failed > 0 { (Tone::Bad.badge(&format!("{} failed", backfill.failed))) }
                @if backfill.left_undone > 0 { " " (Tone::Warn.badge(&format!("{} not succeeded", backfill.left_undone))) }
                @if let Some(wait) = backfill.describe_wait() { " " (Tone::Warn.badge(&wait)) }
                @if backfill.state == BackfillState::Paused { " " (Tone::Warn.badge("paused")) }
            }
            td { (signed(&backfill.by, self.reader.now())) }
        }
    }
}

fn held(overview: &Overview) -> Markup {
    let now = overview.now;
    let paused = overview.pipelines.iter().filter_map(|pipeline| {
        let by = signed(pipeline.paused.as_ref()?, now);
        Some(html! { th scope="row" { (pipeline.pipeline) } td { "paused " (by) } td { "when resumed" } })
    });
    let holds = overview.holds.iter().map(|hold| {
        html! {
            th scope="row" { (hold.target()) }
            td { "held " (signed(&hold.by, now)) }
            td { (hold.until.map_or("when lifted".into(), |until| relative(until, now))) }
        }
    });
    table("Paused and held", &["What", "Why", "Ends"], paused.chain(holds))
}
