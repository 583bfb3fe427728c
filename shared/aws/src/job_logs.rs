//! Jobs' output in CloudWatch Logs: one stream for each attempt.
//!
//! Each event is a line with its end, so a stream's events joined are the output.

use serde_json::{Value, json};
use tidegate_model::{Instant, Millis, message::cut};

use crate::{
    Result, Stack,
    signed::{Request, Service},
};

/// CloudWatch Logs counts this on top of each event's text.
const EVENT_OVERHEAD_BYTES: usize = 26;
const MAX_EVENT_BYTES: usize = 200 << 10;
const MAX_BATCH_BYTES: usize = 1 << 20;
const MAX_BATCH_EVENTS: usize = 10_000;

pub fn jobs_log_group(stack: &str) -> String {
    format!("/tidegate/{stack}/jobs")
}

pub struct LogStream {
    stack: Stack,
    name: String,
    exists: bool,
    /// Events are read in the order of their times, so those must not go back with the clock.
    last_written_at: Instant,
    next_token: Option<String>,
}

impl Stack {
    /// `path` is the namespace, the pipeline, the period and the job.
    pub fn log_stream(&self, path: [&str; 4], attempt: u32, output_id: &str) -> LogStream {
        let path = cut(&path.join("/").replace([':', '*'], "_"), 400);
        LogStream {
            stack: self.clone(),
            name: format!("{path}/{attempt}-{output_id}"),
            exists: false,
            last_written_at: Instant::default(),
            next_token: None,
        }
    }
}

/// The events that the start of `text` makes, as many as fit one call.
fn batch(text: &str) -> Vec<&str> {
    let mut events = Vec::new();
    let (mut rest, mut bytes) = (text, 0);
    while !rest.is_empty() && events.len() < MAX_BATCH_EVENTS {
        let most = &rest[..rest.floor_char_boundary(MAX_EVENT_BYTES)];
        let event = most.split_inclusive('\n').next().unwrap_or(most);
        bytes += event.len() + EVENT_OVERHEAD_BYTES;
        if bytes > MAX_BATCH_BYTES {
            break;
        }
        events.push(event);
        rest = &rest[event.len()..];
    }
    events
}

impl LogStream {
    /// The group and the stream, as the AWS CLI and the console take them.
    pub fn address(&self) -> String {
        format!("{}:{}", jobs_log_group(self.stack.name()), self.name)
    }

    async fn call(&self, operation: &str, mut body: Value) -> Result<Value> {
        body["logGroupName"] = jobs_log_group(self.stack.name()).into();
        body["logStreamName"] = self.name.as_str().into();
        let request = Request::target(Service::LOGS, &format!("Logs_20140328.{operation}"), &body);
        let doing = format!("call logs:{operation}");
        Ok(self.stack.signed().send_retrying(&request, &doing).await?.json())
    }

    /// Writes the start of `text`, and says how many bytes that was.
    pub async fn append(&mut self, text: &str, now: Instant) -> Result<usize> {
        if !self.exists {
            match self.call("CreateLogStream", json!({})).await {
                Err(error) if !error.is("ResourceAlreadyExistsException") => return Err(error),
                _ => self.exists = true,
            }
        }
        self.last_written_at = now.max(self.last_written_at + Millis(1));
        let messages = batch(text);
        let event = |message| json!({"timestamp": self.last_written_at.0, "message": message});
        let events = Vec::from_iter(messages.iter().map(event));
        self.call("PutLogEvents", json!({"logEvents": events})).await?;
        Ok(messages.iter().map(|message| message.len()).sum())
    }

    /// What has arrived since the last call. `None` while there is no such stream.
    pub async fn read_on(&mut self) -> Result<Option<String>> {
        let mut text = String::new();
        let mut token = self.next_token.clone();
        loop {
            let mut body = json!({"startFromHead": true});
            if let Some(token) = &token {
                body["nextToken"] = token.as_str().into();
            }
            let page = match self.call("GetLogEvents", body).await {
                Err(error) if error.is("ResourceNotFoundException") => return Ok(None),
                page => page?,
            };
            let events = page["events"].as_array().into_iter().flatten();
            text.extend(events.filter_map(|event| event["message"].as_str()));
            // A page may be empty before the end, which only an unchanged token shows.
            let next = page["nextForwardToken"].as_str().map(String::from);
            if next.is_none() || next == token {
                self.next_token = token;
                return Ok(Some(text));
            }
            token = next;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_are_within_cloudwatchs_limits_and_join_to_the_text() {
        let text = "\n".repeat(25_000) + &"é".repeat(1_500_000) + "\nlast, with no end";
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let events = batch(rest);
            assert!((1..=10_000).contains(&events.len()));
            assert!(events.iter().all(|event| (1..=256 * 1024 - 26).contains(&event.len())));
            assert!(events.iter().map(|event| event.len() + 26).sum::<usize>() <= 1_048_576);
            rest = rest.strip_prefix(&events.concat()).unwrap();
        }
        assert_eq!(batch("a\n\nb"), ["a\n", "\n", "b"]);
    }
}
