//! Counts a backfill's runs as they end, and raises its one alert.
//!
//! Invariant: a period counts as done only if its run has succeeded.

use tidegate_model::{Alert, Instant, Period, message::cut, words::count};
use tidegate_store::{Backfill, BackfillMode, BackfillState, Listing, RunId, State};

use super::Engine;
use crate::{Remedy, Run, Step};

/// An alert names this many periods. Its first and last period bound the rest.
const PERIODS_NAMED: usize = 100;
const MAX_QUOTED_BYTES: usize = 200;

/// When a backfill raises its alert.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    Finished,
    Cancelled,
    Blocked,
}

impl Engine {
    pub(super) fn count_progress(&mut self, position: usize) -> Step<()> {
        let old = &self.state.controls().backfills[position];
        if old.is_over() {
            return Ok(());
        }
        let ended: Vec<_> = old.runs_under_way().filter(|id| self.has_ended(id)).collect();
        let is_last = ended.len() == old.under_way.len() && old.cursor >= old.spec.to;
        if ended.is_empty() && !is_last {
            return Ok(());
        }
        let mut backfill = old.clone();
        self.state.load_all(&ended)?;
        for id in &ended {
            backfill.under_way.remove(&id.start);
            match self.state.run(id).filter(|run| run.counts.bad > 0) {
                None => backfill.succeeded += 1,
                Some(run) if was_ended_by_hand(run) => backfill.leave_undone(run.opening.period),
                Some(run) => {
                    backfill.failed += 1;
                    backfill.failed_periods.add(run.opening.period);
                }
            }
        }
        if is_last {
            self.review_failures(&mut backfill);
        }
        let mut alert = None;
        if is_last && backfill.under_way.is_empty() {
            let failed = self.failed_periods(&backfill, |_| false);
            alert = self.backfill_alert(&backfill, &failed, Occasion::Finished)?;
            backfill.end(BackfillState::Finished);
        }
        self.state.controls.edit_backfill(position, |stored| *stored = backfill);
        alert.into_iter().for_each(|alert| self.alert(alert));
        Ok(())
    }

    fn has_ended(&self, id: &RunId) -> bool {
        match self.state.pipelines.listing(id) {
            Some(Listing::Active) => self.state.run(id).is_some_and(Run::has_ended),
            listing => listing != Some(Listing::Parked),
        }
    }

    /// A failed run may have been repaired since, or be at work again.
    fn review_failures(&self, backfill: &mut Backfill) {
        for period in self.counted_failures(backfill) {
            let id = RunId::new(&backfill.spec.pipeline, period.start);
            let is_repaired = self.state.pipelines.listing(&id).is_none()
                || self.state.run(&id).is_some_and(|run| run.has_ended() && run.counts.bad == 0);
            if is_repaired {
                backfill.succeeded += 1;
            } else if self.has_ended(&id) {
                continue;
            } else {
                backfill.under_way.insert(id.start);
            }
            backfill.failed = backfill.failed.saturating_sub(1);
            backfill.failed_periods.remove(period);
        }
    }

    fn counted_failures(&self, backfill: &Backfill) -> Vec<Period> {
        let Some(calendar) = self.state.calendar(&backfill.spec.pipeline) else {
            return Vec::new();
        };
        let spans = backfill.failed_periods.iter();
        spans.flat_map(|span| calendar.overlapping(span.start, span.end)).collect()
    }

    /// The starts of its runs that have failed, and of those under way that are `also` wanted.
    /// Oldest first.
    pub(super) fn failed_periods(
        &self,
        backfill: &Backfill,
        also: impl Fn(&Run) -> bool,
    ) -> Vec<Instant> {
        let ended = self.counted_failures(backfill).into_iter();
        let ended = ended.map(|period| RunId::new(&backfill.spec.pipeline, period.start));
        let ended = ended.filter(|id| self.state.pipelines.listing(id).is_some());
        let under_way =
            backfill.runs_under_way().filter(|id| self.state.run(id).is_some_and(&also));
        let mut starts: Vec<_> = ended.chain(under_way).map(|id| id.start).collect();
        starts.sort();
        starts
    }

    /// Alerts before the end if failures keep the backfill from getting there.
    pub(super) fn alert_if_blocked(&mut self, position: usize) -> Step<()> {
        let backfill = &self.state.controls().backfills[position];
        if backfill.alerted_until.is_some() || !self.state.is_blocked(backfill) {
            return Ok(());
        }
        let backfill = backfill.clone();
        if self.failed_periods(&backfill, Run::has_failed_job).is_empty() {
            return Ok(());
        }
        let failed = self.failed_periods(&backfill, |_| true);
        let alert = self.backfill_alert(&backfill, &failed, Occasion::Blocked)?;
        self.state.controls.edit_backfill(position, |it| it.alerted_until = Some(it.cursor));
        alert.into_iter().for_each(|alert| self.alert(alert));
        Ok(())
    }

    /// `None` if nothing has failed, or if an earlier alert has named every job that has.
    pub(super) fn backfill_alert(
        &mut self,
        backfill: &Backfill,
        failed: &[Instant],
        occasion: Occasion,
    ) -> Step<Option<Alert>> {
        let pipeline = &backfill.spec.pipeline;
        let Some((first, last)) = failed.first().zip(failed.last()) else { return Ok(None) };
        if let Some(until) = backfill.alerted_until.filter(|until| first < until) {
            let later = failed.iter().filter(|start| **start >= until);
            let later: Vec<_> = later.map(|start| RunId::new(pipeline, *start)).collect();
            self.state.load_all(&later)?;
            if !later.iter().filter_map(|id| self.state.run(id)).any(Run::has_failed_job) {
                return Ok(None);
            }
        }
        let detail = self.describe_failure(&RunId::new(pipeline, *first))?;
        let name = |start: &Instant| self.state.period_name(&RunId::new(pipeline, *start));
        let span = match first == last {
            true => name(first),
            false => format!("{} to {}", name(first), name(last)),
        };
        let how_it_stands = match occasion {
            Occasion::Finished => "has ended",
            Occasion::Cancelled => "was cancelled",
            Occasion::Blocked => "cannot go on",
        };
        let summary = format!(
            "backfill {} {how_it_stands}, with {} of {pipeline} failed or blocked: {span}",
            backfill.spec.name,
            count(failed.len(), "period")
        );
        let again = Remedy::BackfillAgain {
            pipeline: pipeline.clone(),
            from: name(first),
            to: name(last),
            mode: BackfillMode::Failed,
            // The failure may lie before the backfill's job.
            job: None,
            params: backfill.spec.params.clone(),
        };
        // While the backfill is not over, a second one over its periods would only wait beside it.
        let (why, detail) = detail.unzip();
        let remedy = why.filter(|_| occasion == Occasion::Blocked).unwrap_or(again);
        let alert = self
            .critical("backfill", summary)
            .with("backfill", &backfill.spec.name)
            .with("periods", Vec::from_iter(failed.iter().take(PERIODS_NAMED).map(name)))
            .with("period_count", failed.len())
            .with("first_period", name(first))
            .with("last_period", name(last));
        let command = Some(self.state.command(&remedy));
        Ok(Some(Alert { pipeline: Some(pipeline.clone()), command, detail, ..alert }))
    }

    /// The `why` command for the run's first job that did not succeed, and a sentence about it.
    fn describe_failure(&mut self, id: &RunId) -> Step<Option<(Remedy, String)>> {
        self.state.load(id)?;
        let Some(run) = self.state.run(id) else { return Ok(None) };
        let find = |state| run.outline.job_indexes().find(|job| run.cell(*job).state == state);
        let states = [State::Failed, State::Overdue, State::Stale, State::Blocked];
        let Some(ix) = states.into_iter().find_map(find) else { return Ok(None) };
        let job = run.job(ix);
        let what = match run.cell(ix).state {
            State::Failed => {
                let record = self.state.attempt_record(id, job, run.cell(ix).attempts)?;
                let line = record.as_ref().and_then(|it| it.message.as_ref()?.lines().next());
                line.map_or("failed".into(), |it| format!("failed: {}", cut(it, MAX_QUOTED_BYTES)))
            }
            State::Overdue => "has not reported in time".into(),
            State::Stale => "is stale".into(),
            _ => "is blocked".into(),
        };
        let why = Remedy::Why {
            pipeline: id.pipeline.clone(),
            job: job.name.clone(),
            period: run.opening.name.clone(),
        };
        let text = format!(
            "First, {} {what}\n`{}` shows more.",
            self.state.describe(id, &job.name),
            self.state.command(&why)
        );
        Ok(Some((why, text)))
    }

    pub(super) fn last_period_name(&self, backfill: &Backfill) -> String {
        let calendar = &self.state.pipelines[&backfill.spec.pipeline].progress.calendar;
        calendar.name(calendar.last_ended_by(backfill.spec.to))
    }
}

/// Whoever skipped or cancelled its jobs needs no alert about that.
fn was_ended_by_hand(run: &Run) -> bool {
    !run.has_failed_job()
        && run.cells().iter().any(|cell| matches!(cell.state, State::Skipped | State::Cancelled))
}
