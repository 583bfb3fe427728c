//! Publishes reports to the stack's events topic.

use aws_sdk_sns::Client;
use tidegate_model::Report;

use crate::{Result, error::OrCannot, queue::wire_json};

pub struct Events {
    pub(crate) client: Client,
    pub(crate) arn: String,
}

impl Events {
    pub async fn publish(&self, report: &Report) -> Result<()> {
        self.publish_text(&wire_json(report)?).await
    }

    pub async fn publish_text(&self, message: &str) -> Result<()> {
        let reply = self.client.publish().topic_arn(&self.arn).message(message).send().await;
        reply.map(drop).or_cannot("publish to the events topic")
    }
}
