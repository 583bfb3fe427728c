//! Which native event reports an external job, and for which period.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Arn, Location, Native, SettingError, compute,
    fields::{Fields, Shape},
    key_pattern::{KeyPattern, Named},
};
use crate::{Calendar, Millis, Name, Period, Pipeline, Report, Status, Subject};

/// Keys of a run's input that commonly say which period it is for, without separators.
const PERIOD_KEYS: [&str; 9] =
    ["period", "date", "day", "dt", "ds", "partition", "rundate", "logicaldate", "tidegateperiod"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Glue,
    Batch,
    StepFunction,
    Lambda,
    S3,
}

/// The native event that reports an external job: the mapping under `external:`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binding {
    pub source: Source,
    /// The job, job definition, state machine, function or bucket.
    pub name: String,
    /// The pattern of keys, for S3.
    key: Option<String>,
    /// The dotted path of the input value that names the period.
    period_from: Option<String>,
    /// The longest that a run takes, where its event does not say when it began.
    takes_up_to: Option<Millis>,
}

impl Binding {
    pub fn parse(settings: Value) -> Result<Self, Vec<SettingError>> {
        let mut fields = Fields::new("external", settings, None)?;
        let chosen = fields.one_of(&["s3", "glue", "batch", "step_function", "lambda"]);
        let mut named = |source, key, shape| (source, fields.required_name(key, shape), None);
        let (source, name, key) = match chosen {
            Some(key @ "glue") => named(Source::Glue, key, compute::GLUE_JOB.or_arn("glue")),
            Some(key @ "batch") => named(Source::Batch, key, compute::JOB_DEFINITION),
            Some(key @ "step_function") => named(Source::StepFunction, key, compute::STATE_MACHINE),
            Some(key @ "lambda") => named(Source::Lambda, key, compute::FUNCTION),
            _ => bucket_and_key(&mut fields),
        };
        let period_from = fields.name("period_from", Shape::with("-_."));
        let takes_up_to = fields.text("takes_up_to").map(|text| {
            text.parse().unwrap_or_else(|error| {
                fields.refuse(&["takes_up_to"], format!("{error}"), None);
                Millis::ZERO
            })
        });
        let binding = Self { source, name, key, period_from, takes_up_to };
        if !binding.name.is_empty() {
            binding.check_period_rule(&mut fields);
        }
        fields.finish(binding)
    }

    fn check_period_rule(&self, fields: &mut Fields) {
        let has_input = !matches!(self.source, Source::Glue | Source::S3);
        if self.period_from.is_some() && !has_input {
            let message = "this service's events carry no input to read a period from";
            return fields.refuse(&["period_from"], message, None);
        }
        let is_named =
            self.period_from.is_some() || self.pattern().is_some_and(|it| it.names_period());
        let needs_bound = !is_named && !matches!(self.source, Source::Batch | Source::StepFunction);
        match (needs_bound, self.takes_up_to) {
            (true, None) => {
                let other = match self.source {
                    Source::S3 => "put `{date}` in the key, or ",
                    Source::Lambda => "name a key of its payload in `period_from`, or ",
                    _ => "",
                };
                let hint = format!("{other}state how long the job can run: `takes_up_to: 30m`");
                let message = "this event says only when the job ended, not for which period";
                fields.refuse(&[], message, Some(&hint));
            }
            (false, Some(_)) => {
                let message = "`takes_up_to` is not used, since the event gives the period";
                fields.refuse(&["takes_up_to"], message, None);
            }
            _ => {}
        }
    }

    fn pattern(&self) -> Option<KeyPattern<'_>> {
        self.key.as_deref().map(KeyPattern::new)
    }

    /// The text that every key of an S3 binding starts with.
    pub fn key_prefix(&self) -> &str {
        self.pattern().map_or("", |pattern| pattern.prefix())
    }

    /// What `native` says of `job`. `None` if the event is not this binding's, and an error if it
    /// is but its period cannot be told. `home` is the stack's own account and region.
    pub fn report(
        &self,
        native: &Native,
        home: Option<&Location>,
        pipeline: &Pipeline,
        job: &Name,
        calendar: &Calendar,
    ) -> Option<Result<Report, String>> {
        if native.source != self.source || !self.is_named(native, home) {
            return None;
        }
        let named = match self.pattern() {
            Some(pattern) => pattern.read(native.key.as_deref()?)?,
            None => None,
        };
        let period = match (named, &self.period_from) {
            (Some(named), _) => period_of_key(&named, native, calendar),
            (None, Some(path)) => period_of_field(path, native, calendar),
            (None, None) => self
                .period_by_time(native, pipeline, calendar)
                .and_then(|period| confirmed_by_input(period, native, calendar)),
        };
        let period = match period {
            Ok(period) => calendar.name(period),
            // The run's end will say the same, once.
            Err(_) if native.status == Status::Started => return None,
            Err(why) => {
                return Some(Err(format!("{}.{job} was not reported: {why}", pipeline.name)));
            }
        };
        let subject =
            Subject::External { pipeline: pipeline.name.clone(), job: job.clone(), period };
        let is_start = native.status == Status::Started;
        Some(Ok(Report {
            started_at: native.began.or(is_start.then_some(native.at)),
            finished_at: (!is_start).then_some(native.at),
            message: native.message.clone(),
            revision: native.revision.clone().filter(|_| native.status == Status::Succeeded),
            upload: native.upload.clone(),
            ..Report::new(subject, native.status)
        }))
    }

    /// A bare name stands for the stack's own account and region, where a test environment's job of
    /// the same name is not. It stands for every revision unless it states one.
    fn is_named(&self, native: &Native, home: Option<&Location>) -> bool {
        if self.source == Source::S3 {
            return self.name == native.name;
        }
        let (wanted_name, wanted_revision) = self.split(&self.name);
        let (name, revision) = self.split(&native.name);
        let is_in_place = match Arn::parse(&self.name) {
            Some(arn) => native.location == Some(arn.location()),
            None => native.location.as_ref().zip(home).is_none_or(|(there, home)| there == home),
        };
        name == wanted_name
            && (wanted_revision.is_none() || revision.is_none() || wanted_revision == revision)
            && is_in_place
    }

    /// The name without its account, region and revision.
    pub fn bare_name(&self) -> &str {
        self.split(&self.name).0
    }

    /// The bare name, and the revision or alias.
    fn split<'a>(&self, text: &'a str) -> (&'a str, Option<&'a str>) {
        let arn = Arn::parse(text);
        let name =
            arn.and_then(|arn| arn.resource.split_once([':', '/'])).map_or(text, |(_, name)| name);
        // A Glue job has no revisions, and its name may hold a colon.
        let parts = name.split_once(':').filter(|_| self.source != Source::Glue);
        parts.map_or((name, None), |(name, revision)| (name, Some(revision)))
    }

    /// The latest period that had opened when the run began, since a run cannot have read data
    /// that was not yet complete.
    fn period_by_time(
        &self,
        native: &Native,
        pipeline: &Pipeline,
        calendar: &Calendar,
    ) -> Result<Period, String> {
        let opened_by = |at| calendar.last_ended_by(at - pipeline.start_after);
        let longest = match (native.began, self.takes_up_to) {
            (Some(began), _) => return Ok(opened_by(began)),
            (None, Some(longest)) => longest,
            (None, None) => return Err("the event does not say when the run began".into()),
        };
        match (opened_by(native.at - longest), opened_by(native.at)) {
            (earliest, latest) if earliest == latest => Ok(latest),
            (earliest, latest) => Err(format!(
                "it ended at {} and takes up to {longest}, so it could be for {} or {}; \
                 say which with `tidegate post`",
                native.at,
                calendar.name(earliest),
                calendar.name(latest),
            )),
        }
    }
}

fn bucket_and_key(fields: &mut Fields) -> (Source, String, Option<String>) {
    let Some(text) = fields.text("s3") else { return (Source::S3, String::new(), None) };
    let place = text.strip_prefix("s3://").and_then(|place| place.split_once('/'));
    let Some((bucket, key)) = place.filter(|(bucket, key)| !bucket.is_empty() && !key.is_empty())
    else {
        let hint = "write `s3://bucket/sales/dt={date}/_SUCCESS`";
        fields.refuse(&["s3"], "`s3` must name a bucket and a key", Some(hint));
        return (Source::S3, String::new(), None);
    };
    fields.check(&["s3"], bucket, Shape::with("-_."));
    if key.ends_with('/') || key.ends_with("/*") || key == "*" {
        let hint = "name the object that is written last, such as `_SUCCESS`";
        fields.refuse(&["s3"], "the first object in a folder is not all of its data", Some(hint));
    } else if key.contains("{{") || key.contains("${") {
        fields.refuse(&["s3"], "fields take single braces, as in `{date}`", None);
    } else if let Err(why) = KeyPattern::new(key).check() {
        fields.refuse(&["s3"], why, None);
    }
    (Source::S3, bucket.into(), Some(key.into()))
}

/// A run that was made by hand for an old period began at the same time as today's would have.
fn confirmed_by_input(
    period: Period,
    native: &Native,
    calendar: &Calendar,
) -> Result<Period, String> {
    let names_period = |path: &str| {
        let key = path.rsplit('.').next().unwrap_or_default();
        PERIOD_KEYS.contains(&&*key.replace(['_', '-'], "").to_ascii_lowercase())
    };
    let older = native.fields.iter().filter(|(path, _)| names_period(path)).find(|(_, text)| {
        calendar
            .parse_span(text, native.at)
            .is_ok_and(|(start, end)| start < period.start && end <= period.start)
    });
    older.map_or(Ok(period), |(path, text)| {
        Err(format!(
            "by its time the run is for {}, but its input has `{path}: {text}`; add \
             `period_from: {path}` to the binding, or say which with `tidegate post`",
            calendar.name(period)
        ))
    })
}

fn period_of_key(named: &Named, native: &Native, calendar: &Calendar) -> Result<Period, String> {
    let key = native.key.as_deref().unwrap_or_default();
    let period = calendar.parse_period(&named.text, native.at);
    let period = period.map_err(|error| format!("in the key {key}, {error}"))?;
    // The marker of a day's first hour has the same name as the whole day.
    if named.covers.is_some_and(|covers| period.end - period.start > covers)
        && native.at < period.end
    {
        let period = calendar.name(period);
        return Err(format!("{key} came before {period} had ended, and names only part of it"));
    }
    Ok(period)
}

fn period_of_field(path: &str, native: &Native, calendar: &Calendar) -> Result<Period, String> {
    let text = native
        .fields
        .get(path)
        .ok_or_else(|| format!("the run's input has no period in `{path}`"))?;
    calendar.parse_period(text, native.at).map_err(|error| format!("in `{path}`, {error}"))
}
