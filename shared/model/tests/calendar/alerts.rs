use serde_json::{Value, json};
use tidegate_model::{Alert, Severity};

use super::{assert_says, now};

fn drift() -> Alert {
    Alert {
        pipeline: Some("sales".into()),
        detail: Some("The cycle is load → load.".into()),
        command: Some("tidegate analyze .".into()),
        ..Alert::new("drift", Severity::Warning, now(), "λ is 70m, over the period of 1h")
    }
    .with("lambda_s", 4200.0)
}

#[test]
fn an_ordinary_alert_arrives_whole() {
    let alert = drift();
    assert_eq!(alert.subject(), "Tidegate warning: sales: lambda is 70m, over the period of 1h");
    assert_eq!(serde_json::from_str::<Alert>(&alert.json()).unwrap(), alert);
    for text in [alert.prose(), alert.amazon_q()] {
        for part in ["λ is 70m", "load → load", "tidegate analyze .", "sales"] {
            assert_says(&text, part);
        }
    }
    let attributes = [("kind", "drift"), ("pipeline", "sales"), ("severity", "warning")];
    let unowned = Alert { owner: Some(" ".into()), ..alert };
    assert_eq!(unowned.attributes(), attributes.map(|(key, value)| (key, value.to_owned())));
}

#[test]
fn every_form_is_bounded_whatever_the_texts_hold() {
    for piece in ["\"\\", "\0\u{1b}\u{ffff}\r\n", "😀", "<&", "\n"] {
        let text = piece.repeat(20_000);
        let alert = Alert {
            pipeline: Some(text.as_str().into()),
            owner: Some(text.as_str().into()),
            namespace: Some(text.as_str().into()),
            detail: Some(text.clone()),
            command: Some(text.clone()),
            ..Alert::new(&text, Severity::Critical, now(), text.clone())
        };
        let alert = alert.with("cycle", vec!["job"; 20_000]).with("error", &text);
        let alert = alert.with("lambda_s", 1.5).with("severity", "none");
        for (short, most) in [(alert.subject(), 99), (alert.sms(), 160)] {
            assert!(short.len() <= most && short.bytes().all(|b| (b' '..=b'~').contains(&b)));
        }
        let json = alert.json();
        let slack = alert.amazon_q();
        let prose = alert.prose();
        let message = json!([json, json, json, json, slack, prose]).to_string();
        assert!(message.len() < 240 << 10, "{} bytes", message.len());
        assert!(!format!("{json}{slack}{prose}").contains(['\0', '\u{1b}', '\u{ffff}']));
        let json: Value = serde_json::from_str(&json).unwrap();
        let kept = [&json["lambda_s"], &json["severity"], &json["truncated"], &json["cycle"][0]];
        assert_eq!(json!(kept), json!([1.5, "critical", true, "job"]));
        let slack: Value = serde_json::from_str(&slack).unwrap();
        assert!(slack["content"]["description"].as_str().unwrap().len() < 8000);
        assert!(alert.attributes().iter().all(|(_, value)| (1..=256).contains(&value.len())));
    }
}

#[test]
fn text_from_a_job_cannot_become_markup_or_a_mention() {
    let alert = Alert { summary: "``` <!channel> @here load@-1".into(), detail: None, ..drift() };
    let slack: Value = serde_json::from_str(&alert.amazon_q()).unwrap();
    assert_eq!((&slack["version"], &slack["source"]), (&json!("1.0"), &json!("custom")));
    assert_eq!(
        slack["content"]["description"],
        "```\n''' &lt;!channel&gt; ＠here load@-1\n\npipeline: sales\n```"
    );
}
