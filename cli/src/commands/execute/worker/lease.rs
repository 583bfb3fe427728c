//! Holding one attempt's lease.

use std::{sync::Mutex, time::Duration};

use anyhow::{Result, bail};
use tidegate_aws::Stack;
use tidegate_local::runner::STOP_GRACE;
use tidegate_model::Millis;
use tidegate_runtime::lease::{LeaseReply, LeaseRequest};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::warn;
use crate::backend::random_id;

const CLAIM_TRIES: u32 = 6;

pub struct Lease {
    stack: Stack,
    request: LeaseRequest,
    grant: Mutex<Grant>,
}

#[derive(Clone)]
struct Grant {
    proof: String,
    /// Before the request was sent, so our view of the lease never outlasts the stack's.
    from: Instant,
    length: Duration,
}

impl Grant {
    fn stop_grace(&self) -> Duration {
        STOP_GRACE.min(self.length / 8)
    }

    /// The last moment to begin stopping the job, for it to be dead well before the lease ends.
    fn safe_until(&self) -> Instant {
        self.from + self.length - self.stop_grace() * 2
    }
}

impl Lease {
    /// The inner error is the reason for a refusal.
    pub async fn claim(stack: &Stack, token: &str) -> Result<Result<Self, String>> {
        let holder =
            format!("{}/{}/{}", super::attempt::machine(), std::process::id(), random_id()?);
        let request = LeaseRequest::new(token, holder);
        let mut tries = 1;
        loop {
            match ask(stack, &request).await {
                // A grant that took this long to come leaves no time to renew it.
                Ok(Ok(grant)) if grant.from.elapsed() > grant.length / 2 && tries < CLAIM_TRIES => {
                }
                Ok(Ok(grant)) if Instant::now() >= grant.safe_until() => {
                    return Ok(Err("the lease ran out before it arrived".into()));
                }
                Ok(answer) => {
                    let held =
                        |grant| Self { stack: stack.clone(), request, grant: Mutex::new(grant) };
                    return Ok(answer.map(held));
                }
                Err(error) if tries == CLAIM_TRIES => return Err(error),
                Err(_) => sleep(Duration::from_millis(50 << tries)).await,
            }
            tries += 1;
        }
    }

    fn grant(&self) -> std::sync::MutexGuard<'_, Grant> {
        self.grant.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn proof(&self) -> String {
        self.grant().proof.clone()
    }

    /// How long the job may take to stop once [`Self::keep`] has returned.
    pub fn stop_grace(&self) -> Duration {
        self.grant().stop_grace()
    }

    /// Renews for as long as it can, and then says why the job must stop.
    pub async fn keep(&self) -> String {
        loop {
            let grant = self.grant().clone();
            sleep_until(grant.from + grant.length / 3).await;
            match timeout_at(grant.safe_until(), self.renew(grant.length)).await {
                Ok(Ok(renewed)) => *self.grant() = renewed,
                Ok(Err(reason)) => return reason,
                Err(_) => return "the worker could not renew its lease in time".into(),
            }
        }
    }

    async fn renew(&self, length: Duration) -> Result<Grant, String> {
        loop {
            match ask(&self.stack, &self.request).await {
                Ok(answer) => return answer,
                Err(error) => warn(format_args!("cannot renew a lease yet: {error}")),
            }
            sleep(length / 30).await;
        }
    }
}

async fn ask(stack: &Stack, request: &LeaseRequest) -> Result<Result<Grant, String>> {
    let from = Instant::now();
    Ok(match stack.lease(request).await? {
        LeaseReply::Granted { proof, lease_ms } => {
            Ok(Grant { proof, from, length: Millis(lease_ms).to_std() })
        }
        LeaseReply::Refused { reason } => Err(reason),
        LeaseReply::Inputs(_) => bail!("the lease function answered a claim with inputs"),
    })
}
