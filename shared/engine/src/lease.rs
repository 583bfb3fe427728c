//! Claims and renewals. They bypass the scheduler, so a slow inbox cannot cost a worker its lease.
//!
//! An attempt has one lease, ever. The scheduler ends an attempt by writing its record, which
//! stops renewals. If it finds no lease it writes a revoked one, under the same guard as a claim,
//! so a claim and a withdrawal cannot both win.

use serde::{Deserialize, Serialize};
use tidegate_model::{Instant, Millis, limits::CLOCK_SKEW, message::InputOutput};

use crate::{
    AttemptRecord, Error, codec, keys,
    ports::{Commit, Key, Store, Transaction},
    state::load::signer,
    table::{self, Table, chunks},
    token::{Signer, Token},
};

/// Allowed between a lease's end and its result, for clocks that differ and for the topic's delay.
pub const GRACE: Millis = CLOCK_SKEW;
/// Longer than a queue keeps a message, so that a late delivery cannot claim a second lease.
pub(crate) const KEPT_FOR: Millis = Millis::days(15);
/// Goes up whenever an older worker would run a released job wrongly. The first had no number.
pub const WORKER_PROTOCOL: u16 = 2;

/// Claims an attempt, or renews the claim of the same holder. It is safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaseRequest {
    pub token: String,
    /// Unique to one try at one delivery: two tries with the same holder would share the lease.
    pub holder: String,
    /// The worker's [`WORKER_PROTOCOL`].
    #[serde(default)]
    pub protocol: u16,
    /// Asks for one of the attempt's `input_pages`, counted from 0, and claims nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_page: Option<u32>,
}

impl LeaseRequest {
    pub fn new(token: impl Into<String>, holder: impl Into<String>) -> Self {
        let (token, holder) = (token.into(), holder.into());
        Self { token, holder, protocol: WORKER_PROTOCOL, input_page: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeaseReply {
    /// Count `lease_ms` from before the request was sent. Report with the latest `proof`.
    Granted {
        proof: String,
        lease_ms: i64,
    },
    /// Do not start the job. If it has started, stop it and report `failed` with the last proof.
    Refused {
        reason: String,
    },
    Inputs(Vec<InputOutput>),
}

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
    async fn write(
        &self,
        store: &impl Store,
        key: &Key,
        expected: Option<u64>,
        now: Instant,
    ) -> Result<(), Error> {
        let mut guard = chunks::split(key, &codec::to_json(self), Some(now + KEPT_FOR)).remove(0);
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
pub(crate) async fn revoke(store: &impl Store, key: &Key, now: Instant) -> Result<Vec<u8>, Error> {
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
        if let Some(page) = request.input_page {
            let item = store.get(&[keys::inputs(&signer.output_id(&token), page)]).await?.pop();
            return match item.flatten() {
                Some(item) => Ok(LeaseReply::Inputs(table::whole(&item)?)),
                None => refuse("its inputs are no longer kept"),
            };
        }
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
                // Not a refusal, on which the worker would delete the job's message. It may still
                // renew what it claimed before the stack was upgraded.
                None if request.protocol < WORKER_PROTOCOL => return Err(Error::OutdatedWorker),
                None => (now, now),
                Some(lease) if lease.revoked => return refuse("the attempt was withdrawn"),
                Some(lease) if lease.holder != holder => {
                    return refuse("another worker has claimed the attempt");
                }
                Some(lease) if lease.expires_at < now => return refuse("the lease has run out"),
                Some(lease) => (lease.claimed_at, lease.expires_at),
            };
        let expires_at = held_until.max(now + self.length);
        let lease = Lease { holder, claimed_at, expires_at, revoked: false };
        lease.write(store, &key, stored.map(|item| item.version), now).await?;
        let proof = signer.write_proof(&token, expires_at);
        Ok(LeaseReply::Granted { proof, lease_ms: self.length.0 })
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
