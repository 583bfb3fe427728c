//! JSON Schemas for editors. They catch mistakes of shape; only the parser checks meaning.

use serde_json::{Value, json};

use super::{job::READS, needs::MATCHES, pipeline::CATCH_UPS};
use crate::{launch::SERVICES, limits};

/// For a file with `pipeline:`.
pub fn pipeline() -> Value {
    let keys = json!({
        "pipeline": about("The pipeline's name.", name()),
        "schedule": {
            "description": "How time is cut into periods: hourly, daily, weekly, monthly, `every 15m` or five-field cron.",
            "type": "string",
            "examples": ["hourly", "daily", "weekly", "monthly", "every 15m", "30 2 * * *"],
        },
        "timezone": text("An IANA zone such as Europe/Berlin. The default is UTC."),
        "weekdays": about("Only these days have periods: [mon, wed] or mon-fri.", one_or_more(json!({ "type": "string" }))),
        "holidays": about("Dates that have no periods.", one_or_more(json!({ "type": ["string", "integer"] }))),
        "start_after": duration("A period opens this long after it ends."),
        "spread": duration("Adds a stable offset below this to start_after, so that pipelines do not start together."),
        "since": { "description": "No period starts before this date or time.", "type": ["string", "integer"] },
        "overlap": flag("false: a run waits until the previous one has ended."),
        "catch_up": choice("Which periods open after a pause or an outage. The default is all.", CATCH_UPS),
        "manual": flag("true: periods open only on request."),
        "shell": shell(),
        "owner": about("The team that alerts are routed to.", name()),
        "description": description(),
        "pools": pools(),
        "jobs": by_name("The jobs, by name.", job()),
        "baselines": by_name("Deadlines, by name.", baseline()),
    });
    document("Tidegate pipeline", mapping(keys, &["pipeline", "schedule", "jobs"]))
}

/// For `tidegate.yaml`.
pub fn shared() -> Value {
    let keys = json!({
        "pools": pools(),
        "shell": shell(),
        "retention": duration("How long a run is kept after its last change."),
        "redo_window": duration("After corrected data, runs opened within this time are redone."),
        "unclaimed_after": duration("How long a job may wait for a worker before an alert."),
        "slow_after": duration("A job is not called slow before it has run this long."),
        "slow_by": duration("How far over its mean a job must be to be called slow."),
    });
    document("Tidegate shared settings", mapping(keys, &[]))
}

fn job() -> Value {
    let mut keys = json!({
        "run": { "description": "A shell command, run by a worker.", "type": ["string", "boolean", "number"] },
        "external": { "description": "The job runs elsewhere: true if it posts its own event, or the native event that reports it.", "type": ["boolean", "object"] },
        "message": { "description": "Any value, queued as JSON for your own consumer." },
        "queue": text("The name or URL of the SQS queue for `message`."),
        "needs": about("The job's inputs: job, pipeline.job, job@-1, or all.", one_or_more(json!({ "anyOf": [reference(), need()] }))),
        "uses": about("Slots per pool. The default is {default: 1}.", json!({ "anyOf": [by_name("Slots per pool.", slots()), one_or_more(name())] })),
        "estimate": duration("The job's cost until it has history."),
        "timeout": duration("How long an attempt may take. The default is 12h."),
        "retries": about("Further attempts after a failure.", whole(0, limits::MAX_RETRIES)),
        "retry_delay": duration("The wait before the first retry; it doubles each time."),
        "always": flag("true: the job runs once its inputs have ended, however they ended."),
        "safe_to_duplicate": flag("true: an attempt that hangs may be raced by a second."),
        "bi_import": flag("Whether the job publishes data to people. `needs: all` implies it."),
        "reads": choice("What a BI import reads. With all, the default, it never runs beside its sources in any period.", READS),
        "shell": shell(),
        "early": flag("true: an external job's success counts even before its period has ended."),
        "renamed_from": about("Earlier names, whose history the job keeps.", one_or_more(name())),
        "shards": { "description": "Splits the job into one for each name.", "type": "array", "items": name(), "minItems": 1 },
        "description": description(),
    });
    for service in SERVICES {
        keys[service] = json!({ "description": format!("Tidegate starts and follows a `{service}` job."), "type": ["object", "string"] });
    }
    mapping(keys, &[])
}

fn need() -> Value {
    let keys = json!({
        "job": reference(),
        "match": choice("Which upstream periods are needed: all that overlap, or the latest that have ended.", MATCHES),
        "optional_until": moment("From then on the job goes ahead without this input, marked degraded."),
    });
    mapping(keys, &["job"])
}

fn baseline() -> Value {
    let keys = json!({
        "jobs": about("The jobs that must have succeeded.", one_or_more(reference())),
        "by": moment("The deadline."),
        "margin": duration("The alert time is this long before the deadline."),
        "priority": about("Higher is served first.", whole(1, limits::MAX_BASELINE_PRIORITY.into())),
        "owner": about("Overrides the pipeline's owner.", name()),
        "description": description(),
    });
    mapping(keys, &["jobs", "by"])
}

fn pool() -> Value {
    let keys = json!({
        "slots": about("The pool's size.", slots()),
        "starts_per_second": about("At most this many starts in any second.", slots()),
    });
    mapping(keys, &["slots"])
}

fn pools() -> Value {
    by_name("Pools of slots, by name.", json!({ "anyOf": [slots(), pool()] }))
}

fn document(title: &str, mut schema: Value) -> Value {
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = title.into();
    schema
}

fn mapping(keys: Value, required: &[&str]) -> Value {
    json!({
        "type": "object",
        "properties": keys,
        "required": required,
        "patternProperties": { "^x-": {} },
        "additionalProperties": false,
    })
}

fn by_name(description: &str, value: Value) -> Value {
    json!({ "description": description, "type": "object", "propertyNames": name(), "additionalProperties": value })
}

fn one_or_more(item: Value) -> Value {
    json!({ "anyOf": [item, { "type": "array", "items": item }] })
}

fn about(description: &str, mut schema: Value) -> Value {
    schema["description"] = description.into();
    schema
}

/// Editors read `2024` and `true` as a number and a flag; to Tidegate they are text.
fn reference() -> Value {
    json!({ "type": ["string", "number", "boolean"] })
}

fn name() -> Value {
    let mut schema = reference();
    schema["pattern"] = format!("^[A-Za-z0-9_-]{{1,{}}}$", limits::MAX_NAME_CHARS).into();
    schema
}

fn choice<T>(description: &str, choices: &[(&str, T)]) -> Value {
    let words: Vec<_> = choices.iter().map(|(word, _)| word).collect();
    json!({ "description": description, "enum": words })
}

fn whole(least: u32, most: u32) -> Value {
    json!({ "type": "integer", "minimum": least, "maximum": most })
}

fn slots() -> Value {
    whole(1, limits::MAX_POOL_SLOTS)
}

fn text(description: &str) -> Value {
    json!({ "description": description, "type": "string" })
}

fn flag(description: &str) -> Value {
    json!({ "description": description, "type": "boolean" })
}

fn duration(description: &str) -> Value {
    text(&format!("{description} A duration such as 90s, 10m or 1h30m."))
}

fn moment(description: &str) -> Value {
    text(&format!(
        "{description} A local time such as \"06:00\", or a duration from the period's end."
    ))
}

fn shell() -> Value {
    text("The program and flags that run the text of `run`. The default is bash -e -o pipefail.")
}

fn description() -> Value {
    text("A note for people. Tidegate ignores it.")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use crate::project::{job, needs, pipeline, shared};

    #[test]
    fn schemas_have_the_keys_that_the_parser_reads() {
        for (schema, keys) in [
            (super::pipeline(), pipeline::KEYS),
            (super::baseline(), pipeline::BASELINE_KEYS),
            (super::job(), &job::KEYS),
            (super::need(), needs::KEYS),
            (super::shared(), shared::KEYS),
            (super::pool(), shared::POOL_KEYS),
        ] {
            let described = schema["properties"].as_object().unwrap().keys().map(String::as_str);
            assert_eq!(described.collect::<BTreeSet<_>>(), keys.iter().copied().collect());
        }
    }
}
