//! What one run of each pipeline asks of the pools when it has them to itself.

use std::collections::BTreeMap;

use tidegate_model::{Calendar, Instant, Match, Millis, Name, Period, Pipeline, Project};

use crate::{
    dispatch::Rank,
    forecast::{Input, JobRun, Need, Player, Runtime, Task, TaskIx, Workload},
    graph::{Edge, Graph, Node},
    priority::job_priorities,
    volume::{Shards, Volume, redone},
};

/// All times count from the period's end.
pub struct Profile {
    /// By the pool's place in the project: how the slots in use change, in order of time.
    pub changes: BTreeMap<usize, Vec<(Millis, i64)>>,
    pub first_start: Millis,
    /// How much later it could run. Zero if another pipeline needs it.
    pub slack: Millis,
}

/// Plays one run of every pipeline, each on pools of its own, as if their periods ended together.
pub fn profiles(
    project: &Project,
    graph: &Graph,
    cost: &dyn Fn(Node) -> Volume,
    delays: &[Millis],
    from: Instant,
) -> Vec<Profile> {
    let (workload, tasks) = workload(project, graph, cost, delays);
    let play = Player::new(&workload).typical();
    let span = |task: TaskIx| Some((play[task].start? - Instant(0), play[task].end? - Instant(0)));
    let pools: BTreeMap<_, _> = project.pools.keys().map(Name::as_str).zip(0..).collect();
    let own = |node: Node| {
        let task = tasks[node.index()];
        let all_shards = workload.stands_for.get(&task).and_then(|gate| span(*gate));
        span(task).map(|(start, end)| (start, all_shards.map_or(end, |(_, end)| end)))
    };
    let mut profiles: Vec<_> =
        (0..graph.pipelines.len()).map(|place| profile(graph, place, own, from)).collect();
    for (ix, task) in workload.tasks() {
        let Some((start, end)) = span(ix).filter(|(start, end)| start < end) else { continue };
        for (pool, slots) in &task.uses {
            let Some((place, pool)) = pool.split_once(' ') else { continue };
            let Some((place, pool)) = place.parse::<usize>().ok().zip(pools.get(pool)) else {
                continue;
            };
            let slots = i64::from(*slots);
            profiles[place]
                .changes
                .entry(*pool)
                .or_default()
                .extend([(start, slots), (end, -slots)]);
        }
    }
    profiles
        .iter_mut()
        .flat_map(|it| it.changes.values_mut())
        .for_each(|changes| changes.sort_unstable());
    for node in graph.nodes() {
        for edge in graph.inputs(node) {
            let upstream = graph.locate(edge.from).0;
            if upstream != graph.locate(node).0 {
                profiles[upstream].slack = Millis::ZERO;
            }
        }
    }
    profiles
}

fn workload(
    project: &Project,
    graph: &Graph,
    cost: &dyn Fn(Node) -> Volume,
    delays: &[Millis],
) -> (Workload, Vec<TaskIx>) {
    let mut workload = Workload::default();
    let period = Period { start: Instant(0), end: Instant(0) };
    let mut tasks = Vec::new();
    let shards = |node: Node| Shards::new(graph.job(node), cost(node).shards, &project.pools);
    let priorities = job_priorities(graph, |node| shards(node).duration(cost(node).cost));
    for (node, ranked) in graph.nodes().zip(priorities) {
        let place = graph.locate(node).0;
        let job = graph.job(node);
        let pipeline = graph.pipelines[place].name.clone();
        let mut task = Task::new(
            JobRun { pipeline, job: job.name.clone(), period },
            Runtime::fixed(cost(node).cost),
        );
        task.not_before = Instant(0) + delays[place];
        let latest_start = Instant(0) - ranked.priority;
        task.rank = Rank { latest_start, file_order: node.0, ..Rank::default() };
        for (pool, slots) in &job.uses {
            let own = Name::from(format!("{place} {pool}"));
            workload.pools.extend(project.pools.get(pool).map(|size| (own.clone(), *size)));
            task.uses.push((own, *slots));
        }
        tasks.push(workload.add(task));
    }
    let first_tasks: Vec<_> = tasks.iter().map(|task| workload[*task].clone()).collect();
    let redone = workload.add_redone(graph, &redone(graph), |node, _| {
        let task = first_tasks[node.index()].clone();
        Task { rank: Rank { backfill: true, ..task.rank }, ..task }
    });
    let mut tiles = BTreeMap::new();
    for node in graph.nodes() {
        let edges =
            graph.inputs(node).iter().filter(|edge| ends_together(graph, node, edge, &mut tiles));
        let input = |edge: &Edge| Input { task: tasks[edge.from.index()], need: Need::Success };
        workload[tasks[node.index()]].inputs = edges.map(input).collect();
        let earlier = graph.inputs(node).iter().filter_map(|it| redone.get(&(it.from, it.back)));
        let inputs = earlier.map(|task| Input { task: *task, need: Need::Success });
        workload[tasks[node.index()]].inputs.extend(inputs);
    }
    let all = graph.nodes().zip(tasks.iter().copied());
    let all = all.chain(redone.iter().map(|((node, _), task)| (*node, *task)));
    workload.split_into_shards(&all.map(|(node, task)| (task, shards(node))).collect());
    (workload, tasks)
}

/// Whether the input's last period always ends when the job's does.
fn ends_together(
    graph: &Graph,
    node: Node,
    edge: &Edge,
    tiles: &mut BTreeMap<(usize, usize), bool>,
) -> bool {
    let Some(link) = edge.link.map(|link| &graph.job(node).links[link as usize]) else {
        return true;
    };
    let own = graph.locate(node).0;
    let upstream = graph.locate(edge.from).0;
    let schedule = |place: usize| &graph.pipelines[place].schedule;
    link.back == 0
        && link.matching == Match::Covering
        && *tiles
            .entry((own, upstream))
            .or_insert_with(|| schedule(own).is_tiled_by(schedule(upstream)))
}

fn profile(
    graph: &Graph,
    place: usize,
    span: impl Fn(Node) -> Option<(Millis, Millis)>,
    from: Instant,
) -> Profile {
    let pipeline = &graph.pipelines[place];
    let span = |job| span(graph.node(place, job));
    let calendar = Calendar::new(pipeline.schedule.clone());
    let period = calendar.first_ending_after(from);
    let margins = pipeline.baselines.iter().flat_map(|baseline| {
        let alert = pipeline.when(baseline.by, &calendar, period) - baseline.margin - period.end;
        baseline.jobs.iter().map(move |job| span(*job).map_or(Millis::ZERO, |(_, end)| alert - end))
    });
    let starts = pipeline.job_indexes().filter_map(span).map(|(start, _)| start);
    // An offset is proposed as a duration, which cannot take the place of a business day.
    let most_slack =
        pipeline.business_start.map_or(pipeline.schedule.mean_period(), |_| Millis::ZERO);
    Profile {
        changes: BTreeMap::new(),
        first_start: starts.min().unwrap_or_else(|| opening_delay(pipeline, from)),
        slack: margins.fold(most_slack, Millis::min).max(Millis::ZERO),
    }
}

/// From the end of the first period that is played to its opening.
pub fn opening_delay(pipeline: &Pipeline, from: Instant) -> Millis {
    let period = Calendar::new(pipeline.schedule.clone()).first_ending_after(from);
    pipeline.opens(period) - period.end
}
