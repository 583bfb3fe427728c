//! The engine's store on DynamoDB.

use std::collections::{BTreeSet, HashMap};

use aws_sdk_dynamodb::{
    Client,
    error::{BuildError, ProvideErrorMetadata, SdkError},
    operation::transact_write_items::TransactWriteItemsError,
    types::{
        AttributeValue, CancellationReason, Delete, DeleteRequest, KeysAndAttributes, Put,
        PutRequest, TransactWriteItem, WriteRequest, builders::PutBuilder,
    },
};
use futures::{StreamExt, TryStreamExt, stream};
use tidegate_store::{Capacity, Commit, Item, Key, Scan, Store, StoreError, Transaction, Write};

use crate::{
    Error, Result,
    backoff::Backoff,
    error::OrCannot,
    row::{Layout, Row},
};

const KEYS_PER_READ: usize = 100;
const WRITES_PER_BATCH: usize = 25;
const CONCURRENT_CALLS: usize = 4;
/// About ten seconds without progress, which refills enough capacity for the largest item.
const MAX_WAITS: u32 = 8;

/// The items of one namespace. Cheap to clone.
#[derive(Clone)]
pub struct DynamoStore {
    client: Client,
    table: String,
    layout: Layout,
}

impl DynamoStore {
    pub(crate) fn new(client: Client, table: &str, namespace: &str) -> Self {
        Self { client, table: table.into(), layout: Layout::new(namespace) }
    }

    fn items(&self, rows: Vec<Row>) -> Result<Vec<Item>> {
        rows.into_iter().map(|row| self.layout.item(row)).collect()
    }

    async fn get_one(&self, key: &Key) -> Result<Option<Item>> {
        let call = self.client.get_item().table_name(&self.table).consistent_read(true);
        let call = call.set_key(Some(self.layout.key(key)));
        let reply = read_through_throttling(|| call.clone().send()).await?;
        reply.item.map(|row| self.layout.item(row)).transpose()
    }

    async fn get_batch(&self, keys: &[&Key]) -> Result<Vec<Item>> {
        let mut rows = Vec::new();
        let keys = keys.iter().map(|key| self.layout.key(key)).collect();
        until_processed("read the table", keys, async |keys| {
            let wanted = KeysAndAttributes::builder().set_keys(Some(keys)).consistent_read(true);
            let call = self.client.batch_get_item();
            let reply = call
                .request_items(&self.table, wanted.build()?)
                .send()
                .await
                .or_cannot("read the table")?;
            rows.extend(reply.responses.into_iter().flatten().flat_map(|(_, rows)| rows));
            Ok(reply.unprocessed_keys.into_iter().flatten().flat_map(|(_, it)| it.keys).collect())
        })
        .await?;
        self.items(rows)
    }

    async fn write_batch(&self, writes: &[Write]) -> Result<()> {
        let requests = writes.iter().map(|write| self.request(write)).collect::<Result<_, _>>()?;
        until_processed("write to the table", requests, async |requests| {
            let reply = self
                .client
                .batch_write_item()
                .request_items(&self.table, requests)
                .send()
                .await
                .or_cannot("write to the table")?;
            Ok(reply.unprocessed_items.into_iter().flatten().flat_map(|(_, left)| left).collect())
        })
        .await
    }

    fn request(&self, write: &Write) -> Result<WriteRequest, BuildError> {
        let request = WriteRequest::builder();
        let request = match write {
            Write::Put(item) => request
                .put_request(PutRequest::builder().set_item(Some(self.layout.row(item))).build()?),
            Write::Delete(key) => request.delete_request(
                DeleteRequest::builder().set_key(Some(self.layout.key(key))).build()?,
            ),
        };
        Ok(request.build())
    }

    fn put(&self, item: &Item) -> PutBuilder {
        Put::builder().table_name(&self.table).set_item(Some(self.layout.row(item)))
    }

    fn action(&self, write: &Write) -> Result<TransactWriteItem, BuildError> {
        let action = TransactWriteItem::builder();
        let action = match write {
            Write::Put(item) => action.put(self.put(item).build()?),
            Write::Delete(key) => {
                let delete = Delete::builder().table_name(&self.table);
                action.delete(delete.set_key(Some(self.layout.key(key))).build()?)
            }
        };
        Ok(action.build())
    }

    /// A plain conditional write costs half of what a transaction of one item would.
    async fn commit_guard(&self, transaction: &Transaction) -> Result<Commit> {
        let (condition, values) = Layout::guard(transaction.expected);
        let call = self.client.put_item().table_name(&self.table);
        let call = call.set_item(Some(self.layout.row(&transaction.guard)));
        let call = call.condition_expression(condition).set_expression_attribute_values(values);
        match call.send().await.or_cannot("commit") {
            Ok(_) => Ok(Commit::Applied),
            Err(error) if error.is("ConditionalCheckFailedException") => Ok(Commit::Refused),
            Err(error) => Err(error),
        }
    }

    async fn commit_all(&self, transaction: &Transaction) -> Result<Commit> {
        let (condition, values) = Layout::guard(transaction.expected);
        let guard = self.put(&transaction.guard).condition_expression(condition);
        let guard = guard.set_expression_attribute_values(values);
        let mut call = self.client.transact_write_items();
        call = call.transact_items(TransactWriteItem::builder().put(guard.build()?).build());
        for write in &transaction.writes {
            call = call.transact_items(self.action(write)?);
        }
        let Err(error) = call.send().await else { return Ok(Commit::Applied) };
        match error.as_service_error() {
            Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) => {
                read_cancellation(cancelled.cancellation_reasons())
            }
            _ => Err(error).or_cannot("commit"),
        }
    }
}

/// Throttling and conflicts cancel too, so only the guard's own reason means a refusal.
fn read_cancellation(reasons: &[CancellationReason]) -> Result<Commit> {
    if reasons.first().and_then(CancellationReason::code) == Some("ConditionalCheckFailed") {
        return Ok(Commit::Refused);
    }
    let cause = reasons.iter().find(|reason| reason.code().is_some_and(|code| code != "None"));
    let code = cause.and_then(CancellationReason::code).unwrap_or("TransactionCanceledException");
    Err(Error::service("commit", code, cause.and_then(|it| it.message()).unwrap_or_default()))
}

/// Waits out throttling, since giving up would waste the pages that were read before.
async fn read_through_throttling<T, E, F>(call: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T, SdkError<E>>>,
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let mut backoff = Backoff::new(MAX_WAITS);
    loop {
        match call().await.or_cannot("read the table") {
            Err(error) if error.is_throttling() && backoff.wait().await => {}
            reply => return reply,
        }
    }
}

/// Repeats a batch call on what it left unprocessed, for as long as it makes progress.
async fn until_processed<T: Clone>(
    doing: &str,
    mut left: Vec<T>,
    mut call: impl AsyncFnMut(Vec<T>) -> Result<Vec<T>>,
) -> Result<()> {
    let mut backoff = Backoff::new(MAX_WAITS);
    loop {
        match call(left.clone()).await {
            Ok(unprocessed) if unprocessed.is_empty() => return Ok(()),
            Ok(unprocessed) => {
                if unprocessed.len() < left.len() {
                    backoff.reset();
                }
                left = unprocessed;
            }
            Err(error) if error.is_throttling() => {}
            Err(error) => return Err(error),
        }
        if !backoff.wait().await {
            let detail = "the table is out of capacity; raise it, or use on-demand billing";
            return Err(Error::service(doing, "ProvisionedThroughputExceededException", detail));
        }
    }
}

impl From<BuildError> for Error {
    fn from(error: BuildError) -> Self {
        Self::caused("build a request", &error)
    }
}

impl Store for DynamoStore {
    fn capacity(&self) -> Capacity {
        Capacity::DYNAMODB
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, StoreError> {
        if let [key] = keys {
            return Ok(vec![self.get_one(key).await?]);
        }
        let distinct = Vec::from_iter(keys.iter().collect::<BTreeSet<_>>());
        let found = stream::iter(distinct.chunks(KEYS_PER_READ))
            .map(|batch| self.get_batch(batch))
            .buffer_unordered(CONCURRENT_CALLS)
            .try_concat()
            .await?;
        let found: HashMap<&Key, &Item> = found.iter().map(|item| (&item.key, item)).collect();
        Ok(keys.iter().map(|key| found.get(key).copied().cloned()).collect())
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Item>, StoreError> {
        let Some((condition, values)) = self.layout.range(scan) else { return Ok(Vec::new()) };
        let query = self.client.query().table_name(&self.table).consistent_read(true);
        let query = query.key_condition_expression(condition).scan_index_forward(!scan.descending);
        let query = query.set_expression_attribute_values(Some(values));
        let mut items = Vec::new();
        let mut after = None;
        while scan.limit.is_none_or(|limit| items.len() < limit) {
            let room = scan.limit.and_then(|limit| i32::try_from(limit - items.len()).ok());
            let call = query.clone().set_limit(room).set_exclusive_start_key(after);
            let page = read_through_throttling(|| call.clone().send()).await?;
            items.extend(self.items(page.items.unwrap_or_default())?);
            after = page.last_evaluated_key.filter(|key| !key.is_empty());
            if after.is_none() {
                break;
            }
        }
        Ok(items)
    }

    async fn dump(&self) -> Result<Vec<Item>, StoreError> {
        let scan = self.client.scan().table_name(&self.table).consistent_read(true);
        let scan = scan.filter_expression(Layout::IN_NAMESPACE);
        let prefix = AttributeValue::S(self.layout.prefix().into());
        let scan = scan.expression_attribute_values(":prefix", prefix);
        let mut items = Vec::new();
        let mut after = None;
        loop {
            let call = scan.clone().set_exclusive_start_key(after);
            let page = read_through_throttling(|| call.clone().send()).await?;
            items.extend(self.items(page.items.unwrap_or_default())?);
            after = page.last_evaluated_key.filter(|key| !key.is_empty());
            if after.is_none() {
                return Ok(items);
            }
        }
    }

    async fn commit(&self, transaction: &Transaction) -> Commit {
        let outcome = if transaction.writes.is_empty() {
            self.commit_guard(transaction).await
        } else {
            self.commit_all(transaction).await
        };
        outcome.unwrap_or_else(|error| Commit::Unknown(error.into()))
    }

    async fn write(&self, writes: &[Write]) -> Result<(), StoreError> {
        let batches = stream::iter(writes.chunks(WRITES_PER_BATCH)).map(Ok);
        Ok(batches.try_for_each_concurrent(CONCURRENT_CALLS, |it| self.write_batch(it)).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cancelled(codes: &[&str]) -> Result<Commit, Option<String>> {
        let reasons = codes.iter().map(|code| CancellationReason::builder().code(*code).build());
        read_cancellation(&reasons.collect::<Vec<_>>()).map_err(|error| error.code)
    }

    #[test]
    fn only_a_failed_guard_is_a_refusal() {
        assert_eq!(cancelled(&["ConditionalCheckFailed", "None"]), Ok(Commit::Refused));
        assert_eq!(cancelled(&["None", "ThrottlingError"]), Err(Some("ThrottlingError".into())));
        assert_eq!(cancelled(&["TransactionConflict"]), Err(Some("TransactionConflict".into())));
        assert_eq!(cancelled(&[]), Err(Some("TransactionCanceledException".into())));
    }

    #[tokio::test]
    async fn a_batch_goes_on_through_throttling_until_nothing_is_left() {
        let mut calls = 0;
        let mut done = Vec::new();
        let outcome = until_processed("write", vec![1, 2, 3], async |mut left| {
            calls += 1;
            if calls == 2 {
                return Err(Error::service("write", "ThrottlingException", ""));
            }
            done.push(left.remove(0));
            Ok(left)
        })
        .await;
        assert_eq!((outcome, done), (Ok(()), vec![1, 2, 3]));
    }
}
