//! Which periods `--period`, `--from` and `--to` mean.

use std::cmp::Reverse;

use anyhow::{Context, Result, anyhow, bail};
use tidegate_insight::Reader;
use tidegate_model::{Calendar, Instant, Period, Pipeline};
use tidegate_store::RunId;

/// More than a year of hours. They are all open at once, which a backfill avoids.
const MAX_PERIODS: usize = 10_000;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Span {
    /// Every period within this day, month or period: 2026-06-01, 2026-06, yesterday
    /// [default: the latest opened period of the slowest pipeline]
    #[arg(long, value_name = "P", conflicts_with_all = ["from", "to"])]
    pub period: Option<String>,
    /// Every period from this one
    #[arg(long, value_name = "P", requires = "to")]
    pub from: Option<String>,
    /// Up to the end of this day, month or time
    #[arg(long, value_name = "P", requires = "from")]
    pub to: Option<String>,
}

/// A pipeline, and the stretch of time that is asked of it.
struct Asked<'a> {
    pipeline: &'a Pipeline,
    calendar: &'a Calendar,
    stretch: Period,
}

impl Span {
    /// The runs of the active definitions, oldest first and then in file order. Never empty.
    pub fn runs(&self, reader: &Reader) -> Result<Vec<RunId>> {
        let pipelines = reader.project().pipelines.iter().map(|pipeline| {
            Ok((&**pipeline, reader.calendar(&pipeline.name).map_err(|unknown| anyhow!(unknown))?))
        });
        self.runs_of(&pipelines.collect::<Result<Vec<_>>>()?, reader.now())
    }

    /// As [`Self::runs`], with no stored state.
    pub fn runs_of(
        &self,
        pipelines: &[(&Pipeline, &Calendar)],
        now: Instant,
    ) -> Result<Vec<RunId>> {
        let asked = match (self.period.as_ref().or(self.from.as_ref()), &self.to) {
            (Some(from), to) => typed(pipelines, from, to.as_ref().unwrap_or(from), now)?,
            (None, _) => latest(pipelines, now)?,
        };
        let mut runs = choose(&asked, |period, stretch| period.end <= stretch.end)?;
        if runs.is_empty() {
            runs = choose(&asked, |_, _| true)?;
        }
        if runs.is_empty() {
            let hint = asked.first().map(|first| first.nearest()).unwrap_or_default();
            bail!("no period starts in that span{hint}");
        }
        runs.sort_by_key(|run| run.start);
        Ok(runs)
    }
}

fn typed<'a>(
    pipelines: &[(&'a Pipeline, &'a Calendar)],
    from: &str,
    to: &str,
    now: Instant,
) -> Result<Vec<Asked<'a>>> {
    let read = |&(pipeline, calendar): &(&'a Pipeline, &'a Calendar)| {
        let (first, last) = (calendar.parse_span(from, now)?, calendar.parse_span(to, now)?);
        if last.0 < first.0 && last.1 <= first.0 {
            bail!("--to {to} is before --from {from}");
        }
        // A time that starts no period of this pipeline is only an instant, and takes none.
        Ok(Asked { pipeline, calendar, stretch: Period { start: first.0, end: last.1 } })
    };
    pipelines.iter().map(read).collect()
}

/// Of equally slow pipelines the one that is furthest behind leads, so that none runs too early.
fn latest<'a>(pipelines: &[(&'a Pipeline, &'a Calendar)], now: Instant) -> Result<Vec<Asked<'a>>> {
    let opened = |&(pipeline, calendar): &(&'a Pipeline, &'a Calendar)| {
        let stretch = calendar.last_ended_by(now - pipeline.start_after);
        Asked { pipeline, calendar, stretch }
    };
    let pace = |asked: &Asked| asked.pipeline.schedule.mean_period();
    let begun = pipelines.iter().map(opened).filter(|asked| asked.exists(asked.stretch));
    let leader = begun.min_by_key(|asked| (Reverse(pace(asked)), asked.stretch.end));
    let leader =
        leader.context("no period has opened since the pipelines' `since`; give --period")?;
    let follow = |own: Asked<'a>| {
        // As slow as the leader but cut elsewhere, as in another zone: its nearest period.
        let middle = Instant(leader.stretch.start.0.midpoint(leader.stretch.end.0));
        let nearest = own.calendar.first_ending_after(middle).min(own.stretch);
        Asked { stretch: if pace(&own) == pace(&leader) { nearest } else { leader.stretch }, ..own }
    };
    Ok(pipelines.iter().map(opened).map(follow).collect())
}

/// Of the periods that start in each stretch, those that `fit` it.
fn choose(asked: &[Asked], fit: impl Fn(Period, Period) -> bool) -> Result<Vec<RunId>> {
    let mut runs = Vec::new();
    for each in asked {
        let Period { start, end } = each.stretch;
        let start = start.max(each.pipeline.since.unwrap_or(start));
        let periods = each.calendar.overlapping(start, end);
        let periods =
            periods.filter(|it| (start..end).contains(&it.start) && fit(*it, each.stretch));
        runs.extend(
            periods.take(MAX_PERIODS + 1).map(|it| RunId::new(&each.pipeline.name, it.start)),
        );
        if runs.len() > MAX_PERIODS {
            bail!("that is over the limit of {MAX_PERIODS} periods; `tidegate backfill` has none");
        }
    }
    Ok(runs)
}

impl Asked<'_> {
    fn exists(&self, period: Period) -> bool {
        self.pipeline.since.is_none_or(|since| since <= period.start)
    }

    fn nearest(&self) -> String {
        let at = self.stretch.start.max(self.pipeline.since.unwrap_or(self.stretch.start));
        let period = self.calendar.name(self.calendar.first_ending_after(at));
        format!("; the nearest of {} is {period}", self.pipeline.name)
    }
}
