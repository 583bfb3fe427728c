//! What Tidegate needs to know of an event that an AWS service sent by itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Arn, Location};
use crate::{
    Instant, Report, Status,
    excerpt::cut,
    limits::{MAX_MESSAGE_BYTES, MAX_REVISION_BYTES},
    report::Upload,
};

/// Bounds on the values kept for naming a period.
const MAX_FIELDS: usize = 64;
const MAX_FIELD_BYTES: usize = 64;
const MAX_FIELD_DEPTH: usize = 4;
/// S3's own limit on a key.
const MAX_NAME_BYTES: usize = 1024;

/// The services whose own events can report a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Glue,
    Batch,
    StepFunction,
    Lambda,
    S3,
}

#[derive(Debug)]
pub struct Native {
    pub source: Source,
    /// The job, job definition, state machine, function or bucket: an ARN where the event has one.
    pub name: String,
    /// Where the job ran. A bucket's name is the same everywhere, so S3 has none.
    pub location: Option<Location>,
    /// The object's key, for S3.
    pub key: Option<String>,
    pub upload: Option<Upload>,
    /// The object's size in bytes, for S3.
    pub size: Option<u64>,
    pub status: Status,
    pub at: Instant,
    /// When the run was asked for, where the event says.
    pub began: Option<Instant>,
    /// Tells this run or upload from another.
    pub revision: Option<String>,
    pub message: Option<String>,
    /// The run's input values that could name a period, by dotted path.
    pub fields: BTreeMap<String, String>,
}

/// Why an event reports nothing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Ignored(String);

fn ignored<T>(why: impl AsRef<str>) -> Result<T, Ignored> {
    Err(Ignored(cut(why.as_ref(), MAX_MESSAGE_BYTES)))
}

impl Native {
    /// Reads an EventBridge event, an S3 notification's record or a Lambda destination record.
    pub fn read(event: &Value) -> Result<Self, Ignored> {
        if let Some(record) = destination_record(event) {
            return lambda(record);
        }
        let detail = &event["detail"];
        let source =
            ["source", "eventSource", "EventSource"].iter().find_map(|k| event[k].as_str());
        match (source.unwrap_or_default(), event["detail-type"].as_str()) {
            ("aws.glue", Some("Glue Job State Change" | "Glue Job Run Status")) => {
                glue(event, detail)
            }
            ("aws.batch", Some("Batch Job State Change")) => batch(event, detail),
            ("aws.states", Some("Step Functions Execution Status Change")) => {
                step_function(event, detail)
            }
            ("aws.s3", Some("Object Created")) => {
                object(detail, text(&detail["object"], "key")?, time(event, "time")?)
            }
            ("aws:s3", _) => notification(event),
            (_, Some(kind)) => ignored(format!("no job can be bound to `{kind}` events")),
            ("", _) if event["Event"] == "s3:TestEvent" => ignored("it is S3's test event"),
            ("", _) => ignored("it is not an event that a job can be bound to"),
            (source, _) => ignored(format!("no job can be bound to {source} records")),
        }
    }

    /// The result of a `lambda` job, if this is the destination record of a call by the launcher.
    pub fn launched(event: &Value) -> Option<Report> {
        let record = destination_record(event)?;
        let token = record["requestPayload"]["tidegate"]["token"].as_str()?;
        let (status, message) = lambda_outcome(record);
        let finished_at = time(record, "timestamp").ok();
        let report = Report { finished_at, message, ..Report::for_token(token, status) };
        Some(match status {
            Status::Succeeded => report.with_service_output(&record["responsePayload"]),
            _ => report,
        })
    }

    fn new(source: Source, name: &str, status: Status, at: Instant) -> Self {
        let location = Arn::parse(name).map(|arn| arn.location());
        let name = cut(name, MAX_NAME_BYTES);
        Self {
            source,
            name,
            location,
            status,
            at,
            key: None,
            upload: None,
            size: None,
            began: None,
            revision: None,
            message: None,
            fields: Default::default(),
        }
    }
}

fn text<'a>(value: &'a Value, key: &str) -> Result<&'a str, Ignored> {
    value[key].as_str().map_or_else(|| ignored(format!("it has no `{key}`")), Ok)
}

fn time(value: &Value, key: &str) -> Result<Instant, Ignored> {
    text(value, key)?.parse().or_else(|_| ignored(format!("its `{key}` is not a time")))
}

fn revision(value: &Value) -> Option<String> {
    value.as_str().map(|text| cut(text, MAX_REVISION_BYTES))
}

fn status(state: &str, failures: &[&str]) -> Result<Status, Ignored> {
    match state {
        "SUCCEEDED" => Ok(Status::Succeeded),
        "RUNNING" => Ok(Status::Started),
        _ if failures.contains(&state) => Ok(Status::Failed),
        _ => ignored(format!("the state {state} is neither a start nor an end")),
    }
}

fn failure(status: Status, state: &str, reasons: &[&Value]) -> Option<String> {
    let parts: Vec<_> =
        [state].into_iter().chain(reasons.iter().filter_map(|r| r.as_str())).collect();
    (status == Status::Failed).then(|| cut(&parts.join(": "), MAX_MESSAGE_BYTES))
}

fn glue(event: &Value, detail: &Value) -> Result<Native, Ignored> {
    let state = text(detail, "state")?;
    let status = status(state, &["FAILED", "TIMEOUT", "STOPPED", "ERROR", "EXPIRED"])?;
    let location = event["account"].as_str().zip(event["region"].as_str());
    Ok(Native {
        location: location
            .map(|(account, region)| Location { account: account.into(), region: region.into() }),
        began: time(detail, "startedOn").ok(),
        revision: revision(&detail["jobRunId"]),
        message: failure(status, state, &[&detail["message"]]),
        ..Native::new(Source::Glue, text(detail, "jobName")?, status, time(event, "time")?)
    })
}

fn batch(event: &Value, detail: &Value) -> Result<Native, Ignored> {
    if !detail["arrayProperties"]["index"].is_null() || !detail["nodeDetails"].is_null() {
        return ignored("it is about one part of a Batch job, not the whole job");
    }
    let state = text(detail, "status")?;
    let status = status(state, &["FAILED"])?;
    let variables = detail["container"]["environment"].as_array().into_iter().flatten();
    let mut input: serde_json::Map<_, _> = variables
        .filter_map(|variable| Some((variable["name"].as_str()?.into(), variable["value"].clone())))
        .collect();
    input.extend(detail["parameters"].as_object().cloned().unwrap_or_default());
    Ok(Native {
        began: detail["createdAt"].as_i64().map(Instant),
        revision: revision(&detail["jobId"]),
        message: failure(status, state, &[&detail["statusReason"]]),
        fields: fields(&input.into()),
        ..Native::new(Source::Batch, text(detail, "jobDefinition")?, status, time(event, "time")?)
    })
}

fn step_function(event: &Value, detail: &Value) -> Result<Native, Ignored> {
    if detail["mapRunArn"].is_string() {
        return ignored("it is about one part of a Map state, not the whole execution");
    }
    let state = text(detail, "status")?;
    let status = status(state, &["FAILED", "TIMED_OUT", "ABORTED"])?;
    let input = detail["input"].as_str().and_then(|text| serde_json::from_str(text).ok());
    let machine = text(detail, "stateMachineArn")?;
    Ok(Native {
        began: detail["startDate"].as_i64().map(Instant),
        revision: revision(&detail["name"]),
        message: failure(status, state, &[&detail["error"], &detail["cause"]]),
        fields: fields(&input.unwrap_or_default()),
        ..Native::new(Source::StepFunction, machine, status, time(event, "time")?)
    })
}

/// A destination's record comes bare from SNS and SQS, and as the `detail` from EventBridge.
fn destination_record(event: &Value) -> Option<&Value> {
    let is_record = |value: &&Value| {
        let context = &value["requestContext"];
        context["functionArn"].as_str().and_then(Arn::parse).is_some()
            && context["condition"].is_string()
    };
    [event, &event["detail"]].into_iter().find(is_record)
}

fn lambda_outcome(record: &Value) -> (Status, Option<String>) {
    let condition = record["requestContext"]["condition"].as_str().unwrap_or_default();
    let is_success = condition == "Success" && record["responseContext"]["functionError"].is_null();
    let status = if is_success { Status::Succeeded } else { Status::Failed };
    let reply = &record["responsePayload"];
    (status, failure(status, condition, &[&reply["errorType"], &reply["errorMessage"]]))
}

fn lambda(record: &Value) -> Result<Native, Ignored> {
    let context = &record["requestContext"];
    let (status, message) = lambda_outcome(record);
    let at = time(record, "timestamp")?;
    Ok(Native {
        revision: revision(&context["requestId"]),
        message,
        fields: fields(&record["requestPayload"]),
        ..Native::new(Source::Lambda, text(context, "functionArn")?, status, at)
    })
}

fn notification(record: &Value) -> Result<Native, Ignored> {
    let kind = text(record, "eventName")?;
    if !kind.starts_with("ObjectCreated:") {
        return ignored(format!("{kind} does not create an object"));
    }
    // A notification's key is form-encoded, unlike that of an EventBridge event.
    let key = text(&record["s3"]["object"], "key")?.replace('+', " ");
    let Ok(key) = percent_encoding::percent_decode_str(&key).decode_utf8() else {
        return ignored("its key is not valid UTF-8");
    };
    object(&record["s3"], &key, time(record, "eventTime")?)
}

fn object(detail: &Value, key: &str, at: Instant) -> Result<Native, Ignored> {
    // Every empty marker file has the same etag, so only the sequencer shows a second upload.
    let marks = ["sequencer", "etag", "eTag"];
    let key = cut(key, MAX_NAME_BYTES);
    let sequencer = revision(&detail["object"]["sequencer"]);
    Ok(Native {
        upload: sequencer.map(|sequencer| Upload { key: key.clone(), sequencer }),
        key: Some(key),
        size: detail["object"]["size"].as_u64(),
        revision: marks.iter().find_map(|mark| revision(&detail["object"][mark])),
        ..Native::new(Source::S3, text(&detail["bucket"], "name")?, Status::Succeeded, at)
    })
}

/// Keeps only short values that start with a year, so other inputs are not stored.
fn fields(input: &Value) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    let mut level = vec![(String::new(), input)];
    for _ in 0..MAX_FIELD_DEPTH {
        let mut next = Vec::new();
        for (prefix, value) in level {
            for (key, item) in value.as_object().into_iter().flatten() {
                let path = format!("{prefix}{}", cut(key, MAX_FIELD_BYTES));
                let text = match item {
                    Value::String(text) => text.clone(),
                    Value::Number(number) => number.to_string(),
                    _ => {
                        next.push((format!("{path}."), item));
                        continue;
                    }
                };
                let has_year = text.bytes().take_while(u8::is_ascii_digit).count() >= 4;
                if has_year && text.len() <= MAX_FIELD_BYTES && found.len() < MAX_FIELDS {
                    found.insert(path, text);
                }
            }
        }
        level = next;
    }
    found
}
