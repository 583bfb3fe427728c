//! Dead-letter queues: messages that a function could not handle, and how they are sent again.

use std::time::Duration;

use serde_json::Value;
use tidegate_model::limits::DEFAULT_NAMESPACE;

use crate::{Delivery, Queue, Relaunch, Result, Stack, queue::wire_json};

/// A short poll may miss messages that are there; a long one asks every server.
const POLL: Duration = Duration::from_secs(1);

/// Where a dead letter was going.
#[derive(Clone, Copy, Debug)]

pub enum Route {
    Events,
    Inbox,
    Launch,
}

impl Route {
    pub const ALL: [Self; 3] = [Self::Events, Self::Inbox, Self::Launch];

    pub fn name(self) -> &'static str {
        match self {
            Self::Events => "events",
            Self::Inbox => "inbox",
            Self::Launch => "launch",
        }
    }
}

/// One dead-letter queue. It is shared by the stack's namespaces.
pub struct DeadLetters {
    stack: Stack,
    route: Route,
    queue: Queue,
}

impl Stack {
    pub fn dead_letters(&self, route: Route) -> DeadLetters {
        let url = match route {
            Route::Events => &self.outputs().events_dead_letter_queue_url,
            Route::Inbox => &self.outputs().inbox_dead_letter_queue_url,
            Route::Launch => &self.outputs().launch_dead_letter_queue_url,
        };
        DeadLetters { stack: self.clone(), route, queue: self.queue(url) }
    }
}

impl DeadLetters {
    pub async fn count(&self) -> Result<u64> {
        self.queue.count().await
    }

    /// The bodies of up to ten, which stay in the queue.
    pub async fn peek(&self) -> Result<Vec<String>> {
        let mut bodies = Vec::new();
        for delivery in self.queue.receive(10, POLL).await? {
            self.queue.set_visibility(&delivery.receipt, Duration::ZERO).await?;
            bodies.push(delivery.body);
        }
        Ok(bodies)
    }

    /// Sends them back, and says how many. Each is deleted only after it was sent, and one that
    /// fails again meanwhile does not keep this going.
    pub async fn redrive(&self) -> Result<u64> {
        let limit = self.count().await?;
        let mut moved = 0;
        while moved < limit {
            let deliveries = self.queue.receive(10, POLL).await?;
            if deliveries.is_empty() {
                break;
            }
            for delivery in deliveries {
                self.resend(&delivery).await?;
                self.queue.delete(&delivery.receipt).await?;
                moved += 1;
            }
        }
        Ok(moved)
    }

    async fn resend(&self, delivery: &Delivery) -> Result<()> {
        let body = delivery.body.clone();
        let namespace = delivery.group.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        match self.route {
            Route::Inbox => self.stack.inbox().post([(namespace, body)]).await,
            Route::Launch => {
                let wrapped = wire_json(&Relaunch { relaunch: body })?;
                self.stack.inbox().post([(namespace, wrapped)]).await
            }
            Route::Events => {
                for event in original_events(&body) {
                    self.stack.events().publish_text(&event).await?;
                }
                Ok(())
            }
        }
    }
}

/// What was published, out of Lambda's failure record or SNS's undelivered notification.
fn original_events(body: &str) -> Vec<String> {
    let record: Value = serde_json::from_str(body).unwrap_or_default();
    let message = |notification: &Value| notification["Message"].as_str().map(String::from);
    let invocation = record.get("requestPayload").unwrap_or(&record);
    match invocation["Records"].as_array() {
        Some(records) if records.iter().all(|it| it["Sns"].is_object()) => {
            records.iter().filter_map(|it| message(&it["Sns"])).collect()
        }
        // A tick that failed has been overtaken by later ones.
        _ if invocation.get("tick").is_some() => Vec::new(),
        _ => vec![message(&record).unwrap_or_else(|| body.into())],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_text_is_found_in_every_wrapping() {
        let failed = r#"{"requestPayload": {"Records": [{"Sns": {"Message": "a"}}]}}"#;
        assert_eq!(original_events(failed), ["a"]);
        assert_eq!(original_events(r#"{"Type": "Notification", "Message": "b"}"#), ["b"]);
        assert_eq!(original_events("not JSON"), ["not JSON"]);
        assert!(original_events(r#"{"requestPayload": {"tick": {}}}"#).is_empty());
    }
}
