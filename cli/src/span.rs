//! Which periods `--period`, `--from` and `--to` mean, in every command.
//!
//! `--to P` includes all that `--period P` takes, such as the whole week that a Monday names.

use std::cmp::Reverse;

use anyhow::{Context, Result, bail};
use tidegate_insight::Reader;
use tidegate_model::{Calendar, Instant, Name, Period, Pipeline, Project};
use tidegate_store::RunId;

/// More than a year of hours. They are all open at once, which a backfill avoids.
const MAX_PERIODS: usize = 10_000;

#[derive(Default, clap::Args)]
pub struct Span {
    /// Every period within this day, month or period: 2026-06-01, 2026-06, yesterday
    /// [default: the latest opened period of the slowest pipeline]
    #[arg(long, value_name = "P", conflicts_with_all = ["from", "to"])]
    pub period: Option<String>,
    /// Every period from this one
    #[arg(long, value_name = "P", requires = "to")]
    pub from: Option<String>,
    /// Up to and including this day, month or period
    #[arg(long, value_name = "P", requires = "from")]
    pub to: Option<String>,
}

/// A pipeline, and the stretch of time that is asked of it.
struct SpanRequest<'a> {
    pipeline: &'a Pipeline,
    calendar: &'a Calendar,
    stretch: Period,
}

impl Span {
    /// The runs of the active pipelines that are wanted, oldest first and then in file order. Never
    /// empty.
    pub fn runs(&self, reader: &Reader, is_wanted: impl Fn(&Name) -> bool) -> Result<Vec<RunId>> {
        let pipelines = reader
            .project()
            .pipelines
            .iter()
            .filter(|pipeline| is_wanted(&pipeline.name))
            .map(|pipeline| Ok((&**pipeline, reader.calendar(&pipeline.name)?)));
        self.runs_in(&pipelines.collect::<Result<Vec<_>>>()?, reader.now())
    }

    /// As [`Self::runs`], with no stored state.
    pub fn runs_of(&self, project: &Project, now: Instant) -> Result<Vec<RunId>> {
        let pipelines = project.pipelines.iter().map(|each| &**each);
        let calendars: Vec<_> =
            pipelines.clone().map(|each| Calendar::new(each.schedule.clone())).collect();
        self.runs_in(&Vec::from_iter(pipelines.zip(&calendars)), now)
    }

    fn runs_in(&self, pipelines: &[(&Pipeline, &Calendar)], now: Instant) -> Result<Vec<RunId>> {
        let asked = match (self.period.as_ref().or(self.from.as_ref()), &self.to) {
            (Some(from), to) => typed(pipelines, from, to.as_ref().unwrap_or(from), now)?,
            (None, _) => latest(pipelines, now)?,
        };
        let mut runs = Vec::new();
        for (pipeline, calendar, taken) in select(&asked)? {
            let periods = calendar.overlapping(taken.start, taken.end).take(MAX_PERIODS + 1);
            runs.extend(periods.map(|period| RunId::new(&pipeline.name, period.start)));
            check_count(runs.len())?;
        }
        runs.sort_by_key(|run| run.start);
        Ok(runs)
    }
}

pub fn check_count(periods: usize) -> Result<()> {
    if periods > MAX_PERIODS {
        bail!("that is over the limit of {MAX_PERIODS} periods; `tidegate backfill` has none");
    }
    Ok(())
}

/// From the start of the first period that `--from` and `--to` take of one pipeline, to the end of
/// the last.
pub fn bounds(
    pipeline: &Pipeline,
    calendar: &Calendar,
    from: &str,
    to: &str,
    now: Instant,
) -> Result<Period> {
    Ok(select(&typed(&[(pipeline, calendar)], from, to, now)?)?[0].2)
}

fn typed<'a>(
    pipelines: &[(&'a Pipeline, &'a Calendar)],
    from: &str,
    to: &str,
    now: Instant,
) -> Result<Vec<SpanRequest<'a>>> {
    // A time that starts no period of a pipeline is only an instant, and takes none.
    let read = |text: &str| -> Result<Vec<SpanRequest<'a>>> {
        let read_one = |&(pipeline, calendar): &(&'a Pipeline, &'a Calendar)| {
            let (start, end) = calendar.parse_span(text, now)?;
            Ok(SpanRequest { pipeline, calendar, stretch: Period { start, end } })
        };
        pipelines.iter().map(read_one).collect()
    };
    let mut asked = read(from)?;
    let last = read(to)?;
    for ((asked, last), taken) in asked.iter_mut().zip(&last).zip(taken(&last)) {
        if last.stretch.start < asked.stretch.start && last.stretch.end <= asked.stretch.start {
            bail!("--to {to} is before --from {from}, so no period lies between them");
        }
        asked.stretch.end = last.stretch.end.max(taken.unwrap_or(last.stretch).end);
    }
    Ok(asked)
}

/// Of equally slow pipelines the one that is furthest behind leads, so that none runs too early.
fn latest<'a>(
    pipelines: &[(&'a Pipeline, &'a Calendar)],
    now: Instant,
) -> Result<Vec<SpanRequest<'a>>> {
    let opened = |&(pipeline, calendar): &(&'a Pipeline, &'a Calendar)| {
        let stretch = calendar.last_ended_by(pipeline.due_until(now));
        SpanRequest { pipeline, calendar, stretch }
    };
    let pace = |asked: &SpanRequest| asked.pipeline.schedule.mean_period();
    let begun = pipelines.iter().map(opened).filter(|asked| asked.exists(asked.stretch));
    let leader = begun.min_by_key(|asked| (Reverse(pace(asked)), asked.stretch.end));
    let leader =
        leader.context("no period has opened since the pipelines' `since`; give --period")?;
    let follow = |own: SpanRequest<'a>| {
        // As slow as the leader but cut elsewhere, as in another zone: its nearest period.
        let middle = Instant(leader.stretch.start.0.midpoint(leader.stretch.end.0));
        let nearest = own.calendar.first_ending_after(middle).min(own.stretch);
        SpanRequest {
            stretch: if pace(&own) == pace(&leader) { nearest } else { leader.stretch },
            ..own
        }
    };
    Ok(pipelines.iter().map(opened).map(follow).collect())
}

/// The time that each pipeline's periods cover: those wholly within its stretch, or, if no pipeline
/// has any, the one that starts there.
fn taken(asked: &[SpanRequest]) -> Vec<Option<Period>> {
    let has_whole = asked.iter().any(|each| each.whole_periods().is_some());
    asked
        .iter()
        .map(if has_whole { SpanRequest::whole_periods } else { SpanRequest::first_period })
        .collect()
}

/// The pipelines of which any period is taken. Never empty.
fn select<'a>(asked: &[SpanRequest<'a>]) -> Result<Vec<(&'a Pipeline, &'a Calendar, Period)>> {
    let each = asked.iter().zip(taken(asked));
    let selected: Vec<_> =
        each.filter_map(|(asked, taken)| Some((asked.pipeline, asked.calendar, taken?))).collect();
    if selected.is_empty() {
        let hint = asked.first().map(SpanRequest::nearest).unwrap_or_default();
        bail!("no period starts in that span{hint}");
    }
    Ok(selected)
}

impl SpanRequest<'_> {
    fn exists(&self, period: Period) -> bool {
        self.pipeline.since.is_none_or(|since| since <= period.start)
    }

    fn start(&self) -> Instant {
        self.stretch.start.max(self.pipeline.since.unwrap_or(self.stretch.start))
    }

    fn first_period(&self) -> Option<Period> {
        let wanted = self.start()..self.stretch.end;
        self.calendar.overlapping(wanted.start, wanted.end).find(|it| wanted.contains(&it.start))
    }

    fn whole_periods(&self) -> Option<Period> {
        let first = self.first_period().filter(|first| first.end <= self.stretch.end)?;
        Some(Period { end: self.calendar.last_ended_by(self.stretch.end).end, ..first })
    }

    fn nearest(&self) -> String {
        let period = self.calendar.name(self.calendar.first_ending_after(self.start()));
        format!("; the nearest of {} is {period}", self.pipeline.name)
    }
}
