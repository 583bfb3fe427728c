//! Translates a `BashOperator` into a command, with variables in place of its Jinja.

use std::collections::BTreeMap;

use tidegate_model::{
    environment::{OWN_VARIABLES, is_variable_name},
    launch::escaped,
    limits::MAX_PAYLOAD_BYTES,
};

use super::{
    context::Named,
    dag::{Datum, Task},
};
use crate::{
    draft::{Job, Variable},
    secrets,
    shell::{self, Bound, Piece, Scrubber},
};

/// Together they keep a pipeline's `params` within their limit.
const MAX_PARAMETERS: usize = 16;
const MAX_PARAMETER_BYTES: usize = 120;

/// The command, or why there is none.
pub fn bash(task: &Task, named: &Named, job: &mut Job) -> Result<String, String> {
    let setting =
        task.settings.get("bash_command").ok_or("the source does not give its command")?;
    let script = setting.value.text().ok_or("its `bash_command` could not be resolved")?;
    if script.ends_with(".sh") || script.ends_with(".bash") {
        return Err("its `bash_command` names a template file".into());
    }
    let scrubber = Scrubber::new(&named.pipeline, &job.name, &named.dag.secrets);
    let mut template = Template {
        task,
        named,
        scrubber,
        uses_dates: false,
        env: BTreeMap::new(),
        dir: None,
        params: BTreeMap::new(),
    };
    let mut lines = template.preamble()?;
    lines.push(shell::bash(&template.fill(&dedented(script))?));
    let command = lines.join("\n");
    // The debug form is no shorter than the stored one, which the limit is for.
    let bytes = command.len() + format!("{:?}", template.env).len();
    if bytes > MAX_PAYLOAD_BYTES || command.contains('\0') {
        return Err("its command is too long, or is not text".into());
    }
    (job.env, job.dir, job.params) = (template.env, template.dir, template.params);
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
    env: BTreeMap<String, Variable>,
    dir: Option<String>,
    params: BTreeMap<String, String>,
}

impl Template<'_> {
    /// Takes `env` and `cwd`, and gives shell lines for what the job's own keys cannot say.
    fn preamble(&mut self) -> Result<Vec<String>, String> {
        let mut lines = Vec::new();
        let variables = match self.task.settings.value("env") {
            Datum::None => &[][..],
            Datum::Map(variables) => variables,
            _ => return Err("its `env` could not be resolved".into()),
        };
        for (name, value) in variables {
            if !is_variable_name(name) {
                return Err("its `env` has a name that a shell cannot set".into());
            }
            if secrets::is_secret_name(name) && !OWN_VARIABLES.contains(&name.as_str()) {
                self.scrubber.require(name.clone());
                continue;
            }
            let value = match value.text() {
                Some(text) => self.fill(text)?,
                None => vec![self.scrubber.require(name.clone())],
            };
            match self.as_template(&value).filter(|_| !OWN_VARIABLES.contains(&name.as_str())) {
                Some(text) => _ = self.env.insert(name.clone(), Variable::Template(text)),
                None => lines.push(format!("export {name}={}", shell::word(&value))),
            }
        }
        if let Some(folder) = self.task.settings.get("cwd") {
            let folder = folder.value.text().ok_or("its `cwd` could not be resolved")?;
            let pieces = self.fill(folder)?;
            let is_plain = pieces.iter().all(|piece| matches!(piece, Piece::Text(_)));
            if is_plain && shell::quote(folder) == folder && !folder.starts_with('/') {
                self.dir = Some(folder.into());
            } else {
                lines.push(format!("cd -- {} || exit", shell::word(&pieces)));
            }
        }
        Ok(lines)
    }

    /// The value for `env`, unless only a shell can work it out.
    fn as_template(&self, value: &[Piece]) -> Option<String> {
        let date = Bound::Start.formatted("%Y-%m-%d")?;
        let is_utc = self.named.timing.calendar.schedule().zone_name() == "UTC";
        let value = shell::joined(value);
        let is_mixed = value.len() > 1;
        let spell = |piece: &Piece| match piece {
            // These would change the meaning of a parameter next to them.
            Piece::Text(text) if is_mixed && text.ends_with(['$', '\\', '{']) => None,
            Piece::Text(text) => (!text.contains('\0')).then(|| escaped(text)),
            _ if is_utc && date.contains(piece) => Some("{date}".into()),
            _ => {
                let name = self.params.keys().find(|name| *piece == parameter_variable(name).1)?;
                Some(format!("{{params.{name}}}"))
            }
        };
        value.iter().map(spell).collect()
    }

    fn fill(&mut self, text: &str) -> Result<Vec<Piece>, String> {
        if text.len() > MAX_PAYLOAD_BYTES {
            return Err("its command is too long".into());
        }
        if text.contains("{%") || (text.contains("{#") && text.contains("#}")) {
            return Err("its command has Jinja statements".into());
        }
        let mut pieces = Vec::new();
        let mut parameters = Vec::new();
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
            parameters.extend(self.as_parameter(expression.trim()).map(|it| (pieces.len(), it)));
            pieces.extend(filled);
            rest = after;
        }
        pieces.push(Piece::Text(rest.into()));
        self.keep_parameters(&mut pieces, parameters);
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
        default_text(value).map(Piece::Text)
    }

    /// The name and default of a DAG's parameter that can stay a parameter. Airflow pastes its text
    /// in, which means the same as a variable only for one plain word.
    fn as_parameter(&self, expression: &str) -> Option<(String, String)> {
        let name = expression.strip_prefix("params.")?;
        let declared = self.named.dag.settings.value("params");
        let text = default_text(declared.field(name)?)?;
        let own = self.task.settings.value("params").field(name);
        let is_kept = matches!(declared, Datum::Map(all) if all.len() <= MAX_PARAMETERS)
            && own.is_none_or(|own| default_text(own).as_ref() == Some(&text))
            && shell::quote(&text) == text
            && name.len() + text.len() <= MAX_PARAMETER_BYTES
            && is_variable_name(name)
            && name != "all"
            && !secrets::is_secret_name(name);
        is_kept.then(|| (name.into(), text))
    }

    /// Puts variables in the place of the pasted parameters, each given with its place in `pieces`.
    /// It does not if one may be a secret, or if the shell could read its value as code.
    fn keep_parameters(&mut self, pieces: &mut Vec<Piece>, found: Vec<(usize, (String, String))>) {
        if found.is_empty() {
            return;
        }
        let mut kept = pieces.clone();
        found.iter().for_each(|(place, (name, _))| kept[*place] = parameter_variable(name).1);
        let is_text = |piece: &Piece| matches!(piece, Piece::Text(_));
        if self.scrubber.finds_any(pieces) || !shell::embedded(&kept).iter().all(is_text) {
            return;
        }
        *pieces = kept;
        for (_, (name, default)) in found {
            let value = Variable::Template(format!("{{params.{name}}}"));
            self.env.insert(parameter_variable(&name).0, value);
            self.params.insert(name, default);
        }
    }
}

fn default_text(parameter: &Datum) -> Option<String> {
    match parameter.field("default").or(parameter.field("0")).unwrap_or(parameter) {
        Datum::Text(text) => Some(text.clone()),
        Datum::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// The variable that carries a parameter, and how a command reads it.
fn parameter_variable(name: &str) -> (String, Piece) {
    let variable = format!("PARAM_{name}");
    (variable.clone(), Piece::Expansion(format!("${{{variable}}}")))
}
