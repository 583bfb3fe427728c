//! `tidegate simulate`

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;
use tidegate_analysis::{
    cost::{Origin, Runtimes},
    forecast::{JobRun, Order, Status},
};
use tidegate_engine::Label;
use tidegate_insight::simulate::{PlayedBaseline, PlayedJob, Simulation, SimulationPlan};
use tidegate_model::{Calendar, Instant, Millis, Name, Project};

use super::{
    cost_of,
    gantt::{Chart, Row},
    history, list,
};
use crate::{
    backend::Target,
    baseline_status::{arrows, job_names, margin},
    flags::Slots,
    output::{Exit, Output},
    project::Vars,
    span::Span,
    words::{count, seconds, section},
};

const BASELINES_SHOWN: usize = 30;

#[derive(clap::Args)]
pub struct Args {
    /// A pipeline file, or a folder of them
    #[arg(default_value = ".")]
    path: PathBuf,
    #[command(flatten)]
    vars: Vars,
    #[command(flatten)]
    span: Span,
    #[command(flatten)]
    slots: Slots,
    /// Give slots in this order, and compare all three
    #[arg(long, value_name = "ORDER", num_args = 0..=1, default_missing_value = "priority")]
    order: Option<Rule>,
    /// Draw every job
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Rule {
    /// Tidegate's own: baselines, then the longest path that remains
    #[value(alias = "longest-path")]
    Priority,
    /// First ready, first served
    #[value(alias = "fifo")]
    FirstReady,
    /// Airflow's default: most descendants first
    #[value(alias = "airflow")]
    MostDescendants,
}

impl From<Rule> for Order {
    fn from(rule: Rule) -> Self {
        match rule {
            Rule::Priority => Self::Priority,
            Rule::FirstReady => Self::FirstReady,
            Rule::MostDescendants => Self::MostDescendants,
        }
    }
}

/// Times are in seconds from `start`.
#[derive(Serialize)]
struct Report {
    start: Instant,
    makespan_s: f64,
    jobs: Vec<JobRow>,
    baselines: Vec<BaselineRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    orders: Vec<OrderRow>,
    assumed_inputs: Vec<Label>,
    unfinished: Vec<Label>,
    guessed_jobs: usize,
}

#[derive(Serialize)]
struct JobRow {
    #[serde(flatten)]
    label: Label,
    priority_s: f64,
    ready_s: f64,
    start_s: f64,
    end_s: f64,
}

#[derive(Serialize)]
struct BaselineRow {
    pipeline: Name,
    baseline: Name,
    period: String,
    status: Status,
    expected_finish: Option<Instant>,
    alert_at: Instant,
    due: Instant,
    margin_s: Option<f64>,
    key_path: Vec<String>,
}

#[derive(Serialize)]
struct OrderRow {
    order: Rule,
    makespan_s: f64,
}

struct Calendars<'a>(BTreeMap<&'a Name, Calendar>);

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let project = args.slots.load(&args.path, &args.vars)?.project;
    let history = history(&args.target, &project)?;
    let now = tidegate_local::now();
    let calendars =
        project.pipelines.iter().map(|each| (&each.name, Calendar::new(each.schedule.clone())));
    let calendars = Calendars(calendars.collect());
    let runs = args.span.runs_of(&project, now)?;
    let plan = SimulationPlan::new(&project, &runs, &history, now)?;
    let simulation = plan.play(args.order.map_or(Order::Priority, Order::from));

    let compare = |order: &Rule| OrderRow {
        order: *order,
        makespan_s: plan.play((*order).into()).makespan.as_seconds_f64(),
    };
    let report = Report {
        start: simulation.start,
        makespan_s: simulation.makespan.as_seconds_f64(),
        jobs: simulation.jobs.iter().map(|job| calendars.job_row(job, simulation.start)).collect(),
        baselines: simulation.baselines.iter().map(|each| calendars.baseline_row(each)).collect(),
        orders: Rule::value_variants()
            .iter()
            .filter(|_| args.order.is_some())
            .map(compare)
            .collect(),
        assumed_inputs: plan.assumed.iter().map(|job| calendars.label(job)).collect(),
        unfinished: simulation.unfinished.iter().map(|job| calendars.label(job)).collect(),
        guessed_jobs: guessed_jobs(&project, &history, now),
    };
    output.result(&report, || {
        let chart = calendars.chart(&simulation, runs.len() > 1, args.all);
        format!("{chart}\n{}{}", calendars.baselines(&simulation), summary(&report, runs.len()))
    })?;
    Ok(if report.unfinished.is_empty() { Exit::Done } else { Exit::Unfinished })
}

fn guessed_jobs(project: &Project, history: &BTreeMap<Name, Runtimes>, now: Instant) -> usize {
    let costs = project.pipelines.iter().flat_map(|pipeline| {
        pipeline.jobs.iter().map(move |job| cost_of(history, &pipeline.name, job, now))
    });
    costs.filter(|cost| cost.origin == Origin::Guess).count()
}

impl Calendars<'_> {
    fn label(&self, job: &JobRun) -> Label {
        let period = self.0[&job.pipeline].name(job.period);
        Label { pipeline: job.pipeline.clone(), job: Some(job.job.clone()), period }
    }

    fn job_row(&self, played: &PlayedJob, start: Instant) -> JobRow {
        let [ready_s, start_s, end_s] =
            [played.ready, played.start, played.end].map(|at| (at - start).as_seconds_f64());
        let priority_s = played.priority.as_seconds_f64();
        JobRow { label: self.label(&played.job), priority_s, ready_s, start_s, end_s }
    }

    fn baseline_row(&self, played: &PlayedBaseline) -> BaselineRow {
        let instance = &played.instance;
        BaselineRow {
            pipeline: instance.pipeline.clone(),
            baseline: instance.baseline.clone(),
            period: self.0[&instance.pipeline].name(instance.period),
            status: played.status,
            expected_finish: played.finish,
            alert_at: instance.alert_at,
            due: instance.due,
            margin_s: played.margin().map(Millis::as_seconds_f64),
            key_path: job_names(&played.key_path, &instance.pipeline),
        }
    }

    fn chart(&self, simulation: &Simulation, several_runs: bool, all_rows: bool) -> String {
        let from = simulation.start;
        let row = |played: &PlayedJob| Row {
            label: if several_runs {
                self.label(&played.job).to_string()
            } else {
                played.job.job.to_string()
            },
            key: played.on_key_path,
            times: Some([played.ready, played.start, played.end]),
            notes: [played.start - from, played.end - from, played.priority]
                .map(|time| time.rounded().to_string())
                .into(),
        };
        let headings = &["START", "END", "PRIORITY"];
        let chart = Chart { from, to: from + simulation.makespan, due: None, headings, all_rows };
        chart.draw(simulation.jobs.iter().map(row).collect())
    }

    /// The tightest first.
    fn baselines(&self, simulation: &Simulation) -> String {
        let row = |played: &PlayedBaseline| {
            let instance = &played.instance;
            let calendar = &self.0[&instance.pipeline];
            vec![
                format!(
                    "{}.{} {}",
                    instance.pipeline,
                    instance.baseline,
                    calendar.name(instance.period)
                ),
                played.status.as_str().into(),
                played
                    .finish
                    .map_or("never done".into(), |at| format!("done at {}", calendar.clock(at))),
                format!("due at {}", calendar.clock(instance.due)),
                format!("margin {}", margin(played.margin())),
                arrows(&played.key_path, &instance.pipeline),
            ]
        };
        let mut baselines: Vec<_> = simulation.baselines.iter().collect();
        baselines.sort_by_key(|played| played.margin());
        section("Baselines", baselines.into_iter().map(row), BASELINES_SHOWN)
    }
}

fn summary(report: &Report, runs: usize) -> String {
    let order = |row: &OrderRow| {
        let name = row.order.to_possible_value().map(|value| value.get_name().to_owned());
        vec![name.unwrap_or_default(), seconds(row.makespan_s)]
    };
    let mut text = section("Makespan by order", report.orders.iter().map(order), usize::MAX);
    let jobs = count(report.jobs.len(), "job");
    let runs = count(runs, "run");
    text += &format!(
        "Makespan {}: {jobs} in {runs}, from {}.\n",
        seconds(report.makespan_s),
        report.start
    );
    if report.guessed_jobs > 0 {
        let jobs = count(report.guessed_jobs, "job");
        text +=
            &format!("One minute was guessed for {jobs} with neither history nor an estimate.\n");
    }
    for (what, names) in
        [("Taken to be there", &report.assumed_inputs), ("Never started", &report.unfinished)]
    {
        if !names.is_empty() {
            text += &format!("{what}: {}.\n", list(names.iter().map(Label::to_string)));
        }
    }
    text
}
