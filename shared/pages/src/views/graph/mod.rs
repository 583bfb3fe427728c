//! A pipeline's graph, with its critical path and critical cycle.

mod fold;
mod layout;

use std::{collections::BTreeSet, sync::Arc};

use maud::{Markup, html};
use tidegate_analysis::{
    drift::{Report, Step, words},
    graph::{Graph, Node, Outline},
};
use tidegate_model::{Millis, Name, Pipeline};
use tidegate_store::Store;

use self::{
    fold::{Group, fold, inputs},
    layout::{BOX, Layout},
};
use super::drift::verdict_badge;
use crate::{
    Page, Result, Site,
    chart::{figure, legend, line_sample},
    mark::Mark,
    page::View,
    words::{count, shortened, table},
};

const NAME_CHARS: usize = 21;

/// From, to, and how many periods it looks back.
type CycleEdge = (Node, Node, u16);

/// What is known of a pipeline's jobs. Lists are by node.
struct Picture {
    name: Name,
    graph: Graph,
    costs: Vec<Millis>,
    /// In the latest run.
    marks: Vec<Option<Mark>>,
    /// The costliest chain, in order.
    path: Vec<Node>,
    on_path: BTreeSet<Node>,
    on_cycle: BTreeSet<Node>,
    /// The cycle's edges within the pipeline.
    cycle: Vec<CycleEdge>,
}

fn critical_path(graph: &Graph, costs: &[Millis]) -> Vec<Node> {
    // The count of jobs breaks ties, so the path goes on through jobs that cost nothing.
    let mut ends = vec![(Millis::ZERO, 0); graph.len()];
    for &node in graph.sinks_first().iter().rev() {
        let (end, jobs) =
            inputs(graph, node).map(|input| ends[input.index()]).max().unwrap_or_default();
        ends[node.index()] = (end + costs[node.index()], jobs + 1);
    }
    let end = |node: &Node| ends[node.index()];
    let before = |node: &Node| inputs(graph, *node).max_by_key(end);
    let mut path: Vec<_> = std::iter::successors(graph.nodes().max_by_key(end), before).collect();
    path.reverse();
    path
}

fn cycle_edges(graph: &Graph, report: &Report) -> (BTreeSet<Node>, Vec<CycleEdge>) {
    let node = |step: &Step| {
        let job = *graph.pipelines[0].find(&step.job.job).first()?;
        (step.job.pipeline == report.pipeline).then(|| graph.node(0, job))
    };
    let before = report.cycle.last().into_iter().chain(&report.cycle);
    let edges = before.zip(&report.cycle).filter_map(|(before, step)| {
        // `overlap: false` names no job, and reaches back one period.
        let back = if step.edge.job.is_none() { 1 } else { step.edge.back };
        Some((node(before)?, node(step)?, back))
    });
    (report.cycle.iter().filter_map(node).collect(), edges.collect())
}

impl<S: Store> Site<'_, S> {
    pub(super) async fn graph(&mut self, page: &Page) -> Result<Markup> {
        self.calendar(&page.pipeline)?;
        let Some(pipeline) = self.reader.project().pipeline(&page.pipeline).cloned() else {
            return Ok(html! { p { "This pipeline is retired, so it has no current graph." } });
        };
        let reports = self.drift_reports().await?;
        let report =
            reports.iter().find(|each| each.pipeline == pipeline.name && each.lambda_s.is_some());
        let (picture, period) = self.picture(&pipeline, report).await?;
        let length: Millis = picture.path.iter().map(|node| picture.costs[node.index()]).sum();
        let path = picture.path.iter().map(|node| {
            let job = &picture.graph.job(*node).name;
            html! {
                td { (self.link(Page::job(&pipeline.name, job), job)) }
                td { (picture.costs[node.index()].rounded()) }
            }
        });
        Ok(html! {
            p {
                (count(pipeline.jobs.len(), "job")) ". The critical path takes " (length.rounded())
                " through " (count(picture.path.len(), "job")) "."
                @if let Some(period) = period { " States are those of " (period) "." }
            }
            @if let Some(report) = report {
                p {
                    a href=[self.href(&Page::top(View::Drift))] { (verdict_badge(report)) }
                    " Critical cycle: " (words::cycle(&report.critical_cycle))
                }
            }
            (self.drawing(&picture))
            (table("Critical path", &["Job", "Cost"], path))
            (self.links(&pipeline))
        })
    }

    async fn picture(
        &mut self,
        pipeline: &Arc<Pipeline>,
        report: Option<&Report>,
    ) -> Result<(Picture, Option<String>)> {
        let name = pipeline.name.clone();
        let graph = Graph::of(vec![Outline::new(pipeline.clone()).into()]);
        let costs = self.reader.costs(self.store, &name).await?;
        let costs: Vec<_> = costs.iter().map(|row| Millis::from_seconds_f64(row.cost_s)).collect();
        let latest = self.latest_runs(&name, 1).await?;
        let run = self.reader.view(self.store, &latest).await?.pop();
        let mut marks = vec![None; graph.len()];
        for job in run.iter().flat_map(|run| &run.jobs) {
            if let [same] = graph.pipelines[0].find(&job.name)[..] {
                marks[same.index()] = Some(Mark::of_view(job));
            }
        }
        let path = critical_path(&graph, &costs);
        let on_path = path.iter().copied().collect();
        let (on_cycle, cycle) =
            report.map(|report| cycle_edges(&graph, report)).unwrap_or_default();
        let picture = Picture { name, graph, costs, marks, path, on_path, on_cycle, cycle };
        Ok((picture, run.map(|run| run.period_name)))
    }

    fn drawing(&self, picture: &Picture) -> Markup {
        let mut folded = fold(&picture.graph, |node| match picture.marks[node.index()] {
            _ if picture.on_path.contains(&node) || picture.on_cycle.contains(&node) => 0,
            Some(mark) if mark.needs_a_person() => 1,
            _ if picture.graph.job(node).bi_import => 2,
            _ => u8::MAX,
        });
        let group_of = folded.group_of.clone();
        let edge = |from: Node, to: Node| (group_of[from.index()], group_of[to.index()]);
        let forward = |(from, to): &(usize, usize)| from < to;
        let path: BTreeSet<_> =
            picture.path.windows(2).map(|pair| edge(pair[0], pair[1])).filter(forward).collect();
        let (back, within): (Vec<&CycleEdge>, _) =
            picture.cycle.iter().partition(|edge| edge.2 > 0);
        let cycle: BTreeSet<_> =
            within.iter().map(|each| edge(each.0, each.1)).filter(forward).collect();
        folded.edges.extend(path.iter().chain(&cycle));
        let layout = Layout::new(&folded);
        let content = html! {
            @for edge in folded.edges.difference(&path) { path.edge d=(layout.path(*edge)) {} }
            @for edge in &path { path.edge.critical d=(layout.path(*edge)) {} }
            @for edge in &cycle { path.edge.cycle d=(layout.path(*edge)) {} }
            @for (from, to, periods) in &back {
                @let (line, (x, y)) = layout.back_path(edge(*from, *to));
                path.edge.cycle d=(line) {}
                text.halo x=(x) y=(y) { "@-" (periods) }
            }
            @for (place, group) in folded.groups.iter().enumerate() {
                (self.group_box(picture, group, layout.corner(place)))
            }
        };
        let shared: usize =
            folded.groups.iter().map(|group| group.jobs.len()).filter(|jobs| *jobs > 1).sum();
        let mut entries = vec![(line_sample("edge critical"), "◆ critical path")];
        if !picture.on_cycle.is_empty() {
            entries.push((line_sample("edge cycle"), "∞ critical cycle"));
        }
        html! {
            (legend(&entries))
            (figure("The jobs, and what each needs", layout.size(!back.is_empty()), &content))
            p.note {
                @if shared > 0 { (shared) " jobs share boxes, which show their worst state and greatest cost. " }
                "Edges that others imply are left out."
            }
        }
    }

    fn group_box(&self, picture: &Picture, group: &Group, (x, y): (i64, i64)) -> Markup {
        let jobs = &group.jobs;
        let first = &picture.graph.job(jobs[0]).name;
        let grid = Page::of(View::Grid, &picture.name);
        let (name, page) = match &group.stem {
            _ if jobs.len() == 1 => (first.to_string(), Page::job(&picture.name, first)),
            Some(stem) => {
                (format!("{stem} ×{}", jobs.len()), Page { find: stem.clone(), ..grid.clone() })
            }
            None => (format!("{} other jobs", jobs.len()), grid.clone()),
        };
        let look = jobs.iter().filter_map(|job| picture.marks[job.index()]).min().map(Mark::look);
        let cost = jobs.iter().map(|job| picture.costs[job.index()]).max().unwrap_or_default();
        let [critical, cycle] =
            [&picture.on_path, &picture.on_cycle].map(|on| jobs.iter().any(|job| on.contains(job)));
        let href = self.href(&page).or_else(|| self.href(&grid).filter(|_| jobs.len() > 1));
        html! {
            a.node.critical[critical] href=[href] {
                title {
                    (name) @if let Some((.., word)) = look { ": " (word) }
                    @if critical { ", on the critical path" } @if cycle { ", on the critical cycle" }
                }
                @if jobs.len() > 1 { rect x=(x + 3) y=(y + 3) width=(BOX.0) height=(BOX.1) rx="5" {} }
                rect class=[look.map(|look| look.0.class())] x=(x) y=(y) width=(BOX.0) height=(BOX.1) rx="5" {}
                text.name x=(x + 8) y=(y + 17) { (shortened(&name, NAME_CHARS)) }
                text.tick x=(x + 8) y=(y + 34) {
                    (cost.rounded())
                    @if let Some((_, sign, word)) = look { "  " (sign) " " (word.split(',').next().unwrap_or(word)) }
                }
                text x=(x + BOX.0 - 6) y=(y + 34) text-anchor="end" { @if cycle { "∞" } @if critical { "◆" } }
            }
        }
    }

    fn links(&self, pipeline: &Pipeline) -> Markup {
        let links =
            pipeline.jobs.iter().flat_map(|job| job.links.iter().map(move |link| (job, link)));
        let rows = links.filter(|(_, link)| link.back > 0 || link.pipeline != pipeline.name).map(|(job, link)| {
            html! {
                td { (self.link(Page::job(&pipeline.name, &job.name), &job.name)) }
                td {
                    (self.link(Page::job(&link.pipeline, &link.job), format!("{}.{}", link.pipeline, link.job)))
                    @if link.back > 0 { "@-" (link.back) }
                    @if link.optional_until.is_some() { ", optional" }
                }
            }
        });
        table("Inputs from other pipelines and earlier periods", &["Job", "Needs"], rows)
    }
}
