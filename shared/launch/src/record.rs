//! What the launcher keeps of each attempt.
//!
//! Looking for a run before starting one does not help when two deliveries look at once, a stop
//! must hold even if it overtakes its start, and a service's event names only its own run. So
//! each attempt has one small item, changed under a guard, and each run an item that points back.

use serde::{Deserialize, Serialize};
use tidegate_engine::{
    codec,
    ports::{Commit, Item, Key, Store, Transaction, Write},
};
use tidegate_model::{Instant, Millis, Release, Report};

use crate::{attempt::Attempt, service::Run};

const PARTITION: &str = "launch";
/// SQS keeps a message for 14 days at most, so no repeat can come later than this.
const KEPT_FOR: Millis = Millis::days(15);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// Nobody else may start the run before `until`.
    Claimed {
        /// Tells this claim from another made in the same millisecond.
        by: u64,
        until: Instant,
        /// How many starts so far may have taken effect, any in progress among them.
        unsure: u32,
    },
    Running(Run),
    /// Holds a result that may not have been published, and cannot be asked for again.
    Ended(Option<Box<Report>>),
}

pub(crate) struct Record<'a, S> {
    store: &'a S,
    key: Key,
    expires_at: Instant,
    version: Option<u64>,
    pub stage: Option<Stage>,
    /// The run must not be started any more. This has an item of its own, so that writing it cannot
    /// undo the claim of a start that is under way.
    pub is_withdrawn: bool,
}

async fn read<T: for<'a> Deserialize<'a>>(
    store: &impl Store,
    key: &Key,
) -> Result<Option<(T, u64)>, String> {
    let found = store.get(std::slice::from_ref(key)).await.map_err(|error| error.0)?;
    decode(found.into_iter().flatten().next())
}

fn decode<T: for<'a> Deserialize<'a>>(item: Option<Item>) -> Result<Option<(T, u64)>, String> {
    let decode = |item: Item| codec::from_json(&item.key, &item.value).map(|it| (it, item.version));
    item.map(decode).transpose().map_err(|error| error.to_string())
}

fn withdrawal_key(attempt: &Key) -> Key {
    Key::new(PARTITION, format!("{}#withdrawn", attempt.sort))
}

impl<'a, S: Store> Record<'a, S> {
    pub async fn load(store: &'a S, attempt: &Attempt<'_>) -> Result<Self, String> {
        let key = Key::new(PARTITION, format!("attempt#{}", attempt.digest()));
        let items = store.get(&[key.clone(), withdrawal_key(&key)]).await;
        let mut items = items.map_err(|error| error.0)?.into_iter();
        let (stage, version) = decode(items.next().flatten())?.unzip();
        let is_withdrawn = items.next().flatten().is_some();
        let expires_at = attempt.deadline().max(attempt.now) + KEPT_FOR;
        Ok(Self { store, key, expires_at, version, stage, is_withdrawn })
    }

    fn item(&self, key: Key, version: u64, value: &impl Serialize) -> Item {
        Item { key, version, value: codec::to_json(value), expires_at: Some(self.expires_at) }
    }

    pub async fn withdraw(&mut self) -> Result<(), String> {
        let item = self.item(withdrawal_key(&self.key), 1, &true);
        self.store.write(&[Write::Put(item)]).await.map_err(|error| error.0)?;
        self.is_withdrawn = true;
        Ok(())
    }

    /// False if another delivery changed the record first; it then holds that change.
    pub async fn change(&mut self, stage: Stage) -> Result<bool, String> {
        let version = self.version.map_or(1, |version| version + 1);
        let guard = self.item(self.key.clone(), version, &stage);
        let transaction = Transaction { guard, expected: self.version, writes: Vec::new() };
        let commit = self.store.commit(&transaction).await;
        if commit == Commit::Applied {
            (self.stage, self.version) = (Some(stage), Some(version));
            return Ok(true);
        }
        // A write that was refused or had no reply may be ours all the same.
        (self.stage, self.version) = read(self.store, &self.key).await?.unzip();
        match commit {
            _ if self.stage.as_ref() == Some(&stage) => Ok(true),
            Commit::Unknown(error) => Err(error.0),
            _ => Ok(false),
        }
    }

    /// Lets an event about `run` find the attempt.
    pub async fn point(&self, run: &Run, release: &Release) -> Result<(), String> {
        let item = self.item(run_key(&run.id), 1, release);
        self.store.write(&[Write::Put(item)]).await.map_err(|error| error.0)
    }
}

fn run_key(id: &str) -> Key {
    Key::new(PARTITION, format!("run#{}", tidegate_model::message::cut(id, 512)))
}

/// The attempt that started a service's run, if one did.
pub(crate) async fn owner(store: &impl Store, id: &str) -> Result<Option<Release>, String> {
    Ok(read(store, &run_key(id)).await?.map(|(release, _)| release))
}
