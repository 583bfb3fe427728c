//! Reports dependency cycles, across the whole project.

use std::cell::OnceCell;

use super::{
    file::Draft,
    problem::Problems,
    resolve::{Edge, Graph, JobId},
};
use crate::{
    Calendar, Instant, Match, Millis, Period,
    graph::{Lists, disjoint_cycles},
    words::look_back,
};

/// Look-backs are tried on the periods of 2026, so that the answer does not depend on the day.
const SAMPLED_FROM: Instant = Instant(1_767_225_600_000);
/// Bounds that search over a whole project.
const MAX_PERIOD_STEPS: usize = 500_000;
/// A longer cycle is shown by its two ends.
const MAX_SHOWN_JOBS: usize = 12;

/// A job, and the edge by which it needs the next on a cycle.
type Step<'a> = (JobId, &'a Edge);

pub(super) fn check(draft: &Draft, graph: &Graph, problems: &mut Problems) {
    for cycle in find(draft, graph, |_, edge| edge.back == 0) {
        let message = format!("these jobs need each other: {}", path(draft, &cycle));
        let hint = "remove one of these edges, or make it look back with `@-1`";
        problems.error(cycle[0].1.at.mistake(message).hint(hint));
    }
    if !problems.has_errors() {
        check_short_look_backs(draft, graph, problems);
    }
}

/// An hourly job that needs `daily.job@-1` looks back an hour, mostly into the same day. If the
/// daily job needs the hourly one, both wait for ever.
fn check_short_look_backs(draft: &Draft, graph: &Graph, problems: &mut Problems) {
    let calendars = draft
        .pipelines
        .iter()
        .map(|each| Some(Calendar::new(each.timing.as_ref()?.schedule.clone())));
    let Some(calendars) = calendars.collect::<Option<Vec<_>>>() else { return };
    // For some cron rules this takes milliseconds, so it is worked out once and only if needed.
    let means = vec![OnceCell::new(); calendars.len()];
    let mean_period = |id: JobId| {
        *means[id.pipeline].get_or_init(|| calendars[id.pipeline].schedule().mean_period())
    };
    let may_reach_present = |id: JobId, edge: &Edge| {
        let [own, upstream] = [id, edge.upstream].map(|id| calendars[id.pipeline].schedule());
        let is_short = || mean_period(id) * edge.back.into() < mean_period(edge.upstream) * 3;
        edge.optional_until.is_none() && (edge.back == 0 || (own != upstream && is_short()))
    };
    let mut steps_left = MAX_PERIOD_STEPS;
    for mut cycle in find(draft, graph, may_reach_present) {
        let slowest = (0..cycle.len()).max_by_key(|step| mean_period(cycle[*step].0));
        cycle.rotate_left(slowest.unwrap_or_default());
        let Some(period) = first_stuck_period(&cycle, &calendars, &mut steps_left) else {
            continue;
        };
        let (_, edge) = cycle.iter().find(|(_, edge)| edge.back > 0).unwrap_or(&cycle[0]);
        let path = path(draft, &cycle);
        let period = calendars[cycle[0].0.pipeline].name(period);
        let message = format!(
            "these jobs need each other despite the look-back, as in period {period}: {path}"
        );
        let hint = "`@-n` counts the job's own periods: look further back, or say `match: latest`";
        problems.error(edge.at.mistake(message).hint(hint));
    }
}

/// Follows each edge to the latest period that it needs, and sees whether that leads back to the start.
fn first_stuck_period(
    cycle: &[Step],
    calendars: &[Calendar],
    steps_left: &mut usize,
) -> Option<Period> {
    let crossings: Vec<_> =
        cycle.iter().filter(|(id, edge)| id.pipeline != edge.upstream.pipeline).collect();
    let steps: usize = crossings.iter().map(|(_, edge)| usize::from(edge.back) + 1).sum();
    let latest_input = |period, (id, edge): &&Step| {
        let of = calendars[id.pipeline].back(period, edge.back);
        let upstream = &calendars[edge.upstream.pipeline];
        match upstream.first_ending_after(of.end - Millis(1)) {
            last if edge.matching == Match::Covering && last.start < of.end => last,
            _ => upstream.last_ended_by(of.end),
        }
    };
    let calendar = &calendars[cycle[0].0.pipeline];
    for period in calendar.overlapping(SAMPLED_FROM, SAMPLED_FROM + Millis::days(366)).take(366) {
        *steps_left = steps_left.checked_sub(steps)?;
        if crossings.iter().fold(period, latest_input).start >= period.start {
            return Some(period);
        }
    }
    None
}

/// Cycles that share no job, over the edges that `follow` accepts.
fn find<'a>(
    draft: &Draft,
    graph: &'a Graph,
    follow: impl Fn(JobId, &Edge) -> bool,
) -> Vec<Vec<Step<'a>>> {
    let ids: Vec<_> = draft.all_job_ids().collect();
    let mut steps = Vec::new();
    for (&id, number) in ids.iter().zip(0..) {
        let followed = graph[id].iter().filter(|edge| follow(id, edge));
        steps.extend(followed.map(|edge| (number, (id, edge))));
    }
    let steps = Lists::new(ids.len(), steps.into_iter());
    disjoint_cycles(&steps, |(_, edge)| ids.partition_point(|id| *id < edge.upstream))
}

/// "a → b → a", with pipelines named where there is more than one.
fn path(draft: &Draft, cycle: &[Step]) -> String {
    let first = cycle[0].0;
    let is_local = cycle.iter().all(|(id, _)| id.pipeline == first.pipeline);
    let name = |id: JobId, back: u16| {
        let job = format!("{}{}", draft.job(id).job.name, look_back(back));
        if is_local { job } else { format!("{}.{job}", draft.pipelines[id.pipeline].name) }
    };
    let mut names = vec![name(first, 0)];
    names.extend(cycle.iter().map(|(_, edge)| name(edge.upstream, edge.back)));
    if names.len() > MAX_SHOWN_JOBS + 1 {
        let hidden = MAX_SHOWN_JOBS / 2..names.len() - MAX_SHOWN_JOBS / 2;
        names.splice(hidden.clone(), [format!("({} more)", hidden.len())]);
    }
    names.join(" → ")
}
