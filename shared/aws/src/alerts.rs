//! Publishes alerts to the stack's alerts topic, and counts who gets them.

use aws_sdk_sns::types::MessageAttributeValue;
use serde_json::{Value, json};
use tidegate_model::Alert;

use crate::{Result, Stack, error::OrCannot};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Subscribers {
    pub confirmed: usize,
    pub pending: usize,
}

impl Subscribers {
    /// From the ARNs that SNS lists. A subscription that gets nothing has a word in place of one.
    pub fn of<'a>(arns: impl Iterator<Item = &'a str> + Clone) -> Self {
        Self {
            confirmed: arns.clone().filter(|arn| arn.starts_with("arn:")).count(),
            pending: arns.filter(|arn| arn.to_lowercase().starts_with("pending")).count(),
        }
    }
}

impl Stack {
    pub async fn alert_subscribers(&self) -> Result<Subscribers> {
        let topic = &self.outputs().alerts_topic_arn;
        let pages = self.sns().list_subscriptions_by_topic().topic_arn(topic).into_paginator();
        let all = pages.items().send().try_collect().await;
        let all = all.or_cannot("list the subscribers of the alerts topic")?;
        Ok(Subscribers::of(all.iter().filter_map(|each| each.subscription_arn())))
    }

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
