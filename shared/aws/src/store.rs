//! The engine's store on DynamoDB: the single requests, which [`Paced`] repeats through throttling.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use serde_json::{Value, json};
use tidegate_model::Millis;
use tidegate_store::{
    Capacity, Commit, Extension, Item, Key, Scan, Transaction, Write, keys,
    paced::{Paced, RequestError, Requests},
};

use crate::{
    Error, Result,
    backoff::jitter,
    random_id,
    row::{Layout, Row},
    signed::{SignedClient, list},
};

const KEYS_PER_READ: usize = 100;
const WRITES_PER_BATCH: usize = 25;

/// The items of one namespace. Cheap to clone.
pub type DynamoStore = Paced<DynamoRequests>;

#[derive(Clone)]
pub struct DynamoRequests {
    pub(crate) client: SignedClient,
    pub(crate) table: String,
    pub(crate) extensions_table: String,
    pub(crate) layout: Layout,
}

impl DynamoRequests {
    fn items(&self, rows: &[Row]) -> Result<Vec<Item>> {
        rows.iter().map(|row| self.layout.item(row)).collect()
    }

    async fn read(&self, action: &str, request: &Value) -> Result<Value> {
        self.client.dynamodb(action, request, "read the table").await
    }

    async fn get_one(&self, table: &str, key: &Key) -> Result<Vec<Item>> {
        let request =
            json!({"TableName": table, "Key": self.layout.key(key), "ConsistentRead": true});
        let reply = self.read("GetItem", &request).await?;
        reply.get("Item").into_iter().map(|row| self.layout.item(row)).collect()
    }

    /// Returns what it found, and the keys that are left.
    async fn get_batch(&self, table: &str, keys: &[&Key]) -> Result<(Vec<Item>, Vec<Key>)> {
        let read = async {
            if let [key] = keys {
                return Ok((self.get_one(table, key).await?, Vec::new()));
            }
            let rows = Vec::from_iter(keys.iter().map(|key| self.layout.key(key)));
            let request = json!({"RequestItems": {table: {"Keys": rows, "ConsistentRead": true}}});
            let reply = self.read("BatchGetItem", &request).await?;
            let found = self.items(list(&reply["Responses"][table]))?;
            let left = list(&reply["UnprocessedKeys"][table]["Keys"]);
            Ok::<_, Error>((found, left.iter().map(|row| self.layout.key_of(row)).collect()))
        };
        match read.await {
            Err(error) if error.is_throttling() => {
                Ok((Vec::new(), keys.iter().copied().cloned().collect()))
            }
            read => read,
        }
    }

    /// Returns the writes that are left.
    async fn write_batch(&self, writes: &[Write]) -> Result<Vec<Write>> {
        let requests = writes.iter().map(|write| match write {
            Write::Put(item) => json!({"PutRequest": {"Item": self.layout.row(item)}}),
            Write::Delete(key) => json!({"DeleteRequest": {"Key": self.layout.key(key)}}),
        });
        let request = json!({"RequestItems": {&self.table: Vec::from_iter(requests)}});
        let reply = self.client.dynamodb("BatchWriteItem", &request, "write to the table").await;
        let reply = match reply {
            Err(error) if error.is_throttling() => return Ok(writes.to_vec()),
            reply => reply?,
        };
        let left = list(&reply["UnprocessedItems"][&self.table]).iter().map(|it| {
            self.layout.key_of(it["PutRequest"].get("Item").unwrap_or(&it["DeleteRequest"]["Key"]))
        });
        let left = BTreeSet::from_iter(left);
        Ok(writes.iter().filter(|write| left.contains(write.key())).cloned().collect())
    }

    pub(crate) async fn extend_lease(&self, output_id: &str, extension: &Extension) -> Result<()> {
        let put = self.layout.put_unless_older(&self.extensions_table, &extension.item(output_id));
        self.client.dynamodb("PutItem", &put, "extend a lease").await.map(drop)
    }

    fn action(&self, write: &Write) -> Value {
        let table = &self.table;
        match write {
            Write::Put(item) => json!({"Put": {"TableName": table, "Item": self.layout.row(item)}}),
            Write::Delete(key) => {
                json!({"Delete": {"TableName": table, "Key": self.layout.key(key)}})
            }
        }
    }

    async fn transact(&self, transaction: &Transaction) -> Result<Value> {
        let guard = self.layout.put_if(&self.table, &transaction.guard, transaction.expected);
        // A plain conditional write costs half of what a transaction of one item would.
        if transaction.writes.is_empty() {
            return self.client.dynamodb("PutItem", &guard, "commit").await;
        }
        let writes = transaction.writes.iter().map(|write| self.action(write));
        let actions = Vec::from_iter([json!({"Put": guard})].into_iter().chain(writes));
        // With the token, a transaction that is repeated after a lost reply succeeds again.
        let request = json!({"TransactItems": actions, "ClientRequestToken": random_id()?});
        self.client.dynamodb("TransactWriteItems", &request, "commit").await
    }
}

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        if error.is_throttling() { Self::Throttled } else { Self::Failed(error.into()) }
    }
}

impl Requests for DynamoRequests {
    type Cursor = Row;

    fn capacity(&self) -> Capacity {
        Capacity::DYNAMODB
    }

    async fn get(&self, keys: &[Key]) -> Result<(Vec<Item>, Vec<Key>), RequestError> {
        let (extensions, others): (Vec<_>, Vec<_>) =
            keys.iter().partition(|key| key.partition == keys::LEASE_EXTENSIONS);
        let batches = others.chunks(KEYS_PER_READ).map(|batch| (&self.table, batch));
        // One by one, as they are seldom read, and the policies allow only that.
        let batches = batches.chain(extensions.chunks(1).map(|key| (&self.extensions_table, key)));
        let replies =
            try_join_all(batches.map(|(table, keys)| self.get_batch(table, keys))).await?;
        let (found, left): (Vec<_>, Vec<_>) = replies.into_iter().unzip();
        Ok((found.into_iter().flatten().collect(), left.into_iter().flatten().collect()))
    }

    /// Unlike a plain read, a transactional one is cancelled while a transaction holds its item. It
    /// needs only the permission for `GetItem`.
    async fn is_settled(&self, key: &Key) -> Result<bool, RequestError> {
        let get = json!({"TableName": self.table, "Key": self.layout.key(key)});
        match self.read("TransactGetItems", &json!({"TransactItems": [{"Get": get}]})).await {
            Err(error) if error.is("TransactionConflict") => Ok(false),
            reply => Ok(reply.map(|_| true)?),
        }
    }

    async fn page(
        &self,
        scan: Option<&Scan>,
        after: Option<Row>,
        limit: Option<usize>,
    ) -> Result<(Vec<Item>, Option<Row>), RequestError> {
        let (action, mut request) = match scan {
            Some(scan) => {
                let Some((condition, values)) = self.layout.range(scan) else {
                    return Ok((Vec::new(), None));
                };
                let query = json!({
                    "KeyConditionExpression": condition,
                    "ExpressionAttributeValues": values,
                    "ScanIndexForward": !scan.descending,
                });
                ("Query", query)
            }
            None => {
                let filter = json!({
                    "FilterExpression": Layout::IN_NAMESPACE,
                    "ExpressionAttributeValues": {":prefix": {"S": self.layout.prefix()}},
                });
                ("Scan", filter)
            }
        };
        request["TableName"] = self.table.as_str().into();
        request["ConsistentRead"] = true.into();
        if let Some(limit) = limit.and_then(|limit| i32::try_from(limit).ok()) {
            request["Limit"] = limit.into();
        }
        if let Some(after) = after {
            request["ExclusiveStartKey"] = after;
        }
        let page = self.read(action, &request).await?;
        let last = page["LastEvaluatedKey"].as_object().filter(|key| !key.is_empty());
        Ok((self.items(list(&page["Items"]))?, last.cloned().map(Value::Object)))
    }

    async fn commit(&self, transaction: &Transaction) -> Result<Commit, RequestError> {
        // Throttling and conflicts cancel a transaction too. Only the guard has a condition.
        let refusals = ["ConditionalCheckFailed", "ConditionalCheckFailedException"];
        match self.transact(transaction).await {
            Ok(_) => Ok(Commit::Applied),
            Err(error) if refusals.iter().any(|code| error.is(code)) => Ok(Commit::Refused),
            Err(error) => Err(error.into()),
        }
    }

    async fn write(&self, writes: &[Write]) -> Result<Vec<Write>, RequestError> {
        let batches = writes.chunks(WRITES_PER_BATCH).map(|batch| self.write_batch(batch));
        Ok(try_join_all(batches).await?.into_iter().flatten().collect())
    }

    async fn sleep(&self, wait: Millis) {
        let wait = wait.to_std();
        tokio::time::sleep(wait + jitter(wait / 4)).await;
    }
}
