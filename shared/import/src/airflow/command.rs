//! Translates a `BashOperator` into a command, with variables in place of its Jinja.

use tidegate_model::limits::MAX_PAYLOAD_BYTES;

use super::{
    context::Named,
    dag::{Datum, Task},
};
use crate::{
    draft::Job,
    secrets,
    shell::{self, Bound, Piece, Scrubber},
};

/// The command, or why there is none.
pub fn bash(task: &Task, named: &Named, job: &mut Job) -> Result<String, String> {
    let setting =
        task.settings.get("bash_command").ok_or("the source does not give its command")?;
    let script = setting.value.text().ok_or("its `bash_command` could not be resolved")?;
    if script.ends_with(".sh") || script.ends_with(".bash") {
        return Err("its `bash_command` names a template file".into());
    }
    let scrubber = Scrubber::new(&named.pipeline, &job.name, &named.dag.secrets);
    let mut template = Template { task, named, scrubber, uses_dates: false };
    let mut lines = template.preamble()?;
    lines.push(shell::bash(&template.fill(&dedented(script))?));
    let command = lines.join("\n");
    if command.len() > MAX_PAYLOAD_BYTES || command.contains('\0') {
        return Err("its command is too long, or is not text".into());
    }
    template.scrubber.report(job, &setting.place);
    if template.uses_dates && named.timing.is_assumed {
        job.notes.push(named.dag.place.note(
            "dates in commands are Airflow 2's, the start of the period; for Airflow 3, import with `--airflow-version 3`",
        ));
    }
    Ok(command)
}

/// Without the indentation of the Python around it, unless that could be a part of the data.
fn dedented(script: &str) -> String {
    let closes_quotes =
        |line: &str| ['\'', '"'].iter().all(|mark| line.matches(*mark).count().is_multiple_of(2));
    if script.contains("<<")
        || script.trim_end().ends_with('\\')
        || !script.lines().all(closes_quotes)
    {
        return script.into();
    }
    shell::dedent(script).trim().into()
}

struct Template<'a> {
    task: &'a Task,
    named: &'a Named<'a>,
    scrubber: Scrubber<'a>,
    uses_dates: bool,
}

impl Template<'_> {
    /// The lines that stand for `env` and `cwd`.
    fn preamble(&mut self) -> Result<Vec<String>, String> {
        let mut lines = Vec::new();
        let variables = match self.task.settings.value("env") {
            Datum::None => &[][..],
            Datum::Map(variables) => variables,
            _ => return Err("its `env` could not be resolved".into()),
        };
        for (name, value) in variables {
            if shell::variable(name) != *name {
                return Err("its `env` has a name that a shell cannot set".into());
            }
            let value = match value.text() {
                Some(text) if !secrets::is_secret_name(name) => self.fill(text)?,
                _ => vec![self.scrubber.require(name.clone())],
            };
            lines.push(format!("export {name}={}", shell::word(&value)));
        }
        if let Some(folder) = self.task.settings.get("cwd") {
            let folder = folder.value.text().ok_or("its `cwd` could not be resolved")?;
            lines.push(format!("cd -- {} || exit", shell::word(&self.fill(folder)?)));
        }
        Ok(lines)
    }

    fn fill(&mut self, text: &str) -> Result<Vec<Piece>, String> {
        if text.len() > MAX_PAYLOAD_BYTES {
            return Err("its command is too long".into());
        }
        if text.contains("{%") || (text.contains("{#") && text.contains("#}")) {
            return Err("its command has Jinja statements".into());
        }
        let mut pieces = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("{{") {
            let (expression, after) =
                after.split_once("}}").ok_or("its command has an open `{{`")?;
            let filled = self.expression(expression.trim()).ok_or_else(|| {
                // Only the name, because the arguments may be secret.
                let name = expression
                    .trim()
                    .split(|c: char| !c.is_alphanumeric() && !"._".contains(c))
                    .next();
                format!("its command has Jinja with no equivalent (`{}`)", name.unwrap_or_default())
            })?;
            pieces.push(Piece::Text(before.into()));
            pieces.extend(filled);
            rest = after;
        }
        pieces.push(Piece::Text(rest.into()));
        Ok(self.scrubber.scrub(&pieces))
    }

    fn expression(&mut self, expression: &str) -> Option<Vec<Piece>> {
        if let Some(name) = expression.strip_prefix("params.") {
            return Some(vec![self.parameter(name)?]);
        }
        let logical = self.named.timing.logical;
        let expression = expression.strip_prefix("dag_run.").unwrap_or(expression);
        let (name, style) =
            expression.split_at(expression.find(['.', '|', ' ']).unwrap_or(expression.len()));
        let (bound, style) = match (name, style.trim()) {
            ("task_instance_key_str", "") => {
                let ids = Piece::Text(format!("{}__{}__", self.named.dag.id, self.task.id));
                return Some([vec![ids], self.expression("ds_nodash")?].concat());
            }
            ("dag", ".dag_id") => return Some(vec![Piece::Text(self.named.dag.id.clone())]),
            ("task" | "ti", ".task_id") => return Some(vec![Piece::Text(self.task.id.clone())]),
            ("ds" | "ds_nodash" | "ts" | "ts_nodash", "") => (logical, name),
            ("logical_date" | "execution_date" | "data_interval_start", style) => (logical, style),
            ("data_interval_end", style) => (Bound::End, style),
            _ => return None,
        };
        self.uses_dates |= name != "data_interval_end";
        bound.formatted(match style.trim_start_matches(['|', ' ']) {
            "ds" => "%Y-%m-%d",
            "ds_nodash" => "%Y%m%d",
            "" | "ts" | ".isoformat()" => "%Y-%m-%dT%H:%M:%S+00:00",
            "ts_nodash" => "%Y%m%dT%H%M%S",
            call => {
                let format = call.strip_prefix(".strftime(")?.strip_suffix(')')?;
                let format = format.strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])?;
                Some(format).filter(|format| !format.contains(['\'', '"', '\\']))?
            }
        })
    }

    fn parameter(&mut self, name: &str) -> Option<Piece> {
        let own = Some(self.task.settings.value("params")).filter(|own| **own != Datum::Unknown)?;
        let value = own.field(name).or(self.named.dag.settings.value("params").field(name))?;
        if secrets::is_secret_name(name) {
            return Some(self.scrubber.secret());
        }
        match value.field("default").or(value.field("0")).unwrap_or(value) {
            Datum::Text(text) => Some(Piece::Text(text.clone())),
            Datum::Number(number) => Some(Piece::Text(number.to_string())),
            _ => None,
        }
    }
}
