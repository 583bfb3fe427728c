//! The namespaces that a stack ticks. They are listed under the empty namespace, which no name is.

use tidegate_model::limits::DEFAULT_NAMESPACE;
use tidegate_store::{Item, Key, Scan, Store, Write};

use crate::{DynamoStore, Result};

const PARTITION: &str = "namespaces";
const FORMAT: u8 = 1;

pub struct Namespaces(pub(crate) DynamoStore);

impl Namespaces {
    /// Sorted, and never without the default one.
    pub async fn list(&self) -> Result<Vec<String>> {
        let items = self.0.scan(&Scan::partition(PARTITION)).await?;
        let mut names: Vec<String> = items.into_iter().map(|item| item.key.sort).collect();
        names.push(DEFAULT_NAMESPACE.into());
        names.sort();
        names.dedup();
        Ok(names)
    }

    pub async fn contains(&self, name: &str) -> Result<bool> {
        if name == DEFAULT_NAMESPACE {
            return Ok(true);
        }
        Ok(self.0.get(&[Key::new(PARTITION, name)]).await?.iter().any(Option::is_some))
    }

    /// The scheduler does this at a namespace's first `apply`. Only it and administrators may.
    pub async fn register(&self, name: &str) -> Result<()> {
        if self.contains(name).await? {
            return Ok(());
        }
        let key = Key::new(PARTITION, name);
        let item = Item { key, version: 1, value: vec![FORMAT], expires_at: None };
        Ok(self.0.write(&[Write::Put(item)]).await?)
    }
}
