//! The usual value of a number in a job's output: the median of comparable earlier periods.
//!
//! It depends only on those periods' accepted values, and not on the order in which they ran.

use tidegate_model::{Calendar, Millis, Period, expect::Bounds};

/// With fewer values there is no usual one.
const MIN_VALUES: usize = 5;
/// The fewest whose median one wrong value cannot decide.
const MIN_COMPARABLE: usize = 3;
const MAX_VALUES: usize = 7;
/// How far back comparable periods are looked for, in days or weeks.
const MAX_CYCLES: usize = 4 * MAX_VALUES;
/// How many periods back any values are looked for.
const MAX_PERIODS: usize = 18 * MAX_VALUES;
/// So many values in a row, well outside the bounds, are a new level.
const LEVEL_VALUES: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usual {
    pub value: Option<f64>,
    /// The latest earlier values, newest first.
    pub recent: Vec<(Period, f64)>,
}

/// One key of one job in earlier periods.
pub struct Earlier<'a, F> {
    pub calendar: &'a Calendar,
    /// No period before this one is looked at.
    pub first: Period,
    /// The accepted value of each period, if it has one. It is asked for a few periods at a time.
    pub values: F,
}

/// After how many days a period is comparable: one for a time of day, and seven for a weekday.
fn cycle_days(calendar: &Calendar) -> Option<i64> {
    match calendar.schedule().mean_period() {
        length if length < Millis::days(1) => Some(1),
        length if length < Millis::days(7) => Some(7),
        _ => None,
    }
}

/// The earliest period that the usual value of `period` may come from.
pub fn earliest_used(calendar: &Calendar, period: Period) -> Period {
    let compared = calendar.back(period, LEVEL_VALUES as u16).start;
    let comparable = cycle_days(calendar)
        .map(|days| calendar.last_ended_by(compared - Millis::days(days * MAX_CYCLES as i64)));
    let recent = calendar.back(period, MAX_PERIODS as u16);
    comparable.map_or(recent, |comparable| comparable.min(recent))
}

impl<E, F: FnMut(&[Period]) -> Result<Vec<Option<f64>>, E>> Earlier<'_, F> {
    pub fn usual(&mut self, period: Period, bounds: &Bounds) -> Result<Usual, E> {
        let calendar = self.calendar;
        let before = |period: &Period| Some(calendar.previous(*period));
        let earlier = std::iter::successors(before(&period), before).take(MAX_PERIODS);
        let recent = self.latest(earlier.map(|period| (period, period)))?;
        let cycle = cycle_days(calendar).into_iter();
        let days = cycle.flat_map(|days| (1..=MAX_CYCLES as i64).map(move |cycles| cycles * days));
        let comparable = days.filter_map(|days| Some((days, calendar.days_before(period, days)?)));
        let comparable = self.latest(comparable)?;
        let last = recent.first_chunk::<LEVEL_VALUES>();
        let values = if recent.len().max(comparable.len()) < MIN_VALUES {
            Vec::new()
        } else if comparable.len() >= MIN_COMPARABLE {
            self.at_todays_level(&comparable, last, bounds)?
        } else {
            let scaled = |(_, then): &(Period, f64)| {
                then * last
                    .and_then(|it| change(it.map(|(_, now)| now / then), bounds))
                    .unwrap_or(1.0)
            };
            recent.iter().map(scaled).collect()
        };
        Ok(Usual { value: median(values), recent })
    }

    /// The first few of these periods that have a value. They come newest first, each with a label.
    fn latest<T>(
        &mut self,
        periods: impl Iterator<Item = (T, Period)>,
    ) -> Result<Vec<(T, f64)>, E> {
        let first = self.first;
        let mut periods = periods.take_while(|(_, period)| period.start >= first.start).fuse();
        let mut found = Vec::new();
        while found.len() < MAX_VALUES {
            let (labels, batch): (Vec<_>, Vec<_>) = periods.by_ref().take(MAX_VALUES).unzip();
            if batch.is_empty() {
                break;
            }
            let values = labels.into_iter().zip((self.values)(&batch)?);
            found.extend(values.filter_map(|(label, value)| Some((label, value?))));
        }
        found.truncate(MAX_VALUES);
        Ok(found)
    }

    /// Scales each value, from so many days ago, if the `last` values show that the level has
    /// changed since. Each of those is compared with its own weekday or hour, so the seasons stay.
    fn at_todays_level(
        &mut self,
        comparable: &[(i64, f64)],
        last: Option<&[(Period, f64); LEVEL_VALUES]>,
        bounds: &Bounds,
    ) -> Result<Vec<f64>, E> {
        let mut ratios = vec![[f64::NAN; LEVEL_VALUES]; comparable.len()];
        for (column, (period, now)) in last.into_iter().flatten().enumerate() {
            let then = comparable.iter().zip(&mut ratios).filter_map(|((days, _), ratios)| {
                // Most nights the first ratio rules a change out, which saves the other reads.
                let may_change =
                    column == 0 || change([ratios[0]; LEVEL_VALUES], &halfway(bounds)).is_some();
                Some((self.calendar.days_before(*period, *days).filter(|_| may_change)?, ratios))
            });
            let (periods, ratios): (Vec<_>, Vec<_>) = then.unzip();
            for (then, ratios) in (self.values)(&periods)?.into_iter().zip(ratios) {
                ratios[column] = then.map_or(f64::NAN, |then| now / then);
            }
        }
        let scaled = comparable.iter().zip(ratios);
        Ok(scaled
            .map(|((_, value), ratios)| value * change(ratios, bounds).unwrap_or(1.0))
            .collect())
    }
}

/// The ratios within which the level has not changed. A bound counts in both directions, so that
/// the usual value also follows a level back.
fn band(bounds: &Bounds) -> (f64, f64) {
    let low = bounds.min_of_usual.map_or(0.0, |percent| percent / 100.0);
    let high = bounds.max_of_usual.map_or(f64::INFINITY, |percent| percent / 100.0);
    (low.max(1.0 / high).min(1.0), high.min(1.0 / low).max(1.0))
}

/// Bounds halfway to these, in proportion.
fn halfway(bounds: &Bounds) -> Bounds {
    let (low, high) = band(bounds);
    let [min_of_usual, max_of_usual] = [low, high].map(|ratio| Some(ratio.sqrt() * 100.0));
    Bounds { min_of_usual, max_of_usual, ..Bounds::default() }
}

/// The factor by which the level has changed: the middle ratio, if that is beyond a bound and none
/// is less than halfway there.
fn change(mut ratios: [f64; LEVEL_VALUES], bounds: &Bounds) -> Option<f64> {
    ratios.sort_by(f64::total_cmp);
    let [least, middle, most] = ratios;
    let (low, high) = band(bounds);
    let is_known = ratios.iter().all(|ratio| ratio.is_finite() && *ratio >= 0.0);
    let has_changed = (middle < low && most < low.sqrt()) || (middle > high && least > high.sqrt());
    (is_known && has_changed).then_some(middle)
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}
