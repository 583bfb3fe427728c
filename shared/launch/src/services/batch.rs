//! Batch. It has no token, so each job has the attempt's name.

use serde_json::{Value, json};
use tidegate_aws::signed::{self, Method, Request};
use tidegate_model::launch::Batch;

use super::{LISTING_DELAY, STOP_REASON, Service, container};
use crate::{
    attempt::Attempt,
    aws::MAX_PAGES,
    remote::{Answer, Outcome, Run, Started, failure, pruned, text},
};

/// Spreads the baseline priorities 0 to 8 over Batch's 0 to 9,999.
const PRIORITY_STEP: u32 = 1000;

async fn call(attempt: &Attempt, name: &str, body: Value) -> Answer<Value> {
    let path = format!("/v1/{}", name.to_lowercase());
    let request = Request::new(signed::Service::new("Batch", "batch"), Method::POST, path);
    Ok(attempt.send(&request.json(&pruned(body)), &format!("call {name}")).await?.json())
}

impl Service for Batch {
    const SENDS_EVENTS: bool = true;

    async fn start(&self, attempt: &Attempt) -> Answer<Started> {
        let priority = u32::from(attempt.release.baseline_priority) * PRIORITY_STEP;
        let body = json!({
            "jobName": attempt.name(),
            "jobQueue": self.queue,
            "jobDefinition": self.definition,
            "parameters": attempt.fill(&self.parameters)?,
            "containerOverrides": container::overrides(attempt, &self.command, &self.environment)?,
            "shareIdentifier": self.share,
            "schedulingPriorityOverride": self.share.as_ref().map(|_| priority),
        });
        attempt.started(&call(attempt, "SubmitJob", body).await?["jobId"])
    }

    async fn find(&self, attempt: &Attempt) -> Answer<Option<Run>> {
        let filters = json!([{"name": "JOB_NAME", "values": [attempt.name()]}]);
        let mut next = Value::Null;
        for _ in 0..MAX_PAGES {
            let body = json!({"jobQueue": self.queue, "filters": filters, "nextToken": next});
            let mut page = call(attempt, "ListJobs", body).await?;
            next = page["nextToken"].take();
            let run = attempt.run(&page["jobSummaryList"][0]["jobId"]);
            if run.is_some() || next.is_null() {
                return Ok(run);
            }
        }
        Err(format!("{} has too many jobs to tell whether this one started", self.queue).into())
    }

    async fn poll(&self, attempt: &Attempt, run: &Run) -> Answer<Option<Outcome>> {
        let reply = call(attempt, "DescribeJobs", json!({"jobs": [run.id]})).await?;
        let job = &reply["jobs"][0];
        Ok(match text(&job["status"]) {
            "SUCCEEDED" => Some(Ok(json!({"job_id": run.id}))),
            "FAILED" => {
                let code =
                    job["container"]["exitCode"].as_i64().map(|it| format!("exit code {it}"));
                failure(
                    "FAILED",
                    &[&job["statusReason"], &json!(code), &job["container"]["reason"]],
                )
            }
            "" if attempt.now > run.since + LISTING_DELAY => {
                failure("Batch no longer knows the job", &[])
            }
            _ => None,
        })
    }

    async fn stop(&self, attempt: &Attempt, run: &Run) -> Answer<()> {
        call(attempt, "TerminateJob", json!({"jobId": run.id, "reason": STOP_REASON}))
            .await
            .map(drop)
    }

    fn log_link(&self, attempt: &Attempt, run: Option<&Run>) -> Option<String> {
        attempt.console("batch/home", &format!("jobs/detail/{}", run?.id))
    }
}
