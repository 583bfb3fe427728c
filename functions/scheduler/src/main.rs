//! Tidegate's scheduler function: gives each namespace's inbox messages to its engine.

mod heartbeat;
mod namespace;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    time::Duration,
};

use lambda_runtime::{Error, LambdaEvent, service_fn};
use tidegate_aws::{
    Stack, StackOutbox,
    trigger::{BatchFailures, SqsBatch, SqsRecord},
};
use tidegate_model::limits::DEFAULT_NAMESPACE;
use tokio::sync::Mutex;

use namespace::Namespace;

const MAX_RETRY_WAIT_S: u64 = 60;

struct Handler {
    stack: Stack,
    outbox: StackOutbox,
    namespaces: BTreeMap<String, Namespace>,
}

impl Handler {
    async fn handle(&mut self, batch: &SqsBatch) -> Result<BatchFailures, Error> {
        let mut groups = BTreeMap::<&str, Vec<&SqsRecord>>::new();
        for record in &batch.records {
            groups.entry(record.group().unwrap_or(DEFAULT_NAMESPACE)).or_default().push(record);
        }
        let mut failures = BatchFailures::default();
        for (name, records) in groups {
            if let Err(error) = self.take(name, &records).await {
                tracing::error!(namespace = name, %error, "the inputs will be delivered again");
                for record in records {
                    self.retry_soon(record).await;
                    failures.push(record);
                }
            }
        }
        Ok(failures)
    }

    async fn take(&mut self, name: &str, records: &[&SqsRecord]) -> Result<(), Error> {
        let namespace = match self.namespaces.entry(name.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Namespace::new(&self.stack, name).await?),
        };
        namespace.take(records, &self.outbox).await
    }

    /// The namespace is blocked until the message is visible again, so the first wait is short.
    async fn retry_soon(&self, record: &SqsRecord) {
        let wait_s = 2u64.saturating_pow(record.deliveries().saturating_sub(1));
        let wait = Duration::from_secs(wait_s.min(MAX_RETRY_WAIT_S));
        let inbox = self.stack.inbox();
        if let Err(error) = inbox.queue().set_visibility(&record.receipt_handle, wait).await {
            tracing::warn!(%error, "the retry waits for the queue's own timeout");
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    lambda_runtime::tracing::init_default_subscriber();
    let stack = Stack::of_function().await?;
    let handler =
        Mutex::new(Handler { outbox: stack.outbox(), stack, namespaces: BTreeMap::new() });
    lambda_runtime::run(service_fn(async |event: LambdaEvent<SqsBatch>| {
        handler.lock().await.handle(&event.payload).await
    }))
    .await
}
