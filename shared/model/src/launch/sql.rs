//! Settings of the services that run SQL. Values reach it only as the service's own parameters.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Json, Template,
    fields::{Fields, Shape},
    template::{is_parameter, names},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Athena {
    pub sql: String,
    /// A list, with one value for each `?`.
    pub parameters: Option<Json>,
    pub workgroup: String,
    pub database: Option<String>,
    pub catalog: Option<String>,
    /// The `s3://` folder for results, where the workgroup names none.
    pub output: Option<String>,
}

impl Athena {
    pub(super) fn read(fields: &mut Fields) -> Self {
        let workgroup = fields.name("workgroup", Shape::with("-_."));
        let athena = Self {
            sql: sql(fields, "write `?` there, and list the value under `parameters`"),
            parameters: fields.json("parameters"),
            workgroup: workgroup.unwrap_or_else(|| "primary".into()),
            database: fields.name("database", Shape::WORD),
            catalog: fields.name("catalog", Shape::with("-_@/:")),
            output: fields.name("output", Shape::with("-_./:=")),
        };
        if athena.output.as_ref().is_some_and(|output| !output.starts_with("s3://")) {
            fields.refuse(&["output"], "`output` must start with s3://", None);
        }
        let given = match &athena.parameters {
            None => 0,
            Some(Json(Value::Array(values))) => values.len(),
            Some(_) => {
                fields.refuse(&["parameters"], "Athena's `parameters` must be a list", None);
                return athena;
            }
        };
        let wanted = question_marks(&athena.sql);
        let is_prepared = athena.sql.trim_start().to_uppercase().starts_with("EXECUTE");
        if wanted != given && !is_prepared && !athena.sql.is_empty() {
            let message = format!("the SQL has {wanted} `?` but `parameters` has {given}");
            fields.refuse(&["sql"], message, Some("a `?` inside quotes is not a parameter"));
        }
        athena
    }
}

/// Counts the `?` outside quotes and comments.
fn question_marks(mut sql: &str) -> usize {
    const SKIPPED: [(&str, &str); 5] =
        [("'", "'"), ("\"", "\""), ("`", "`"), ("--", "\n"), ("/*", "*/")];
    let mut count = 0;
    while let Some(first) = sql.chars().next() {
        sql = match SKIPPED.iter().find(|(open, _)| sql.starts_with(open)) {
            Some((open, close)) => sql[open.len()..].split_once(close).map_or("", |(_, rest)| rest),
            None => &sql[first.len_utf8()..],
        };
        count += usize::from(first == '?');
    }
    count
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Redshift {
    pub sql: String,
    /// A value for each `:name`.
    pub parameters: BTreeMap<String, Template>,
    pub database: String,
    pub warehouse: Warehouse,
    pub db_user: Option<String>,
    /// Redshift reads this secret itself.
    pub secret_arn: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Warehouse {
    Cluster(String),
    Workgroup(String),
}

impl Redshift {
    pub(super) fn read(fields: &mut Fields) -> Self {
        let warehouse = match fields.one_of(&["cluster", "workgroup"]) {
            Some(key @ "workgroup") => Warehouse::Workgroup(
                fields.resource(key, Shape::WORD.or_arn("redshift-serverless")),
            ),
            _ => Warehouse::Cluster(fields.name("cluster", Shape::WORD).unwrap_or_default()),
        };
        let redshift = Self {
            sql: sql(fields, "write `:name` there, and give the value under `parameters`"),
            parameters: fields.templates("parameters"),
            database: fields.required_name("database", Shape::with("-_.+@$")),
            db_user: fields.name("db_user", Shape::with("-_.+@$")),
            secret_arn: fields.name("secret_arn", Shape::WORD.or_arn("secretsmanager")),
            warehouse,
        };
        if redshift.secret_arn.as_ref().is_some_and(|arn| !arn.starts_with("arn:")) {
            fields.refuse(&["secret_arn"], "`secret_arn` must be an ARN", None);
        }
        let is_serverless = matches!(redshift.warehouse, Warehouse::Workgroup(_));
        if redshift.db_user.is_some() && (is_serverless || redshift.secret_arn.is_some()) {
            let message = "`db_user` goes only with `cluster`, and not with `secret_arn`";
            fields.refuse(&["db_user"], message, None);
        }
        for name in redshift.parameters.keys() {
            fields.check(&["parameters", name], name, Shape::with("_"));
        }
        redshift
    }
}

/// The statement is sent as written, so a `{period}` in it would quietly match nothing.
fn sql(fields: &mut Fields, hint: &str) -> String {
    let sql = fields.require("sql").text("sql").unwrap_or_default();
    let packed = sql.replace("{{ ", "{").replace(" }}", "}");
    // `${year}` is how Athena's partition projection spells its own placeholders.
    let packed = packed.replace("${", "");
    if let Some(name) = names(&packed).find(|name| is_parameter(name) || *name == "ds") {
        fields.refuse(&["sql"], format!("`{{{name}}}` is not filled in inside SQL"), Some(hint));
    }
    sql
}
