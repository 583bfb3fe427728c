//! Priorities, plays, forecasts and load.

mod cost;
mod factor;
mod load;
mod outlook;
mod play;
mod priority;
mod usual;

use tidegate_analysis::{
    cost::Cost,
    dispatch::Rank,
    forecast::{Input, JobRun, Need, Runtime, Task, TaskIx, Workload},
    graph::{Graph, Node},
};
use tidegate_model::{Instant, Millis, Period, Pool, Project, project::parse_str};

fn minute(minute: i64) -> Instant {
    Instant(0) + Millis::minutes(minute)
}

fn job_run(name: &str) -> JobRun {
    let period = Period { start: minute(-60), end: minute(0) };
    JobRun { pipeline: "p".into(), job: name.into(), period }
}

fn workload(slots: u32) -> Workload {
    Workload::new(minute(0), [("default".into(), Pool { slots, starts_per_second: None })].into())
}

/// Adds a job that takes one slot and ranks after all that were added before it.
fn add(workload: &mut Workload, name: &str, minutes: i64, needs: &[TaskIx]) -> TaskIx {
    workload.add(Task {
        rank: Rank { file_order: workload.len() as u32, ..Rank::default() },
        uses: vec![("default".into(), 1)],
        inputs: needs.iter().map(|task| Input { task: *task, need: Need::Success }).collect(),
        ..Task::new(job_run(name), Runtime::fixed(Millis::minutes(minutes)))
    })
}

fn project(yaml: &str) -> (Project, Graph) {
    let project = parse_str(yaml).unwrap();
    let graph = Graph::new(&project);
    (project, graph)
}

fn estimates(graph: &Graph) -> impl Fn(Node) -> Millis {
    |node| Cost::stated(graph.job(node)).value
}
