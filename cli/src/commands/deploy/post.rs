//! `tidegate post`: the event that any program could publish, from the command line.

use anyhow::{Context, Result, bail};
use serde_json::json;
use tidegate_local::runner::parse_output;
use tidegate_model::{
    Report,
    event::{self, Event},
};

use crate::{
    backend::Target,
    output::{Exit, Output, printable},
};

#[derive(clap::Args)]
pub struct Args {
    /// The external job
    #[arg(value_name = "PIPELINE.JOB", required_unless_present = "token", requires = "period")]
    job: Option<String>,
    /// Such as 2026-06-01, 2026-06-01T13:00 or yesterday
    #[arg(long, value_name = "P")]
    period: Option<String>,
    /// Answer the released job that carries this token instead
    #[arg(long, conflicts_with_all = ["job", "period", "revision"])]
    token: Option<String>,
    /// started, succeeded, empty or failed
    #[arg(long, value_name = "S")]
    status: String,
    /// Names this delivery of the data; a new one has what follows redone
    #[arg(long, value_name = "TEXT")]
    revision: Option<String>,
    /// A note for people, such as the cause of a failure
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// What dependants are given: JSON, or else text
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    output: Option<String>,
    /// When the job started, in RFC 3339
    #[arg(long, value_name = "INSTANT")]
    started_at: Option<String>,
    /// When the job finished, in RFC 3339
    #[arg(long, value_name = "INSTANT")]
    finished_at: Option<String>,
    /// Where the job's own log is
    #[arg(long, value_name = "URL")]
    log_url: Option<String>,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let report = report(&args)?;
    let backend = args.target.open()?;
    let report = backend.post(report)?;
    let subject = match args.job.zip(args.period) {
        Some((job, period)) => printable(&format!("{job} {period}")),
        None => "the attempt".into(),
    };
    let prose = match backend.stack() {
        Some(_) => {
            format!("Posted {subject} to {backend}. If it is rejected, an alert will say why.")
        }
        None => format!("Recorded the report for {subject}.{}", super::idle_hint(&backend)),
    };
    output.finish(&report, || prose)
}

/// Goes through the reader of events, so that both accept and refuse the same.
fn report(args: &Args) -> Result<Report> {
    let names = args.job.as_deref().map(|name| {
        name.split_once('.').with_context(|| format!("write the job as PIPELINE.JOB, not `{name}`"))
    });
    let (pipeline, job) = names.transpose()?.unzip();
    let mut event = json!({
        "pipeline": pipeline, "job": job, "period": args.period, "token": args.token,
        "status": args.status, "revision": args.revision, "message": args.message,
        "output": args.output.as_deref().and_then(parse_output),
        "started_at": args.started_at, "finished_at": args.finished_at, "log_url": args.log_url,
    });
    if let Some(keys) = event.as_object_mut() {
        keys.retain(|_, value| !value.is_null());
    }
    let Some(Event::Report(report)) = event::parse(event.to_string().as_bytes())?.pop() else {
        bail!("the arguments do not make a report");
    };
    // An event keeps its result and drops a time that it cannot read. Here we can ask again.
    for (flag, typed, read) in [
        ("--started-at", &args.started_at, report.started_at),
        ("--finished-at", &args.finished_at, report.finished_at),
    ] {
        if let (Some(typed), None) = (typed, read) {
            bail!("cannot read {flag} `{typed}`; write it with its offset, like 2026-06-02T03:15Z");
        }
    }
    Ok(report)
}
