//! The Redshift Data API. `ClientToken` makes a start safe to repeat for eight hours.

use serde_json::{Value, json};
use tidegate_aws::signed;
use tidegate_model::launch::{Redshift, Warehouse};

use super::Service;
use crate::{
    attempt::Attempt,
    remote::{Answer, Outcome, Run, Started, failure, pruned, text},
};

async fn call(attempt: &Attempt, name: &str, body: Value) -> Answer<Value> {
    let service = signed::Service::new("Redshift Data", "redshift-data");
    attempt.call(service, "RedshiftData", name, body).await
}

impl Service for Redshift {
    const SENDS_EVENTS: bool = true;

    async fn start(&self, attempt: &Attempt) -> Answer<Started> {
        let values = attempt.fill(&self.parameters)?;
        if let Some((name, _)) = values.iter().find(|(_, value)| value.is_empty()) {
            return Err(format!("the parameter `{name}` is empty, which Redshift refuses").into());
        }
        let values = values.iter().map(|(name, value)| json!({"name": name, "value": value}));
        let mut body = json!({
            "Sql": self.sql,
            "Parameters": values.collect::<Vec<_>>(),
            "Database": self.database,
            "DbUser": self.db_user,
            "SecretArn": self.secret_arn,
            "ClientToken": attempt.name(),
            "StatementName": attempt.name(),
            "WithEvent": true,
        });
        match &self.warehouse {
            Warehouse::Cluster(name) => body["ClusterIdentifier"] = name.as_str().into(),
            Warehouse::Workgroup(name) => body["WorkgroupName"] = name.as_str().into(),
        }
        attempt.started(&call(attempt, "ExecuteStatement", body).await?["Id"])
    }

    async fn find(&self, attempt: &Attempt) -> Answer<Option<Run>> {
        let body = json!({"StatementName": attempt.name(), "Status": "ALL"});
        Ok(attempt.run(&call(attempt, "ListStatements", body).await?["Statements"][0]["Id"]))
    }

    async fn poll(&self, attempt: &Attempt, run: &Run) -> Answer<Option<Outcome>> {
        let reply = call(attempt, "DescribeStatement", json!({"Id": run.id})).await?;
        Ok(match text(&reply["Status"]) {
            "FINISHED" => {
                let rows = reply["ResultRows"].as_u64();
                Some(Ok(pruned(json!({"statement_id": run.id, "rows": rows}))))
            }
            state @ ("FAILED" | "ABORTED") => failure(state, &[&reply["Error"]]),
            _ => None,
        })
    }

    async fn stop(&self, attempt: &Attempt, run: &Run) -> Answer<()> {
        call(attempt, "CancelStatement", json!({"Id": run.id})).await.map(drop)
    }

    fn log_link(&self, attempt: &Attempt, _run: Option<&Run>) -> Option<String> {
        attempt.console("redshiftv2/home", "queries")
    }
}
