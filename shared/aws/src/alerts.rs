//! Publishes alerts to the stack's alerts topic.

use aws_sdk_sns::types::MessageAttributeValue;
use serde_json::{Value, json};
use tidegate_model::Alert;

use crate::{Result, Stack, error::OrCannot};

impl Stack {
    pub(crate) async fn publish_alert(&self, alert: &Alert) -> Result<()> {
        let outputs = self.outputs();
        // HTTPS subscribers, which is what Amazon Q is, get its format in place of plain JSON.
        let message = by_protocol(alert, outputs.https_alert_format == "amazon-q");
        let mut call =
            self.sns().publish().topic_arn(&outputs.alerts_topic_arn).subject(alert.subject());
        call = call.message_structure("json").message(message.to_string());
        for (name, value) in alert.attributes() {
            let value = MessageAttributeValue::builder().data_type("String").string_value(value);
            call = call.message_attributes(name, value.build()?);
        }
        call.send().await.map(drop).or_cannot("publish an alert")
    }
}

/// One publish serves every kind of subscriber, so none gets an alert twice for another's sake.
fn by_protocol(alert: &Alert, amazon_q: bool) -> Value {
    let mut message = json!({"default": alert.json(), "email": alert.prose(), "sms": alert.sms()});
    if amazon_q {
        message["https"] = alert.amazon_q().into();
    }
    message
}
