//! Claims and renewals. They bypass the scheduler, so a slow inbox cannot cost a worker its lease.
//!
//! An attempt has one lease, ever. The scheduler never writes it: it ends the attempt, and the
//! attempt's record then stops renewals.

use serde::{Deserialize, Serialize};
use tidegate_model::{Instant, Millis};

use crate::{
    AttemptRecord, Error, codec, keys,
    ports::{Commit, Store, Transaction},
    state::load::signer,
    table::{self, Table, chunks},
    token::{Signer, Token},
};

/// Allowed between a lease's end and its result, for clocks that differ and for the topic's delay.
pub const GRACE: Millis = Millis::seconds(5);
/// Longer than a queue keeps a message, so that a late delivery cannot claim a second lease.
const KEPT_FOR: Millis = Millis::days(15);

/// Claims an attempt, or renews the claim of the same holder. It is safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaseRequest {
    pub token: String,
    /// Unique to one try at one delivery: two tries with the same holder would share the lease.
    pub holder: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeaseReply {
    /// Count `lease_ms` from before the request was sent. Report with the latest `proof`.
    Granted { proof: String, lease_ms: i64 },
    /// Do not start the job. If it has started, stop it and report `failed` with the last proof.
    Refused { reason: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub holder: String,
    pub claimed_at: Instant,
    pub expires_at: Instant,
}

/// Answers lease requests for one namespace.
#[derive(Debug)]
pub struct Leases {
    length: Millis,
    signer: Option<Signer>,
}

impl Leases {
    pub fn new(length: Millis) -> Self {
        Self { length, signer: None }
    }

    /// An error leaves the outcome unknown: ask again.
    pub async fn answer(
        &mut self,
        store: &impl Store,
        request: &LeaseRequest,
        now: Instant,
    ) -> Result<LeaseReply, Error> {
        let refuse = |reason: &str| Ok(LeaseReply::Refused { reason: reason.into() });
        let (signer, token) = match self.read_token(store, &request.token).await? {
            Ok(read) => read,
            Err(reason) => return refuse(reason),
        };
        let (key, attempt) = (signer.lease_key(&token), &token.attempt);
        let wanted = [key.clone(), keys::attempt(&attempt.run, &attempt.job, attempt.number)];
        let mut items = store.get(&wanted).await?.into_iter();
        let (stored, record) = (items.next().flatten(), items.next().flatten());
        let record = record.map(|item| table::whole::<AttemptRecord>(&item)).transpose()?;
        if let Some(record) = record.filter(|record| record.released_at == token.released_at) {
            return refuse(&format!("the attempt {}", record.outcome.describe()));
        }
        let holder = tidegate_model::message::cut(&request.holder, 256);
        let (claimed_at, held_until) =
            match stored.as_ref().map(table::whole::<Lease>).transpose()? {
                None => (now, now),
                Some(lease) if lease.holder != holder => {
                    return refuse("another worker has claimed the attempt");
                }
                Some(lease) if lease.expires_at < now => return refuse("the lease has run out"),
                Some(lease) => (lease.claimed_at, lease.expires_at),
            };
        let lease = Lease { holder, claimed_at, expires_at: held_until.max(now + self.length) };
        let expected = stored.map(|item| item.version);
        let mut guard =
            chunks::split(&key, &codec::to_json(&lease), Some(now + KEPT_FOR)).remove(0);
        guard.version = expected.map_or(1, |version| version + 1);
        match store.commit(&Transaction { guard, expected, writes: Vec::new() }).await {
            Commit::Applied => Ok(LeaseReply::Granted {
                proof: signer.write_proof(&token, lease.expires_at),
                lease_ms: self.length.0,
            }),
            // A rival won, or our own first try did. The next request reads which.
            Commit::Refused => Err(Error::Moved),
            Commit::Unknown(error) => Err(error.into()),
        }
    }

    /// The key is read again only when a token fails under the cached one.
    async fn read_token(
        &mut self,
        store: &impl Store,
        text: &str,
    ) -> Result<Result<(Signer, Token), &'static str>, Error> {
        if self.signer.as_ref().is_none_or(|signer| signer.read(text).is_err()) {
            self.signer = signer(&Table::peek(store).await?)?;
        }
        let signer = self.signer.clone().ok_or("the token was not issued here");
        Ok(signer.and_then(|signer| signer.read(text).map(|token| (signer, token))))
    }
}
