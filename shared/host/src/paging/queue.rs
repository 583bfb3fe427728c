//! The stored alerts that `on_alert` has yet to take, oldest first. Only the host writes here.

use tidegate_model::Alert;
use tidegate_store::{Error, Key, Scan, Store, Write, chunks, codec, keys, read_json_item};

pub(crate) async fn push(store: &impl Store, number: u64, alert: &Alert) -> Result<(), Error> {
    // The form that subscribers get is bounded, so it fits one item.
    let bounded: Alert = serde_json::from_str(&alert.json()).unwrap_or_else(|_| alert.clone());
    let key = Key::new(keys::ON_ALERT, format!("{number:020}"));
    let items = chunks::split(&key, &codec::to_json(&bounded), None);
    Ok(store.write(&Vec::from_iter(items.into_iter().map(Write::Put))).await?)
}

/// The alert that is next, and its key.
pub async fn first(store: &impl Store) -> Result<Option<(Key, Alert)>, Error> {
    let items = store.scan(&Scan { limit: Some(1), ..Scan::partition(keys::ON_ALERT) }).await?;
    items.first().map(|item| Ok((item.key.clone(), read_json_item(item)?))).transpose()
}

pub(crate) async fn last_number(store: &impl Store) -> Result<Option<u64>, Error> {
    let items = store.scan(&Scan::partition(keys::ON_ALERT).newest(1)).await?;
    Ok(items.first().and_then(|item| item.key.sort.parse().ok()))
}

pub(crate) async fn remove(store: &impl Store, key: Key) -> Result<(), Error> {
    Ok(store.write(&[Write::Delete(key)]).await?)
}

pub(crate) async fn clear(store: &impl Store) -> Result<(), Error> {
    let items = store.scan(&Scan::partition(keys::ON_ALERT)).await?;
    Ok(store.write(&Vec::from_iter(items.into_iter().map(|it| Write::Delete(it.key)))).await?)
}
