//! A backfill's progress. The JSON of these types is that of `tidegate backfill list`.

use serde::Serialize;
use tidegate_engine::EngineState;
use tidegate_model::{Name, Params, Period};
use tidegate_store::{Attribution, Backfill, BackfillMode, BackfillState};

#[derive(Clone, Debug, Serialize)]
pub struct BackfillRow {
    pub name: Name,
    pub pipeline: Name,
    /// The job that it redoes, with what follows from it.
    pub job: Option<Name>,
    pub params: Params,
    /// Its first and last period.
    pub from: String,
    pub to: String,
    pub mode: BackfillMode,
    pub max_runs: u32,
    pub state: BackfillState,
    /// What keeps it from going on, although it is `running`.
    pub waits_for: Option<BackfillWait>,
    pub period_count: usize,
    pub succeeded: u32,
    pub failed: u32,
    /// Periods that have succeeded without it.
    pub left_alone: u32,
    /// Periods that have not succeeded, and that its mode had no work for or that were ended by hand.
    pub left_undone: u32,
    pub under_way: usize,
    #[serde(flatten)]
    pub by: Attribution,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BackfillWait {
    PausedPipeline,
    RetiredPipeline,
    /// None of its runs can succeed until something is repaired.
    Repair,
}

impl BackfillRow {
    pub(super) fn new(state: &EngineState, backfill: &Backfill) -> Option<Self> {
        let spec = &backfill.spec;
        let progress = state.progress(&spec.pipeline)?;
        let calendar = &progress.calendar;
        let spans = backfill.undone_periods.iter();
        let undone = spans.flat_map(|span| calendar.overlapping(span.start, span.end));
        let has_succeeded = |period: &Period| !progress.runs.contains_key(&period.start);
        let done_since = u32::try_from(undone.filter(has_succeeded).count()).ok()?;
        let waits_for = if backfill.state != BackfillState::Running {
            None
        } else if progress.paused.is_some() {
            Some(BackfillWait::PausedPipeline)
        } else if state.active(&spec.pipeline).is_none() && backfill.cursor < spec.to {
            Some(BackfillWait::RetiredPipeline)
        } else {
            state.is_blocked(backfill).then_some(BackfillWait::Repair)
        };
        Some(Self {
            name: spec.name.clone(),
            pipeline: spec.pipeline.clone(),
            job: spec.job.clone(),
            params: spec.params.clone(),
            from: calendar.name(calendar.first_ending_after(spec.from)),
            to: calendar.name(calendar.last_ended_by(spec.to)),
            mode: spec.mode,
            max_runs: spec.max_runs,
            state: backfill.state,
            waits_for,
            period_count: calendar.overlapping(spec.from, spec.to).count(),
            succeeded: backfill.succeeded,
            failed: backfill.failed,
            left_alone: backfill.left_alone + done_since,
            left_undone: backfill.left_undone.saturating_sub(done_since),
            under_way: if backfill.is_over() { 0 } else { backfill.under_way.len() },
            by: backfill.by.clone(),
        })
    }

    /// The periods that have succeeded.
    pub fn done(&self) -> u32 {
        self.succeeded + self.left_alone
    }

    /// [`Self::waits_for`] in words, to be shown in place of the state.
    pub fn describe_wait(&self) -> Option<String> {
        Some(match self.waits_for? {
            BackfillWait::PausedPipeline => format!("waiting: {} is paused", self.pipeline),
            BackfillWait::RetiredPipeline => {
                format!("waiting: {} is retired or missing", self.pipeline)
            }
            BackfillWait::Repair => "blocked: needs a repair".into(),
        })
    }
}
