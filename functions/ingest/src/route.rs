//! Routes each event to its namespace. Nothing is dropped: an unreadable event is passed on as a
//! rejection.

use serde_json::Value;
use tidegate_engine::{Envelope, Input};
use tidegate_model::{
    Instant, Name, Report, Subject,
    event::{self, Event},
    limits::{DEFAULT_NAMESPACE, MAX_NAME_CHARS},
    message::cut,
};
use tidegate_store::namespace_of;

/// Escaping can make a text six times as long, and an inbox message holds 1 MiB.
const MAX_ESCAPED_BYTES: usize = 900 << 10;

#[derive(Debug, PartialEq)]
pub enum To {
    One(String),
    /// Ticks, and services' own events, which name no namespace.
    All,
}

#[derive(Debug)]
pub struct Routed {
    pub to: To,
    pub envelope: Envelope,
}

/// Reads the schedule's tick, SNS's records, or an event that the function was invoked with.
pub fn invocation(invocation: &Value, now: Instant) -> Vec<Routed> {
    if invocation.get("tick").is_some() {
        return vec![Routed { to: To::All, envelope: Envelope::new(Input::Tick, now) }];
    }
    let notification = |record: &Value| {
        let sent_at = record["Sns"]["Timestamp"].as_str().and_then(|text| text.parse().ok());
        Some(message(record["Sns"]["Message"].as_str()?, sent_at.unwrap_or(now)))
    };
    let records = invocation["Records"].as_array().filter(|records| !records.is_empty());
    match records.and_then(|records| records.iter().map(notification).collect::<Option<Vec<_>>>()) {
        Some(messages) => messages.into_iter().flatten().collect(),
        None => message(&invocation.to_string(), now),
    }
}

fn message(body: &str, sent_at: Instant) -> Vec<Routed> {
    let inputs = match event::parse(body.as_bytes()) {
        Ok(events) => events.into_iter().map(event).collect(),
        Err(error) => vec![(one(error.namespace), rejected(body, error.reason, error.pipeline))],
    };
    let routed = |(to, input)| Routed { to, envelope: Envelope::new(input, sent_at) };
    inputs.into_iter().map(routed).collect()
}

fn event(event: Event) -> (To, Input) {
    match event {
        Event::Report(it) => report(it),
        Event::Native(it) => (To::All, Input::Native(it)),
    }
}

fn report(report: Report) -> (To, Input) {
    let namespace = match &report.subject {
        Subject::Attempt { token, .. } => namespace_of(token),
        Subject::External { .. } => report.namespace.clone(),
    };
    (one(namespace), report.into())
}

fn one(namespace: Option<Name>) -> To {
    let name = namespace.as_deref().filter(|name| !name.is_empty());
    To::One(cut(name.unwrap_or(DEFAULT_NAMESPACE), MAX_NAME_CHARS))
}

fn rejected(body: &str, reason: String, pipeline: Option<Name>) -> Input {
    let fits = Value::from(body).to_string().len() <= MAX_ESCAPED_BYTES;
    let body = if fits { body.into() } else { cut(body, MAX_ESCAPED_BYTES / 6) };
    Input::Rejected { body, reason, pipeline }
}

/// The rejection that the default namespace gets for an event whose namespace does not exist.
pub fn misaddressed(mut envelope: Envelope, namespace: &str) -> Envelope {
    if let Input::Report(report) = &envelope.input {
        let reason = format!("no namespace named `{namespace}`; nothing was applied to it yet");
        let body = serde_json::to_string(report).unwrap_or_default();
        envelope.input = rejected(&body, reason, None);
    }
    envelope
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NOW: Instant = Instant(1_800_000_000_000);

    fn only(invoked_with: &Value) -> Routed {
        let [routed] = invocation(invoked_with, NOW).try_into().unwrap();
        routed
    }

    fn published(message: &str) -> Routed {
        only(&json!({"Records": [{"Sns": {"Message": message}}]}))
    }

    #[test]
    fn a_report_keeps_the_time_at_which_it_was_published() {
        let sample = include_str!("../../../events/triggers/ingest-sns.json");
        let Routed { to, envelope } = only(&serde_json::from_str(sample).unwrap());
        assert_eq!(to, To::One("default".into()));
        assert!(matches!(envelope.input, Input::Report(_)), "{envelope:?}");
        assert_eq!(envelope.sent_at.to_string(), "2026-06-02T00:41:07.12Z");
    }

    #[test]
    fn only_the_schedule_can_tick() {
        let sample = include_str!("../../../events/triggers/ingest-tick.json");
        let tick = only(&serde_json::from_str(sample).unwrap());
        assert_eq!((tick.to, tick.envelope.input), (To::All, Input::Tick));
        assert!(matches!(published(sample).envelope.input, Input::Rejected { .. }));
    }

    #[test]
    fn a_command_on_the_events_topic_is_rejected() {
        let command = include_str!("../../../events/inbox/request.json");
        assert!(matches!(published(command).envelope.input, Input::Rejected { .. }));
    }

    #[test]
    fn an_unreadable_event_goes_whole_to_the_namespace_that_it_names() {
        let text = r#"{"namespace": "team", "pipeline": "sales", "job": "x", "status": "so-so"}"#;
        let Routed { to, envelope } = published(text);
        assert_eq!(to, To::One("team".into()));
        assert!(matches!(envelope.input, Input::Rejected { body, .. } if body == text));
    }

    #[test]
    fn the_worst_event_still_fits_the_inbox() {
        let envelope = published(&"\u{1}".repeat(256 << 10)).envelope;
        assert!(serde_json::to_string(&envelope).unwrap().len() < 1 << 20);
    }

    #[test]
    fn any_other_invocation_is_kept_as_a_rejection() {
        for odd in [json!(null), json!({}), json!({"Records": []}), json!({"Records": [1]})] {
            assert!(matches!(only(&odd).envelope.input, Input::Rejected { .. }), "{odd}");
        }
    }
}
