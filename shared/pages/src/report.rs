//! All views in one file. The style sheet shows the section that the address's fragment names.

use std::collections::BTreeMap;

use maud::{PreEscaped, html};
use tidegate_insight::view::{JobRow, Overview, RunRow};
use tidegate_store::Store;

use crate::{Page, Result, STYLE, Site, frame, mark::Mark, page::View, words::count};

const MAX_PIPELINES: usize = 100;
/// Each pipeline's latest run is there in any case.
const MAX_RUNS: usize = 40;
const MAX_JOBS: usize = 300;
/// A job's page reads its whole run, so it counts once more for each so many jobs there.
const JOBS_PER_PAGE: usize = 500;
/// A timeline weighs its number of rows, which is at most this.
const TIMELINE_WEIGHT: usize = 150;
const MAX_WEIGHT: usize = 2_000;
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'";

/// Its number of jobs.
fn size(run: &RunRow) -> usize {
    run.states.values().sum()
}

#[derive(Default)]
struct Contents {
    pages: Vec<Page>,
    anchors: BTreeMap<Page, String>,
}

impl Contents {
    /// The first page of a job or of a pipeline's runs also stands for "no period in particular".
    fn add(&mut self, page: Page) {
        if self.anchors.insert(page.clone(), page.anchor()).is_none() {
            self.anchors.entry(Page { period: None, ..page.clone() }).or_insert(page.anchor());
            self.pages.push(page);
        }
    }

    fn count(&self, view: View) -> usize {
        self.pages.iter().filter(|page| page.view == view).count()
    }

    fn add_runs(&mut self, overview: &Overview) {
        let mut runs: Vec<_> = overview.runs.iter().collect();
        runs.retain(|run| self.anchors.contains_key(&Page::of(View::Grid, &run.pipeline)));
        runs.sort_by_key(|run| std::cmp::Reverse(run.end));
        for run in &runs {
            let latest = Page::of(View::Run, &run.pipeline);
            if !self.anchors.contains_key(&latest) {
                self.add(latest.at(&run.period));
            }
        }
        runs.sort_by_key(|run| run.succeeded);
        let mut weight = 0;
        for run in runs.into_iter().take(MAX_RUNS) {
            weight += size(run).min(TIMELINE_WEIGHT);
            if weight <= MAX_WEIGHT {
                self.add(Page::run(&run.pipeline, &run.period));
            }
        }
    }

    fn add_jobs(&mut self, overview: &Overview) {
        let mut jobs: Vec<&JobRow> = overview.jobs.iter().rev().collect();
        jobs.sort_by_key(|job| (Mark::of(job).min(Mark::Succeeded), !job.bi_import));
        jobs.sort_by_key(|job| !(job.bi_import || Mark::of(job).needs_a_person()));
        let sizes: BTreeMap<_, _> =
            overview.runs.iter().map(|run| (&run.pipeline, size(run))).collect();
        let mut left = MAX_JOBS;
        for job in jobs {
            let page = Page::job(&job.pipeline, &job.job);
            let wanted = Mark::of(job).is_trouble() || !self.anchors.contains_key(&page);
            if wanted && left > 0 {
                self.add(page.at(&job.period));
                left = left.saturating_sub(1 + sizes[&job.pipeline] / JOBS_PER_PAGE);
            }
        }
    }
}

impl<S: Store> Site<'_, S> {
    /// Every view, as one document that needs nothing else.
    pub async fn report(mut self) -> Result<String> {
        let mut contents = Contents::default();
        for view in [View::Overview, View::Drift, View::Pools] {
            contents.add(Page::top(view));
        }
        let project = self.reader.project().clone();
        let overview = self.current().await?;
        let mut pipelines: Vec<_> = project.pipelines.iter().map(|each| &each.name).collect();
        pipelines.sort_by_cached_key(|name| {
            overview.runs.iter().all(|run| run.pipeline != **name || run.succeeded)
        });
        for pipeline in pipelines.into_iter().take(MAX_PIPELINES) {
            contents.add(Page::of(View::Grid, pipeline));
            contents.add(Page::of(View::Graph, pipeline));
        }
        contents.add_runs(&overview);
        contents.add_jobs(&overview);
        let [pipelines, runs, jobs] = [View::Grid, View::Run, View::Job].map(|v| contents.count(v));
        self.anchors = Some(contents.anchors);

        let mut sections = Vec::new();
        for page in &contents.pages {
            let content = self.draw(page).await?;
            sections
                .push(html! { section.page id=(page.anchor()) { (self.titled(page, &content)) } });
        }
        let head = html! {
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            style { (PreEscaped(STYLE)) }
        };
        let body = html! {
            (self.header(None))
            main { @for section in sections { (section) } }
            footer.soft {
                "This report holds " (pipelines) " of " (count(project.pipelines.len(), "pipeline"))
                ", " (count(runs, "timeline")) " and " (count(jobs, "job page"))
                ", chosen by trouble and then by date. " code { "tidegate ui" } " has them all."
            }
        };
        Ok(frame::document("Report", &head, &body).into_string())
    }
}
