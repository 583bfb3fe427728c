//! Turns an AWS event into the report of the external job that is bound to it.
//!
//! An event whose period is not certain is refused, since a wrong one would release jobs early.

use crate::{
    Calendar, Instant, Millis, Name, Period, Pipeline, Report, Status, Subject,
    calendar::PeriodError,
    launch::{Arn, Binding, Location, Native, Source, key_pattern::Named},
};

/// Keys of a run's input that commonly say which period it is for, without separators.
const PERIOD_KEYS: [&str; 9] =
    ["period", "date", "day", "dt", "ds", "partition", "rundate", "logicaldate", "tidegateperiod"];

#[derive(Debug, thiserror::Error)]
#[error("{pipeline}.{job} was not reported: {cause}")]
pub struct BindingError {
    pub pipeline: Name,
    pub job: Name,
    pub cause: UnknownPeriod,
}

/// Why the period of an event cannot be determined.
#[derive(Debug, thiserror::Error)]
pub enum UnknownPeriod {
    #[error("the event does not say when the run began")]
    NoStartTime,
    #[error(
        "it ended at {ended} and takes up to {longest}, so it could be for {first} or {last}; \
         say which with `tidegate post`"
    )]
    Ambiguous { ended: Instant, longest: Millis, first: String, last: String },
    #[error(
        "by its time the run is for {period}, but its input has `{path}: {text}`; add \
         `period_from: {path}` to the binding, or say which with `tidegate post`"
    )]
    OlderInput { period: String, path: String, text: String },
    #[error("in the key {0}, {1}")]
    InvalidKey(String, PeriodError),
    #[error("{key} came before {period} had ended, and names only part of it")]
    PartialKey { key: String, period: String },
    #[error("the run's input has no period in `{0}`")]
    MissingInput(String),
    #[error("in `{0}`, {1}")]
    InvalidInput(String, PeriodError),
}

impl Binding {
    /// What `native` says of `job`. `None` if the event is not this binding's, and an error if it
    /// is but its period cannot be determined. `home` is the stack's own account and region.
    pub fn report(
        &self,
        native: &Native,
        home: Option<&Location>,
        pipeline: &Pipeline,
        job: &Name,
        calendar: &Calendar,
    ) -> Option<Result<Report, BindingError>> {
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
        let is_start = native.status == Status::Started;
        // Only on request, since an output goes to every dependant, and their inputs have a limit.
        let is_expected = |it: &crate::Job| it.name == *job && !it.expect.is_empty();
        let size = native.size.filter(|_| pipeline.jobs.iter().any(is_expected));
        let pipeline = pipeline.name.clone();
        let job = job.clone();
        let subject = match period {
            Ok(period) => Subject::External { pipeline, job, period: calendar.name(period) },
            // The event for the run's end will raise the same error, so one alert is enough.
            Err(_) if is_start => return None,
            Err(cause) => return Some(Err(BindingError { pipeline, job, cause })),
        };
        Some(Ok(Report {
            started_at: native.began.or(is_start.then_some(native.at)),
            finished_at: (!is_start).then_some(native.at),
            message: native.message.clone(),
            revision: native.revision.clone().filter(|_| native.status == Status::Succeeded),
            upload: native.upload.clone(),
            output: size.map(|size| serde_json::json!({ "size": size })),
            ..Report::new(subject, native.status)
        }))
    }

    /// A bare name matches only in the stack's own account and region, which excludes a test
    /// environment's job of the same name. It matches every revision unless it states one.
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

    /// The latest period that had opened when the run began, since a run cannot have read data
    /// that was not yet complete.
    fn period_by_time(
        &self,
        native: &Native,
        pipeline: &Pipeline,
        calendar: &Calendar,
    ) -> Result<Period, UnknownPeriod> {
        let opened_by = |at| calendar.last_ended_by(pipeline.due_until(at));
        if let Some(began) = native.began {
            return Ok(opened_by(began));
        }
        let longest = self.takes_up_to.ok_or(UnknownPeriod::NoStartTime)?;
        let periods = [native.at - longest, native.at].map(opened_by);
        if periods[0] == periods[1] {
            return Ok(periods[0]);
        }
        let [first, last] = periods.map(|period| calendar.name(period));
        Err(UnknownPeriod::Ambiguous { ended: native.at, longest, first, last })
    }
}

/// By time alone, a manual rerun of an old period looks like today's run. Its input may show it.
fn confirmed_by_input(
    period: Period,
    native: &Native,
    calendar: &Calendar,
) -> Result<Period, UnknownPeriod> {
    let names_period = |path: &str| {
        let key = path.rsplit('.').next().unwrap_or_default();
        PERIOD_KEYS.contains(&&*key.replace(['_', '-'], "").to_ascii_lowercase())
    };
    let is_older = |(start, end)| start < period.start && end <= period.start;
    for (path, text) in native.fields.clone() {
        if names_period(&path) && calendar.parse_span(&text, native.at).is_ok_and(is_older) {
            return Err(UnknownPeriod::OlderInput { period: calendar.name(period), path, text });
        }
    }
    Ok(period)
}

fn period_of_key(
    named: &Named,
    native: &Native,
    calendar: &Calendar,
) -> Result<Period, UnknownPeriod> {
    let key = native.key.clone().unwrap_or_default();
    // The marker of a day's first hour has the same name as the whole day.
    let is_partial = |period: Period| {
        named.covers.is_some_and(|covers| period.end - period.start > covers)
            && native.at < period.end
    };
    match calendar.parse_period(&named.text, native.at) {
        Ok(period) if is_partial(period) => {
            Err(UnknownPeriod::PartialKey { key, period: calendar.name(period) })
        }
        result => result.map_err(|error| UnknownPeriod::InvalidKey(key, error)),
    }
}

fn period_of_field(
    path: &str,
    native: &Native,
    calendar: &Calendar,
) -> Result<Period, UnknownPeriod> {
    let text = native.fields.get(path).ok_or_else(|| UnknownPeriod::MissingInput(path.into()))?;
    calendar
        .parse_period(text, native.at)
        .map_err(|error| UnknownPeriod::InvalidInput(path.into(), error))
}
