//! Athena. `ClientRequestToken` makes a start safe to repeat.

use serde_json::{Value, json};
use tidegate_aws::signed;
use tidegate_model::launch::Athena;

use super::Service;
use crate::{
    attempt::Attempt,
    remote::{Answer, Outcome, Run, Started, failure, items, pruned, text},
};

async fn call(attempt: &Attempt, name: &str, body: Value) -> Answer<Value> {
    let service = signed::Service::new("Athena", "athena");
    attempt.call(service, "AmazonAthena", name, body).await
}

/// Athena reads each parameter as an SQL expression, so text must arrive as a quoted literal.
fn literal(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(format!("'{}'", text.replace('\'', "''"))),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        Value::Null => Err("a value in `parameters` is null".into()),
        _ => literal(&value.to_string().into()),
    }
}

impl Service for Athena {
    const SENDS_EVENTS: bool = true;

    async fn start(&self, attempt: &Attempt) -> Answer<Started> {
        let values = self.parameters.as_ref().map(|it| it.fill(&attempt.release)).transpose()?;
        let values = values.unwrap_or_default();
        let body = json!({
            "QueryString": self.sql,
            "ExecutionParameters": items(&values).iter().map(literal).collect::<Result<Vec<_>, _>>()?,
            "ClientRequestToken": attempt.name(),
            "WorkGroup": self.workgroup,
            "QueryExecutionContext": {"Database": self.database, "Catalog": self.catalog},
            "ResultConfiguration": {"OutputLocation": self.output},
        });
        attempt.started(&call(attempt, "StartQueryExecution", body).await?["QueryExecutionId"])
    }

    async fn poll(&self, attempt: &Attempt, run: &Run) -> Answer<Option<Outcome>> {
        let reply = call(attempt, "GetQueryExecution", json!({"QueryExecutionId": run.id})).await?;
        let query = &reply["QueryExecution"];
        Ok(match text(&query["Status"]["State"]) {
            "SUCCEEDED" => {
                let location = &query["ResultConfiguration"]["OutputLocation"];
                Some(Ok(pruned(json!({"query_execution_id": run.id, "output_location": location}))))
            }
            state @ ("FAILED" | "CANCELLED") => {
                failure(state, &[&query["Status"]["StateChangeReason"]])
            }
            _ => None,
        })
    }

    async fn stop(&self, attempt: &Attempt, run: &Run) -> Answer<()> {
        call(attempt, "StopQueryExecution", json!({"QueryExecutionId": run.id})).await.map(drop)
    }

    fn log_link(&self, attempt: &Attempt, run: Option<&Run>) -> Option<String> {
        attempt.console("athena/home", &format!("/query-editor/history/{}", run?.id))
    }
}
