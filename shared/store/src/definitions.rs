//! Stored definitions. Each is named by its content, so versions share what did not change.

use std::collections::BTreeMap;

use tidegate_model::Project;

use crate::{Error, Key, Manifest, Store, Write, chunks, codec, digest::digest_of_row, keys};

/// The manifest's digest, and the rows that hold `project`.
pub fn definition_rows(project: &Project) -> (String, BTreeMap<Key, Vec<u8>>) {
    let mut rows = BTreeMap::new();
    let mut add = |bytes: Vec<u8>| {
        let digest = digest_of_row(&bytes);
        rows.insert(keys::definition(&digest), bytes);
        digest
    };
    let pipelines = project
        .pipelines
        .iter()
        .map(|each| (each.name.clone(), add(codec::to_json(each))))
        .collect();
    let manifest = Manifest {
        pools: project.pools.clone(),
        settings: project.settings,
        paging: project.paging.clone(),
        pipelines,
    };
    (add(codec::to_json(&manifest)), rows)
}

/// Stores a project's definitions, which changes nothing until [`crate::Command::Apply`] names
/// the manifest that this returns.
pub async fn upload(store: &impl Store, project: &Project) -> Result<String, Error> {
    let (manifest, rows) = definition_rows(project);
    let items: Vec<_> =
        rows.iter().flat_map(|(key, bytes)| chunks::split(key, bytes, None)).collect();
    let stored = store.get(&items.iter().map(|item| item.key.clone()).collect::<Vec<_>>()).await?;
    let new = items.into_iter().zip(stored).filter(|(_, stored)| stored.is_none());
    let writes: Vec<_> = new.map(|(item, _)| Write::Put(item)).collect();
    if !writes.is_empty() {
        store.write(&writes).await?;
    }
    Ok(manifest)
}
