//! A set of periods of several pipelines, kept as spans of time.

use serde::{Deserialize, Serialize};
use tidegate_engine::EngineState;
use tidegate_model::{Millis, Name, Period};
use tidegate_store::{RunId, Spans};

use crate::PeriodRange;

/// A long pause of a fast schedule owes more periods than are worth counting.
const MAX_COUNTED: usize = 100_000;

/// No entry is empty, and no pipeline has two.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Periods(Vec<OfPipeline<Spans>>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OfPipeline<T> {
    pub pipeline: Name,
    pub periods: T,
}

impl Periods {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn of(&self, pipeline: &Name) -> Option<&Spans> {
        self.0.iter().find(|each| each.pipeline == *pipeline).map(|each| &each.periods)
    }

    pub(crate) fn includes(&self, run: &RunId) -> bool {
        self.of(&run.pipeline).is_some_and(|spans| spans.around(run.start).is_some())
    }

    pub(super) fn add(&mut self, pipeline: &Name, span: Period) {
        let place = self.0.partition_point(|each| each.pipeline < *pipeline);
        if self.0.get(place).is_none_or(|each| each.pipeline != *pipeline) {
            let empty = OfPipeline { pipeline: pipeline.clone(), periods: Spans::default() };
            self.0.insert(place, empty);
        }
        self.0[place].periods.add(span);
    }

    /// Its span reaches the next period's start, so that a weekend does not split a range.
    pub(super) fn add_run(&mut self, state: &EngineState, run: &RunId) {
        if let Some(calendar) = state.calendar(&run.pipeline).filter(|_| !self.includes(run)) {
            let end = calendar.next(calendar.first_ending_after(run.start)).start;
            self.add(
                &run.pipeline,
                Period { start: run.start, end: end.max(run.start + Millis(1)) },
            );
        }
    }

    #[must_use]
    pub(crate) fn without(mut self, other: &Self) -> Self {
        self.0.retain_mut(|OfPipeline { pipeline, periods }| {
            other.of(pipeline).into_iter().flat_map(Spans::iter).for_each(|it| periods.remove(it));
            !periods.is_empty()
        });
        self
    }

    pub(crate) fn ranges(&self, state: &EngineState) -> Vec<OfPipeline<Vec<PeriodRange>>> {
        let named = |OfPipeline { pipeline, periods }: &OfPipeline<Spans>| {
            let calendar = state.calendar(pipeline)?;
            let range = |Period { start, end }| {
                let count = calendar.overlapping(start, end).take(MAX_COUNTED).count();
                (count > 0).then(|| PeriodRange {
                    from: calendar.name(calendar.first_ending_after(start)),
                    to: calendar.name(calendar.last_ended_by(end)),
                    count,
                })
            };
            let periods: Vec<_> = periods.iter().filter_map(range).collect();
            (!periods.is_empty()).then(|| OfPipeline { pipeline: pipeline.clone(), periods })
        };
        self.0.iter().filter_map(named).collect()
    }
}
