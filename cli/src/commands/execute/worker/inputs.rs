//! Inputs that were too many for a job's message. The lease function hands them out in pages.

use anyhow::{Result, bail};
use tidegate_aws::Stack;
use tidegate_model::Release;
use tidegate_runtime::lease::{LeaseReply, LeaseRequest};

/// The inner error is the stack's refusal.
pub async fn fetch(stack: &Stack, release: &mut Release) -> Result<Result<(), String>> {
    for page in 0..release.input_pages.take().unwrap_or(0) {
        let request =
            LeaseRequest { input_page: Some(page), ..LeaseRequest::new(&release.token, "") };
        match stack.lease(&request).await? {
            LeaseReply::Inputs(inputs) => release.inputs.extend(inputs),
            LeaseReply::Refused { reason } => return Ok(Err(reason)),
            LeaseReply::Granted { .. } => {
                bail!("the stack's lease function is too old to have them")
            }
        }
    }
    Ok(Ok(()))
}
