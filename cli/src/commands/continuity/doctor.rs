//! `tidegate doctor`: checks the state against its attempts, and the stack around it.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Serialize;
use tidegate_aws::{Route, Stack};
use tidegate_engine::{Command, Finding, Remedy};
use tidegate_insight::{Reader, view};
use tidegate_model::{Millis, message::cut};
use tidegate_store::{Rewound, RunId};

use super::{
    alert_delivery,
    concurrency::Concurrency,
    problem::{self, Problem},
    project_check, smoke,
};
use crate::{
    backend::{Backend, Target},
    output::{Exit, Output, printable},
    project::Vars,
    words::prefixed,
};

/// A mix of two revisions does not look the same so many times.
const READS: usize = 4;
const LAST_RUNS: usize = 10;
const RUNS_PER_REPAIR: usize = 200;
const REWIND_SHOWN_FOR: Millis = Millis::days(7);
const UNSENT_AFTER: Millis = Millis::minutes(2);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("of_the_state")
    .args(["last", "repair", "redrive", "accept_clock"])
    .multiple(true)
    .conflicts_with_all(["smoke", "clean_up"]))]
#[command(mut_arg("var", |it| it.requires("path")), mut_arg("vars", |it| it.requires("path")))]
pub struct Args {
    /// Check this project against the stack instead: its runners, and all that its jobs name
    #[arg(conflicts_with_all = ["of_the_state", "smoke", "clean_up"])]
    path: Option<PathBuf>,
    #[command(flatten)]
    vars: Vars,
    /// How many of each pipeline's latest runs to check, besides all unfinished ones
    #[arg(long, value_name = "N", default_value_t = LAST_RUNS)]
    last: usize,
    /// Set counters, states and slots to what the attempts say
    #[arg(long)]
    repair: bool,
    /// Send dead letters back to where they were going
    #[arg(long)]
    redrive: bool,
    /// Take the scheduler's clock to be right, although it is behind the state or far past it
    #[arg(long)]
    accept_clock: bool,
    #[command(flatten)]
    smoke: smoke::Args,
    #[command(flatten)]
    target: Target,
}

#[derive(Default, Serialize)]
struct Diagnosis {
    runs_checked: usize,
    repaired: usize,
    redriven: u64,
    /// The last time that the schedule was moved back to the clock, if that was lately.
    #[serde(skip_serializing_if = "Option::is_none")]
    rewound: Option<Rewound>,
    #[serde(skip_serializing_if = "Option::is_none")]
    concurrency: Option<Concurrency>,
    /// The namespaces of smoke tests that are running, or were killed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    smoke_tests: Vec<String>,
    /// What is still wrong.
    problems: Vec<Problem>,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let backend = args.target.open()?;
    if args.smoke.is_asked_for() {
        return smoke::run(&args.smoke, &backend, output);
    }
    if let Some(path) = &args.path {
        return project_check::run(path, &args.vars, &backend, output);
    }
    backend.verify_checksums()?;
    if args.accept_clock {
        output.progress(format_args!("{}.", backend.submit(Command::AcceptClock, None)?.message));
    }
    let mut diagnosis = Diagnosis::default();
    let (mut reader, mut findings) = audit(&backend, args.last, &mut diagnosis)?;
    if args.repair && !findings.is_empty() {
        for finding in &findings {
            output.progress(format_args!("repairing {}", printable(&describe(&reader, finding))));
        }
        diagnosis.repaired = findings.len();
        let mut runs: Vec<_> = findings.into_iter().map(|finding| finding.run).collect();
        runs.dedup();
        for part in runs.chunks(RUNS_PER_REPAIR) {
            backend.submit(Command::Repair(part.to_vec()), None)?;
        }
        (reader, findings) = audit(&backend, args.last, &mut diagnosis)?;
    }
    let repair = Remedy::Repair { last: (args.last != LAST_RUNS).then_some(args.last) };
    let problem = |finding| Problem {
        check: "state",
        problem: describe(&reader, finding),
        advice: backend.command(&repair),
    };
    diagnosis.problems.extend(findings.iter().map(problem));
    diagnosis.problems.extend(reader.clock_problems().into_iter().map(|it| Problem {
        check: "clock",
        problem: format!("{}. {}", it.summary, it.advice),
        advice: backend.command(&it.remedy),
    }));
    diagnosis.rewound = reader.last_rewind().filter(|it| reader.now() - it.to < REWIND_SHOWN_FOR);
    if let Some(stack) = backend.stack() {
        diagnosis.problems.extend(check_scheduler(&reader));
        backend.block_on(check_dead_letters(&backend, stack, args.redrive, &mut diagnosis))?;
        diagnosis.concurrency = Some(backend.block_on(Concurrency::of(stack)));
        diagnosis.smoke_tests = backend.block_on(smoke::namespaces(stack))?;
    }
    let undelivered = match backend.stack() {
        Some(stack) => backend.block_on(alert_delivery::of_stack(stack)),
        None => backend.block_on(alert_delivery::of_folder(&backend, reader.now()))?,
    };
    let problem = |(problem, advice)| Problem { check: "alerts", problem, advice };
    diagnosis.problems.extend(undelivered.map(problem));
    output.result(&diagnosis, || prose(&backend, &diagnosis))?;
    Ok(if diagnosis.problems.is_empty() { Exit::Done } else { Exit::Refused })
}

/// Reads until the findings are certain: from one revision, or the same every time.
fn audit(
    backend: &Backend,
    latest: usize,
    diagnosis: &mut Diagnosis,
) -> Result<(Reader, Vec<Finding>)> {
    let mut lasting = None::<Vec<Finding>>;
    for read in 1..=READS {
        let mut reader = backend.applied_reader()?;
        let runs = backend.block_on(runs_to_check(&mut reader, backend, latest))?;
        diagnosis.runs_checked = runs.len();
        let mut findings = backend.block_on(reader.audit(backend, &runs))?;
        if backend.block_on(view::revision(backend))? == reader.revision() {
            return Ok((reader, findings));
        }
        findings.retain(|finding| lasting.as_ref().is_none_or(|lasting| lasting.contains(finding)));
        if findings.is_empty() || read == READS {
            return Ok((reader, findings));
        }
        lasting = Some(findings);
    }
    bail!("the state was not read")
}

async fn runs_to_check(
    reader: &mut Reader,
    backend: &Backend,
    latest: usize,
) -> Result<Vec<RunId>> {
    let mut runs = reader.unfinished_runs();
    for pipeline in &reader.project().clone().pipelines {
        runs.extend(reader.runs(backend, &pipeline.name, (None, None), latest).await?);
    }
    runs.sort();
    runs.dedup();
    Ok(runs)
}

fn describe(reader: &Reader, finding: &Finding) -> String {
    format!("{}: {}", reader.label(&finding.run, finding.job.as_ref()), finding.problem)
}

fn check_scheduler(reader: &Reader) -> impl Iterator<Item = Problem> {
    let tick = reader.ticks_missing_since().map(|since| Problem {
        check: "tick",
        problem: format!("no tick has arrived for {}", (reader.now() - since).rounded()),
        advice: "look at the stack's schedule, and at the scheduler function's log".into(),
    });
    let unsent =
        reader.oldest_unsent().filter(|at| reader.now() - *at > UNSENT_AFTER).map(|at| Problem {
            check: "unsent",
            problem: format!(
                "a job was released {} ago, and its queue has not taken it",
                (reader.now() - at).rounded()
            ),
            advice: "the scheduler function's log has the queue's answer".into(),
        });
    tick.into_iter().chain(unsent)
}

async fn check_dead_letters(
    backend: &Backend,
    stack: &Stack,
    redrive: bool,
    diagnosis: &mut Diagnosis,
) -> Result<()> {
    for route in Route::ALL {
        let queue = stack.dead_letters(route);
        let mut count = queue.count().await?;
        if redrive && count > 0 {
            let moved = queue.redrive().await?;
            diagnosis.redriven += moved;
            count = count.saturating_sub(moved);
        }
        if count > 0 {
            let sample = queue.peek().await?.first().map(|body| cut(body, 200));
            diagnosis.problems.push(Problem {
                check: "dead_letters",
                problem: format!(
                    "dead letters for the {}: {count}{}",
                    route.name(),
                    prefixed(", such as ", sample)
                ),
                advice: backend.command(&Remedy::Redrive),
            });
        }
    }
    Ok(())
}

fn prose(backend: &Backend, diagnosis: &Diagnosis) -> String {
    let around = if backend.stack().is_some() {
        ", the tick, the dead letters and the subscribers"
    } else {
        ""
    };
    let mut lines = vec![format!(
        "Checked the slots{around} of {backend}. Runs checked: {}.",
        diagnosis.runs_checked
    )];
    if diagnosis.repaired > 0 {
        lines.push(format!("Faults repaired: {}.", diagnosis.repaired));
    }
    lines.extend(diagnosis.rewound.map(|Rewound { from, to }| {
        format!(
            "The clock went back from {} to {}, and the schedule was moved back with it.",
            from.whole_second(),
            to.whole_second()
        )
    }));
    if diagnosis.redriven > 0 {
        lines.push(format!("Dead letters sent back: {}.", diagnosis.redriven));
    }
    lines.extend(diagnosis.concurrency.as_ref().map(Concurrency::prose));
    lines.extend(diagnosis.smoke_tests.iter().map(|name| smoke::leftover_note(backend, name)));
    lines.extend(problem::lines(&diagnosis.problems));
    if diagnosis.problems.is_empty() {
        lines.push("Nothing is wrong.".into());
    }
    lines.join("\n")
}
