//! The events topic and the alerts topic.

use aws_sdk_sns::{Client, types::MessageAttributeValue};
use serde_json::{Value, json};
use tidegate_model::{Alert, Report};

use crate::{Error, queue::wire_json};

#[derive(Clone)]
pub struct Events {
    pub(crate) client: Client,
    pub(crate) arn: String,
}

impl Events {
    pub async fn publish(&self, report: &Report) -> Result<(), Error> {
        self.publish_text(&wire_json(report)?).await
    }

    pub async fn publish_text(&self, message: &str) -> Result<(), Error> {
        let reply = self.client.publish().topic_arn(&self.arn).message(message).send().await;
        reply.map(drop).map_err(|error| Error::sdk("publish to the events topic", &error))
    }
}

#[derive(Clone)]
pub struct Alerts {
    pub(crate) client: Client,
    pub(crate) arn: String,
    /// HTTPS subscribers, which is what Amazon Q is, get its format in place of plain JSON.
    pub(crate) amazon_q: bool,
}

impl Alerts {
    pub async fn publish(&self, alert: &Alert) -> Result<(), Error> {
        let mut call = self.client.publish().topic_arn(&self.arn).subject(alert.subject());
        call =
            call.message_structure("json").message(by_protocol(alert, self.amazon_q).to_string());
        for (name, value) in alert.attributes() {
            let value = MessageAttributeValue::builder().data_type("String").string_value(value);
            call = call.message_attributes(name, value.build()?);
        }
        call.send().await.map(drop).map_err(|error| Error::sdk("publish an alert", &error))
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
