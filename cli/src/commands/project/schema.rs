//! `tidegate schema`

use anyhow::Result;
use serde_json::{Value, json};
use tidegate_model::project::schema;

use crate::output::{Exit, Output};

#[derive(clap::Args)]
pub struct Args {
    /// What the schema describes
    #[arg(value_enum, default_value_t = Subject::Pipeline)]
    of: Subject,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    /// A pipeline file
    Pipeline,
    /// tidegate.yaml
    Shared,
    /// What jobs publish to the events topic
    Event,
    /// A released job, as its consumer receives it
    Job,
    /// What the alerts topic sends to queues and functions
    Alert,
}

pub fn run(args: &Args, output: Output) -> Result<Exit> {
    let schema = match args.of {
        Subject::Pipeline => schema::pipeline(),
        Subject::Shared => schema::shared(),
        Subject::Event => event(),
        Subject::Job => job(),
        Subject::Alert => alert(),
    };
    output.result(&schema, || format!("{schema:#}"))?;
    Ok(Exit::Done)
}

fn event() -> Value {
    let or_number = |mut schema: Value| {
        schema["type"] = json!(["string", "number"]);
        schema
    };
    let keys = json!({
        "status": { "enum": ["started", "succeeded", "failed", "returned"], "description": "`returned` hands an attempt back, and needs a token." },
        "token": text("The token of a released job."),
        "lease": text("The proof from the latest claim or renewal, if the attempt was claimed."),
        "pipeline": text("The pipeline of an external job."),
        "job": text("An external job."),
        "period": text("The period's name, such as 2026-06-01."),
        "namespace": text("For an external job outside the default namespace."),
        "started_at": or_number(instant("When the job started: RFC 3339, or Unix seconds or milliseconds.")),
        "finished_at": or_number(instant("When the job ended.")),
        "message": text("A note for people."),
        "revision": or_number(text("A value not seen before means that the data was corrected.")),
        "output": { "description": "A small value that is handed to dependants." },
        "log_tail": text("The last lines that the job printed."),
        "log_url": text("Where the job's whole output is."),
    });
    let mut schema = message("Tidegate event", keys, &["status"]);
    schema["anyOf"] =
        json!([{ "required": ["token"] }, { "required": ["pipeline", "job", "period"] }]);
    schema
}

fn job() -> Value {
    let keys = json!({
        "namespace": text("The namespace that the job belongs to."),
        "pipeline": text("The pipeline's name."),
        "job": text("The job's name, without the shard."),
        "shard": text("The shard's name."),
        "period": text("The period's name."),
        "period_start": instant("The first moment of the period."),
        "period_end": instant("The first moment after the period."),
        "attempt": typed("integer", "Counted from 1."),
        "version": typed("integer", "The version of the definitions."),
        "priority_s": typed("number", "The longest path from this job on, in seconds."),
        "baseline_priority": typed("integer", "1 to 8, or 0 outside any baseline."),
        "timeout_s": typed("number", "How long the attempt may take."),
        "released_at": instant("When the scheduler released the attempt."),
        "output_id": text("Unique to this attempt: a name for what it writes."),
        "token": text("Identifies the attempt in events."),
        "inputs": {
            "description": "What the accepted attempts of the job's inputs reported.",
            "type": "array",
            "items": {
                "type": "object",
                "properties": { "output_dropped": text("Why `output` is null, although the job had one.") },
                "required": ["pipeline", "job", "period", "output_id", "output"],
            },
        },
        "input_pages": typed("integer", "For a `run` job whose inputs are too many for a message: a worker fetches them in this many pages."),
        "missing_inputs": { "description": "Optional inputs that the job goes without.", "type": "array", "items": { "type": "string" } },
        "run": text("The shell command of a `run` job."),
        "shell": text("The program and flags for `run`, unless they are bash -e -o pipefail."),
        "message": { "description": "The value of a `message` job." },
    });
    let required = [
        "pipeline",
        "job",
        "period",
        "period_start",
        "period_end",
        "attempt",
        "priority_s",
        "output_id",
        "token",
    ];
    let mut schema = message("Tidegate released job", keys, &required);
    schema["oneOf"] = json!([{ "required": ["run"] }, { "required": ["message"] }]);
    schema
}

fn alert() -> Value {
    let keys = json!({
        "kind": text("Such as drift, baseline, failure, slow or rejected. Each kind adds keys of its own."),
        "pipeline": { "description": "Null where no pipeline can be named.", "type": ["string", "null"] },
        "severity": { "enum": ["info", "warning", "critical"] },
        "summary": text("One line."),
        "at": instant("When the alert was raised."),
        "namespace": text("The namespace that the alert is about."),
        "owner": text("The owner of the baseline or pipeline."),
        "detail": text("Further prose."),
        "command": text("What to type next."),
    });
    message("Tidegate alert", keys, &["kind", "pipeline", "severity", "summary", "at"])
}

/// Messages may gain keys, so none is forbidden.
fn message(title: &str, keys: Value, required: &[&str]) -> Value {
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": title,
        "type": "object",
        "properties": keys,
        "required": required,
    })
}

fn typed(kind: &str, description: &str) -> Value {
    json!({ "type": kind, "description": description })
}

fn text(description: &str) -> Value {
    typed("string", description)
}

fn instant(description: &str) -> Value {
    json!({ "type": "string", "format": "date-time", "description": description })
}
