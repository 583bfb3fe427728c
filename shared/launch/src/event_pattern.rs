//! The EventBridge pattern that brings bound jobs' events to a stack.

use serde_json::{Value, json};
use tidegate_model::{Kind, Project, launch::Source};

/// `None` if no job needs a rule.
pub fn event_pattern(project: &Project) -> Option<Value> {
    let mut choices = Vec::new();
    for job in project.pipelines.iter().flat_map(|pipeline| &pipeline.jobs) {
        let Kind::External { binding: Some(binding) } = &job.kind else { continue };
        let name = binding.bare_name();
        let (kind, detail) = match binding.source {
            Source::Glue => ("Glue Job State Change", json!({"jobName": [name]})),
            Source::Batch => {
                let definition = json!([{"wildcard": format!("*/{name}:*")}]);
                ("Batch Job State Change", json!({"jobDefinition": definition}))
            }
            Source::StepFunction => {
                let machine = json!([{"suffix": format!(":stateMachine:{name}")}]);
                ("Step Functions Execution Status Change", json!({"stateMachineArn": machine}))
            }
            Source::S3 => {
                let key = Some(binding.key_prefix())
                    .filter(|it| !it.is_empty())
                    .map(|it| json!([{"prefix": it}]));
                (
                    "Object Created",
                    json!({"bucket": {"name": [binding.name]}, "object": {"key": key}}),
                )
            }
            // Its destination is the events topic itself.
            Source::Lambda => continue,
        };
        let choice = crate::remote::pruned(json!({"detail-type": [kind], "detail": detail}));
        if !choices.contains(&choice) {
            choices.push(choice);
        }
    }
    // `$or` needs two choices or more.
    let mut pattern = if choices.len() > 1 { json!({"$or": choices}) } else { choices.pop()? };
    pattern["source"] = json!(["aws.batch", "aws.glue", "aws.s3", "aws.states"]);
    Some(pattern)
}
