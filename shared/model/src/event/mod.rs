//! Parses the events that jobs and AWS services publish, raw or in envelopes.

mod bound;
mod object;
mod report;

use serde_json::{Value, value::RawValue};

use crate::{Name, Report, encoding::decode, launch::Native, limits::MAX_EVENT_BYTES};
pub use bound::{BindingError, UnknownPeriod};
use object::Object;

/// EventBridge inside SNS inside a batch from SQS is eight layers, counting lists and quoting.
const MAX_LAYERS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every event is a report")]
pub enum Event {
    Report(Report),
    /// An AWS service's own event: a whole EventBridge event, one S3 notification record, S3's
    /// test event, or a Lambda destination record.
    Native(Value),
}

/// Why an event was refused, with its pipeline and namespace if they could be read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{reason}")]
pub struct EventError {
    pub reason: String,
    pub pipeline: Option<Name>,
    pub namespace: Option<Name>,
}

impl From<String> for EventError {
    fn from(reason: String) -> Self {
        Self { reason, pipeline: None, namespace: None }
    }
}

/// Reads the events of one message, raw or wrapped: at least one, and all or none.
pub fn parse(bytes: &[u8]) -> Result<Vec<Event>, EventError> {
    if bytes.len() > MAX_EVENT_BYTES {
        return Err(format!("the event is over the limit of {} KiB", MAX_EVENT_BYTES >> 10).into());
    }
    let text = decode(bytes).map_err(|error| format!("the event is not text: {error}"))?;
    read_text(&text, 0)
}

fn read_text(text: &str, layers: usize) -> Result<Vec<Event>, EventError> {
    let text = text.trim_start_matches('\u{feff}');
    let json = serde_json::from_str(text).map_err(|error| match text.trim() {
        "" => "the event is empty".into(),
        text if text.starts_with("{'") => {
            "the event is not JSON: it has single quotes; in Python, use `json.dumps`".into()
        }
        text if text.contains("NaN") || text.contains("Infinity") => {
            format!("{}; JSON has no NaN or Infinity, so send null", not_json(error))
        }
        _ => not_json(error),
    })?;
    read(json, layers)
}

fn read(json: &RawValue, layers: usize) -> Result<Vec<Event>, EventError> {
    if layers > MAX_LAYERS {
        return Err(format!("the event is wrapped in over {MAX_LAYERS} layers, the limit").into());
    }
    let text = json.get();
    match text.as_bytes().first() {
        Some(b'{') => read_object(json, layers),
        Some(b'[') => read_batch(&serde_json::from_str::<Vec<_>>(text).map_err(not_json)?, layers),
        Some(b'"') => {
            read_text(&serde_json::from_str::<String>(text).map_err(not_json)?, layers + 1)
        }
        _ => Err(String::from("the event is not a JSON object").into()),
    }
}

fn read_batch(records: &[&RawValue], layers: usize) -> Result<Vec<Event>, EventError> {
    if records.is_empty() {
        return Err(String::from("the event is an empty list").into());
    }
    let mut events = Vec::new();
    for (record, number) in records.iter().zip(1..) {
        events.extend(read(record, layers + 1).map_err(|mut error| {
            if records.len() > 1 {
                let count = records.len();
                let reason = error.reason;
                error.reason = format!(
                    "all {count} records were refused because of number {number}: {reason}"
                );
            }
            error
        })?);
    }
    Ok(events)
}

fn read_object(json: &RawValue, layers: usize) -> Result<Vec<Event>, EventError> {
    let object = Object::parse(json)?;
    // A report's extra keys may be called anything, so it is never taken for a wrapper.
    if !report::has_subject(&object) {
        object.check_unique()?;
        if is_native(&object) {
            let event = object::value(json)?;
            // The destination record of a `lambda` job carries that attempt's token.
            return Ok(vec![Native::launched(&event).map_or(Event::Native(event), Event::Report)]);
        }
        if let Some(inner) = wrapped(&object) {
            return read(inner, layers + 1);
        }
    }
    Ok(vec![Event::Report(report::read(&object)?)])
}

fn is_native(object: &Object) -> bool {
    let text = |key| object.exact(key).and_then(object::text).unwrap_or_default();
    let has = |key| object.exact(key).is_some();
    (text("source").starts_with("aws.") && has("detail"))
        || text("eventSource") == "aws:s3"
        || text("Event") == "s3:TestEvent"
        || (has("requestContext") && (has("requestPayload") || has("responseContext")))
}

/// What SNS, SQS or EventBridge put in an envelope, as Lambda or their own APIs deliver it.
fn wrapped<'a>(object: &Object<'a>) -> Option<&'a RawValue> {
    ["Records", "Messages", "Sns", "Message", "body", "Body", "detail", "Detail"]
        .into_iter()
        .find_map(|key| object.exact(key))
}

fn not_json(error: serde_json::Error) -> String {
    format!("the event is not JSON: {error}")
}
