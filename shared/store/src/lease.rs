//! The lease of an attempt. The lease function and the scheduler both write it.
//!
//! An attempt has one lease, ever. Every write is conditional on the stored version, so a worker's
//! claim and the scheduler's revocation cannot both succeed.

use serde::{Deserialize, Serialize};
use tidegate_model::{Instant, Millis, limits::CLOCK_SKEW};

use crate::{Commit, Error, Key, Store, Transaction, chunks, codec};

/// Allowed between a lease's end and its result, for clocks that differ and for the topic's delay.
pub const LEASE_GRACE: Millis = CLOCK_SKEW;

/// Longer than a queue keeps a message, so that a late delivery cannot claim a second lease.
pub const LEASE_KEPT_FOR: Millis = Millis::days(15);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub holder: String,
    pub claimed_at: Instant,
    pub expires_at: Instant,
    /// Written by the scheduler, so that nobody can claim the attempt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub revoked: bool,
}

impl Lease {
    /// Writes it, unless the stored lease no longer has the version `expected`.
    pub async fn write(
        &self,
        store: &impl Store,
        key: &Key,
        expected: Option<u64>,
        now: Instant,
    ) -> Result<(), Error> {
        let mut guard =
            chunks::split(key, &codec::to_json(self), Some(now + LEASE_KEPT_FOR)).remove(0);
        guard.version = expected.map_or(1, |version| version + 1);
        match store.commit(&Transaction { guard, expected, writes: Vec::new() }).await {
            Commit::Applied => Ok(()),
            // A rival won, or our own first try did. The next read shows which.
            Commit::Refused => Err(Error::Moved),
            Commit::Unknown(error) => Err(error.into()),
        }
    }
}

/// Makes an attempt that has no lease unclaimable. Returns the row of the lease that stands.
pub async fn revoke_lease(store: &impl Store, key: &Key, now: Instant) -> Result<Vec<u8>, Error> {
    let lease = Lease { holder: String::new(), claimed_at: now, expires_at: now, revoked: true };
    match lease.write(store, key, None, now).await {
        Ok(()) => Ok(codec::to_json(&lease)),
        Err(Error::Moved) => {
            let winner = store.get(std::slice::from_ref(key)).await?.pop().flatten();
            Ok(chunks::payload(&winner.ok_or(Error::Moved)?).to_vec())
        }
        Err(error) => Err(error),
    }
}
