use serde_json::{Value, json};
use tidegate_model::{
    Report, Status, Subject,
    event::{self, Event},
    limits::{MAX_EVENT_BYTES, MAX_LOG_TAIL_BYTES, MAX_MESSAGE_BYTES},
};

use super::{assert_says, at};

/// A success, with further JSON members.
pub fn success(members: &str) -> String {
    format!(
        r#"{{"pipeline":"sales","job":"file","period":"2026-06-01","status":"succeeded"{members}}}"#
    )
}

fn report(text: &str) -> Report {
    match &event::parse(text.as_bytes()).unwrap()[..] {
        [Event::Report(report)] => report.clone(),
        other => panic!("not one report: {other:?}"),
    }
}

/// Each envelope that SNS and SQS put round a message, and SNS inside SQS.
pub fn envelopes(text: &str) -> Vec<String> {
    let sns = json!({"Type": "Notification", "TopicArn": "arn", "Subject": null, "Message": text});
    let sqs = |body: &str| json!({"Records": [{"eventSource": "aws:sqs", "body": body}]});
    let envelopes = [
        json!({"Records": [{"EventSource": "aws:sns", "Sns": sns}]}),
        json!({"Messages": [{"MessageId": "1", "Body": text}]}),
        sqs(text),
        sqs(&sns.to_string()),
        json!(text),
        sns,
    ];
    envelopes.iter().map(Value::to_string).chain([text.into()]).collect()
}

#[test]
fn wrapping_and_encoding_make_no_difference() {
    let plain = success("");
    let bridged = format!(r#"{{"source":"acme.etl","detail-type":"done","detail":{plain}}}"#);
    let expected = Ok(vec![Event::Report(report(&plain))]);
    for text in envelopes(&plain).into_iter().chain(envelopes(&bridged)) {
        assert_eq!(event::parse(text.as_bytes()), expected, "{text}");
        let saved = format!("\u{feff}{text}\r\n");
        let wide: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(event::parse(&wide), expected, "{text}");
    }
}

#[test]
fn extra_keys_and_nulls_change_nothing() {
    let extras =
        r#","source":"aws.glue","detail":{},"body":"x","big":1e999,"revision":null,"token":"""#;
    assert_eq!(report(&success(extras)), report(&success("")));
}

#[test]
fn statuses_in_any_usual_spelling() {
    for (spellings, status) in [
        ("SUCCESS Succeeded ok COMPLETED", Status::Succeeded),
        ("FAILED failure Error TIMED_OUT", Status::Failed),
        ("Started RUNNING in-progress", Status::Started),
    ] {
        for typed in spellings.split(' ') {
            assert_eq!(report(&json!({"Token": "t", "Status": typed}).to_string()).status, status);
        }
    }
}

#[test]
fn numbers_are_read_as_written() {
    let read =
        report(r#"{"pipeline":7,"job":2024,"period":20260601.0,"status":"ok","revision":1.10}"#);
    let pipeline = "7".into();
    let job = "2024".into();
    let period = "20260601".into();
    assert_eq!(read.subject, Subject::External { pipeline, job, period });
    assert_eq!(read.revision.unwrap(), "1.10");
}

#[test]
fn a_consumer_may_answer_with_the_whole_released_job() {
    let read = report(&success(r#","token":"t","attempt":1,"message":{"model":"churn"}"#));
    assert_eq!(read.subject, Subject::Attempt { token: "t".into(), lease: None });
}

#[test]
fn the_canonical_form_reads_back() {
    let subject = Subject::Attempt { token: "t".into(), lease: Some("l".into()) };
    let full = Report {
        namespace: Some("dev".into()),
        started_at: Some(at("2026-06-01T00:00:00.250Z")),
        finished_at: Some(at("2026-06-01T00:01Z")),
        message: Some("exit 1".into()),
        revision: Some("2".into()),
        output: Some(json!({"rows": [1, 2]})),
        log_tail: Some("a\nb\n".into()),
        log_url: Some("/logs/1".into()),
        ..Report::new(subject, Status::Returned)
    };
    assert_eq!(report(&serde_json::to_string(&full).unwrap()), full);
}

#[test]
fn a_time_is_read_exactly_or_dropped() {
    let started = |json| report(&success(&format!(r#","started_at":{json}"#))).started_at;
    for json in [r#""2026-06-01 02:00:00.000000+02:00""#, "1780272000", "1780272000000"] {
        assert_eq!(started(json), Some(at("2026-06-01T00:00Z")), "{json}");
    }
    let backwards = r#"1780272000,"finished_at":1780271000"#;
    for json in [r#""2026-06-01T00:00:00""#, r#""soon""#, "20260601", "{}", backwards] {
        assert_eq!(started(json), None, "{json}");
    }
}

#[test]
fn long_texts_are_cut() {
    let long = format!("first{}last", "é".repeat(20_000));
    let read = report(&success(&format!(r#","message":"{long}","log_tail":"{long}""#)));
    let message = read.message.unwrap();
    let tail = read.log_tail.unwrap();
    assert!(message.starts_with("first") && message.len() <= MAX_MESSAGE_BYTES);
    assert!(tail.ends_with("last") && tail.len() <= MAX_LOG_TAIL_BYTES);
}

#[test]
fn bad_reports_are_refused_with_the_cause_and_the_pipeline() {
    for (text, says) in [
        (success(r#","status":"failed""#), "duplicate key `status`"),
        (success(r#","Status":"failed""#), "duplicate key `status`"),
        (success(r#","output":{"a":{"b":1,"b":2}}"#), "duplicate key `b`"),
        (success(&format!(r#","output":"{}""#, "x".repeat(3000))), "limit of 2048"),
        (success(&format!(r#","output":{}{}"#, "[".repeat(99), "]".repeat(99))), "nested"),
        (success(&format!(r#","revision":"{}""#, "x".repeat(300))), "limit of 256"),
        (success(r#","revision":true"#), "`revision` must be text"),
        (success(r#","namespace":"a/b""#), "`namespace` must be letters"),
        (success("").replace("succeeded", "finished"), "`finished` is not a known `status`"),
        (success("").replace("succeeded", "returned"), "not a known `status`"),
        (success("").replace("period", "date"), "`period` is missing"),
        (success("").replace("status", "state"), "`status` is missing"),
        (format!("[{},{}]", success(""), success(r#","job":"b""#)), "number 2"),
    ] {
        let error = event::parse(text.as_bytes()).unwrap_err();
        assert_eq!(error.pipeline, Some("sales".into()), "{text}");
        assert_says(error, says);
    }
}

#[test]
fn what_is_no_event_is_refused_with_the_cause() {
    for (text, says) in [
        (String::new(), "empty"),
        ("[]".into(), "empty"),
        ("done".into(), "not JSON"),
        (success(r#","mean":NaN"#), "no NaN"),
        ("42".into(), "not a JSON object"),
        (success("").replace('"', "'"), "json.dumps"),
        (format!("{}{}", "[".repeat(50_000), "]".repeat(50_000)), "16 layers"),
        (" ".repeat(MAX_EVENT_BYTES + 1), "256 KiB"),
    ] {
        assert_says(event::parse(text.as_bytes()).unwrap_err(), says);
    }
}

#[test]
fn services_own_events_come_out_unwrapped_one_for_each_record() {
    let object = |key| json!({"eventSource": "aws:s3", "s3": {"object": {"key": key}}});
    let glue = json!({"source": "aws.glue", "detail": {"jobName": "load", "state": "SUCCEEDED"}});
    let test = json!({"Service": "Amazon S3", "Event": "s3:TestEvent"});
    let lambda = json!({"requestContext": {"condition": "Success"}, "requestPayload": {}});
    for (sent, natives) in [
        (json!({"Records": [object("a"), object("b")]}), vec![object("a"), object("b")]),
        (json!({"source": "lambda", "detail": lambda}), vec![lambda.clone()]),
        (lambda.clone(), vec![lambda]),
        (glue.clone(), vec![glue]),
        (test.clone(), vec![test]),
    ] {
        let expected: Vec<_> = natives.into_iter().map(Event::Native).collect();
        for text in envelopes(&sent.to_string()) {
            assert_eq!(event::parse(text.as_bytes()).unwrap(), expected, "{text}");
        }
    }
}
