//! Text and JSON with `{parameters}` in them. A filled-in value is never read again.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Release, ValueError, message::InputOutput, name::suggest};

const PARAMETERS: &[&str] = &[
    "pipeline",
    "job",
    "shard",
    "period",
    "period_start",
    "period_end",
    "date",
    "year",
    "month",
    "day",
    "hour",
    "attempt",
    "output_id",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Template(pub(super) String);

/// JSON whose strings are templates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(pub(super) Value);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Piece<'a> {
    Text(&'a str),
    Parameter(&'a str),
}

/// Only a word in braces is a parameter, so JSON, `{2}` and a shell's `${HOME}` stay as they are.
pub(super) fn pieces(text: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut done) = (Vec::new(), 0);
    for (open, _) in text.match_indices('{') {
        let Some(name) = word_in_braces(&text[open..]) else { continue };
        let before = &text[done..open];
        if let Some(before) = before.strip_suffix('\\') {
            pieces.push(Piece::Text(before));
            done = open;
        } else if !before.ends_with('$') || is_parameter(name) {
            pieces.extend([Piece::Text(before), Piece::Parameter(name)]);
            done = open + name.len() + 2;
        }
    }
    pieces.push(Piece::Text(&text[done..]));
    pieces.retain(|piece| *piece != Piece::Text(""));
    pieces
}

fn word_in_braces(text: &str) -> Option<&str> {
    let inside = text.strip_prefix('{')?;
    let end = inside.find(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c))?;
    let is_word = inside.starts_with(|c: char| c.is_ascii_alphabetic());
    (is_word && inside[end..].starts_with('}')).then(|| &inside[..end])
}

pub(super) fn is_parameter(name: &str) -> bool {
    PARAMETERS.contains(&name) || Input::parse(name).is_some()
}

/// `inputs.[PIPELINE.]JOB.output_id`, or `….output` and the keys below it.
struct Input<'a> {
    pipeline: Option<&'a str>,
    job: &'a str,
    /// `None` asks for the `output_id`.
    keys: Option<Vec<&'a str>>,
}

impl<'a> Input<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let words: Vec<_> = name.strip_prefix("inputs.")?.split('.').collect();
        let (pipeline, job, rest) = match words.as_slice() {
            [job, "output" | "output_id", ..] => (None, *job, &words[1..]),
            [pipeline, job, rest @ ..] => (Some(*pipeline), *job, rest),
            _ => return None,
        };
        let keys = match rest {
            ["output_id"] => None,
            ["output", keys @ ..] => Some(keys.to_vec()),
            _ => return None,
        };
        (!words.contains(&"")).then_some(Self { pipeline, job, keys })
    }

    /// One value, or a list of them where the input has several periods or shards.
    fn value(&self, release: &Release) -> Result<Value, String> {
        let is_wanted = |input: &&InputOutput| {
            input.pipeline == self.pipeline.unwrap_or(&release.pipeline)
                && crate::name::family(&input.job) == self.job
        };
        let inputs = release.inputs.iter().filter(is_wanted);
        let mut values = inputs.map(|input| self.of(input)).collect::<Result<Vec<_>, _>>()?;
        match values.len() {
            0 => Err(format!("`{}` is not an input that reported an output", self.job)),
            1 => Ok(values.remove(0)),
            _ => Ok(values.into()),
        }
    }

    fn of(&self, input: &InputOutput) -> Result<Value, String> {
        let Some(keys) = &self.keys else { return Ok(input.output_id.as_str().into()) };
        if let Some(why) = &input.output_dropped {
            let InputOutput { job, period, .. } = input;
            return Err(format!("the output of `{job}` for {period} was dropped: {why}"));
        }
        let found = keys.iter().try_fold(&input.output, |value, key| below(value, key));
        found.cloned().ok_or_else(|| {
            format!(
                "the output of `{}` for {} has no `{}`",
                input.job,
                input.period,
                keys.join(".")
            )
        })
    }
}

/// The inputs that parameters in `settings` name: a pipeline, unless it is the job's own, and a job.
pub(super) fn named_inputs(settings: &Value) -> Vec<(Option<&str>, &str)> {
    let named = |piece| match piece {
        Piece::Parameter(name) => Input::parse(name).map(|input| (input.pipeline, input.job)),
        Piece::Text(_) => None,
    };
    match settings {
        Value::Array(items) => items.iter().flat_map(named_inputs).collect(),
        Value::Object(map) => map.values().flat_map(named_inputs).collect(),
        Value::String(text) => pieces(text).into_iter().filter_map(named).collect(),
        _ => Vec::new(),
    }
}

/// The first parameter in `settings` that a job with these inputs could never fill in.
pub(super) fn unfillable(
    settings: &Value,
    has_shards: bool,
    is_input: &impl Fn(Option<&str>, &str) -> bool,
) -> Option<ValueError> {
    let search = |child| unfillable(child, has_shards, is_input);
    let text = match settings {
        Value::Array(items) => return items.iter().find_map(search),
        Value::Object(map) => return map.values().find_map(search),
        other => other.as_str()?,
    };
    pieces(text).into_iter().find_map(|piece| {
        let Piece::Parameter(name) = piece else { return None };
        let hint = match Input::parse(name) {
            Some(Input { pipeline, job, .. }) if !is_input(pipeline, job) => {
                let pipeline = pipeline.map(|name| format!("{name}.")).unwrap_or_default();
                format!("add `{pipeline}{job}` to its `needs`")
            }
            None if name == "shard" && !has_shards => "the job has no `shards`".into(),
            _ => return None,
        };
        Some(ValueError { message: format!("this job has no value for `{{{name}}}`"), hint })
    })
}

fn below<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?))
}

fn value(name: &str, release: &Release) -> Result<Value, String> {
    // A period's name starts with its local date, and then its local time if it has one.
    let local = |from, to| release.period.get(from..to).unwrap_or("00").into();
    let missing = |why: String| format!("cannot fill in {{{name}}}: {why}");
    Ok(match name {
        "pipeline" => release.pipeline.as_str().into(),
        "job" => release.job.as_str().into(),
        "shard" => match &release.shard {
            Some(shard) => shard.as_str().into(),
            None => return Err(missing("the job has no shards".into())),
        },
        "period" => release.period.as_str().into(),
        "period_start" => release.period_start.to_string().into(),
        "period_end" => release.period_end.to_string().into(),
        "date" => local(0, 10),
        "year" => local(0, 4),
        "month" => local(5, 7),
        "day" => local(8, 10),
        "hour" => local(11, 13),
        "attempt" => release.attempt.into(),
        "output_id" => release.output_id.as_str().into(),
        _ => {
            let input = Input::parse(name).ok_or_else(|| missing("it is no parameter".into()))?;
            input.value(release).map_err(missing)?
        }
    })
}

fn check(text: &str) -> Result<(), ValueError> {
    let foreign = text.match_indices("{{").find_map(|(open, _)| {
        let inside = text[open + 2..].trim_start();
        let is_escaped = text[..open].ends_with('\\');
        (!is_escaped && inside.starts_with(|c: char| c.is_ascii_alphabetic())).then_some(inside)
    });
    if foreign.is_some_and(|inside| inside.contains("}}")) {
        let hint = "write `{period}` or `{date}`; `\\{` keeps a brace as it is".into();
        return Err(ValueError { message: "parameters take single braces".into(), hint });
    }
    let mut previous = "";
    for piece in pieces(text) {
        match piece {
            Piece::Text(text) => previous = text,
            Piece::Parameter(name) if previous.ends_with('$') => {
                let hint = format!("write `{{{name}}}`, or `$\\{{{name}}}` for a shell variable");
                return Err(ValueError { message: format!("`${{{name}}}` is ambiguous"), hint });
            }
            Piece::Parameter(name) if !is_parameter(name) => return Err(unknown(name)),
            Piece::Parameter(_) => {}
        }
    }
    Ok(())
}

fn unknown(name: &str) -> ValueError {
    let hint = match suggest(name, PARAMETERS.iter().copied()) {
        Some(meant) => format!("did you mean `{{{meant}}}`?"),
        None if name.starts_with("input") => {
            "write `{inputs.JOB.output.KEY}` or `{inputs.JOB.output_id}`".into()
        }
        None => format!(
            "there are {} and inputs.JOB.output; `\\{{` keeps a brace as it is",
            PARAMETERS.join(", ")
        ),
    };
    ValueError { message: format!("no parameter named `{{{name}}}`"), hint }
}

fn fill(text: &str, release: &Release, encode: fn(&str) -> String) -> Result<String, String> {
    let filled = |piece| match piece {
        Piece::Text(text) => Ok(text.to_owned()),
        Piece::Parameter(name) => Ok(match value(name, release)? {
            Value::String(text) => encode(&text),
            Value::Null => return Err(format!("cannot fill in {{{name}}}: it is null")),
            other => encode(&other.to_string()),
        }),
    };
    pieces(text).into_iter().map(filled).collect()
}

impl Template {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn fill(&self, release: &Release) -> Result<String, String> {
        fill(&self.0, release, str::to_owned)
    }

    /// Passes each value, and none of the text round it, through `encode`.
    pub fn fill_encoded(
        &self,
        release: &Release,
        encode: fn(&str) -> String,
    ) -> Result<String, String> {
        fill(&self.0, release, encode)
    }

    pub(super) fn check(&self) -> Result<(), ValueError> {
        check(&self.0)
    }

    pub(super) fn uses_inputs(&self) -> bool {
        let is_input =
            |piece: &Piece| matches!(piece, Piece::Parameter(name) if Input::parse(name).is_some());
        pieces(&self.0).iter().any(is_input)
    }
}

impl Json {
    /// A string that is one parameter and nothing else keeps that value's type.
    pub fn fill(&self, release: &Release) -> Result<Value, String> {
        fill_json(&self.0, release)
    }

    pub(super) fn mistakes(&self) -> Vec<(Vec<String>, ValueError)> {
        let mut found = Vec::new();
        find_mistakes(&self.0, &mut Vec::new(), &mut found);
        found
    }
}

fn fill_json(json: &Value, release: &Release) -> Result<Value, String> {
    match json {
        Value::String(text) => match pieces(text).as_slice() {
            [Piece::Parameter(name)] => value(name, release),
            _ => fill(text, release, str::to_owned).map(Value::from),
        },
        Value::Array(items) => items.iter().map(|item| fill_json(item, release)).collect(),
        Value::Object(map) => {
            let entries =
                map.iter().map(|(key, item)| Ok((key.clone(), fill_json(item, release)?)));
            entries.collect::<Result<Map<_, _>, _>>().map(Value::from)
        }
        other => Ok(other.clone()),
    }
}

fn find_mistakes(json: &Value, path: &mut Vec<String>, found: &mut Vec<(Vec<String>, ValueError)>) {
    let children: Vec<(String, &Value)> = match json {
        Value::String(text) => return found.extend(check(text).err().map(|m| (path.clone(), m))),
        Value::Array(items) => items.iter().enumerate().map(|(i, v)| (i.to_string(), v)).collect(),
        Value::Object(map) => map.iter().map(|(key, item)| (key.clone(), item)).collect(),
        _ => return,
    };
    if let [(name, Value::Null)] = children.as_slice()
        && is_parameter(name)
    {
        let message = format!("YAML reads a bare {{{name}}} as a mapping");
        found.push((path.clone(), ValueError { message, hint: format!("write \"{{{name}}}\"") }));
    }
    for (key, child) in children {
        path.push(key);
        find_mistakes(child, path, found);
        path.pop();
    }
}
