//! Periods that have passed out of retention, when something needs them or reports for them again.

use std::collections::BTreeSet;

use tidegate_analysis::graph::Outline;
use tidegate_model::{Alert, JobIx, Millis, Name, Period, Status};
use tidegate_store::{BackfillMode, LogEntry, Reported, RunId, Verdict};

use super::Engine;
use crate::{Found, LinkedInput, Remedy};

/// A source that sends its whole history again, or a backfill of it, raises one alert, and not one
/// for each period.
const ALERT_EVERY: Millis = Millis::days(1);

impl Engine {
    /// Records the success of a run that is about to be deleted.
    pub(super) fn remember_success(&mut self, id: &RunId) {
        let Some(run) = self.state.run(id) else { return };
        let jobs = || run.outline.jobs.iter().zip(run.cells());
        let mut usable: BTreeSet<_> = jobs().map(|(job, _)| job.family().clone()).collect();
        for (job, _) in jobs().filter(|(_, cell)| cell.has_output) {
            usable.remove(job.family());
        }
        let period = run.opening.period;
        self.state.pipelines.edit(&id.pipeline, |progress| {
            progress.expired.add(&progress.calendar, period, &usable)
        });
    }

    /// The periods that may have used an expired one. Its own list of them was deleted with it.
    pub(super) fn readers_of_expired(&self, id: &RunId) -> Vec<RunId> {
        let Some(calendar) = self.state.calendar(&id.pipeline) else { return Vec::new() };
        if !self.state.has_expired(id) {
            return Vec::new();
        }
        let period = calendar.first_ending_after(id.start);
        // A shorter period may need the last one that ended before it.
        let until = calendar.forward(period, 1).end;
        let mut readers = BTreeSet::new();
        for (name, tracked) in self.state.pipelines.iter() {
            let Some(active) = &tracked.active else { continue };
            let progress = &tracked.progress;
            let jobs = active.outline.linked_to(&id.pipeline).into_iter().flatten();
            let links =
                jobs.flat_map(|(_, jobs)| jobs).flat_map(|it| &active.outline.job(*it).links);
            let links = links.filter(|link| link.pipeline == id.pipeline);
            for back in links.map(|link| link.back).collect::<BTreeSet<_>>() {
                let periods = progress.calendar.overlapping(period.start, until);
                let starts = periods.map(|each| progress.calendar.forward(each, back).start);
                let starts = starts.filter(|start| progress.reach.is_some_and(|end| *start < end));
                readers.extend(starts.map(|start| RunId::new(name, start)));
            }
        }
        readers.remove(id);
        readers.into_iter().collect()
    }

    /// An expired period has opened again, so what was built on its earlier run is stale. Those of
    /// [`Self::readers_of_expired`] must be in memory.
    pub(super) fn withdraw_expired(&mut self, id: &RunId, period: Period, outline: &Outline) {
        if !self.state.has_expired(id) {
            return;
        }
        for reader in self.readers_of_expired(id) {
            if self.state.run(&reader).is_some() {
                self.state.runs.add_reader(id, &reader);
            }
        }
        self.state
            .pipelines
            .edit(&id.pipeline, |progress| progress.expired.remove(&progress.calendar, period));
        outline.job_indexes().for_each(|job| self.note_change(id, job, true));
    }

    /// `reader` used the earlier run of `input`. If it has expired too, it cannot go stale, and nor
    /// can the later periods that look back to it.
    pub(super) fn alert_if_outdated(&mut self, reader: &RunId, input: &RunId) {
        let now = self.state.now;
        let progress = &self.state.pipelines[&reader.pipeline].progress;
        if !self.state.has_expired(reader)
            || self.state.backfill_to_open(reader).is_some()
            || progress
                .expired
                .outdated_at
                .is_some_and(|at| (now - ALERT_EVERY..=now).contains(&at))
        {
            return;
        }
        let calendar = &progress.calendar;
        let from = self.state.period_name(reader);
        let to = calendar.name(calendar.last_ended_by(progress.reach.unwrap_or(now).min(now)));
        let pipeline = reader.pipeline.clone();
        let summary = format!(
            "{} {} runs again, but {pipeline} {from} used it and has passed out of retention, so \
             neither that nor what was built on it is redone",
            input.pipeline,
            self.state.period_name(input)
        );
        let detail = "If the data has changed, redo the periods from that one on. For a day, further \
                      such periods of this pipeline raise no alert.";
        self.state.pipelines.edit(&pipeline, |progress| progress.expired.outdated_at = Some(now));
        let alert = self.critical("stale", summary).with("period", &from);
        let again = Remedy::BackfillAgain {
            pipeline: pipeline.clone(),
            from,
            to,
            mode: BackfillMode::All,
            job: None,
            params: Default::default(),
        };
        self.alert(Alert {
            pipeline: Some(pipeline),
            command: Some(self.state.command(&again)),
            detail: Some(detail.into()),
            ..alert
        });
    }

    /// Alerts if a job that is to be redone needs periods whose results are gone.
    pub(super) fn alert_lost_inputs(&mut self, id: &RunId, job: JobIx, inputs: &[LinkedInput]) {
        let lost = |input: &&LinkedInput| {
            input.found == Found::Unopened
                && input.verdict == Verdict::Pending
                && input.optional_until.is_none()
                && self.is_gone(&input.run)
        };
        let lost: Vec<_> = inputs.iter().filter(lost).collect();
        let Some((first, run)) = lost.first().zip(self.state.run(id)) else { return };
        let job = run.job(job).name.clone();
        let more = match lost.len() - 1 {
            0 => " has".into(),
            more => format!(" and {more} more have"),
        };
        let summary = format!(
            "{} is out of date and cannot be redone: its input {}{more} passed out of retention",
            self.state.describe(id, &job),
            self.state.describe(&first.run, &first.job),
        );
        let mut alert = self.critical("stale", summary);
        alert.detail = Some(
            "It goes on once those periods have run again. If its result is right as it is, \
             `mark-done` it."
                .into(),
        );
        self.alert_job(id, &job, alert);
    }

    /// Whether the period is past retention, has no run, and is not about to get one.
    fn is_gone(&self, id: &RunId) -> bool {
        let Some(progress) = self.state.progress(&id.pipeline) else { return false };
        let end = progress.calendar.first_ending_after(id.start).end;
        end + self.state.project().settings.retention < self.state.now
            && progress.missed.around(id.start).is_none()
            && self.state.backfill_to_open(id).is_none()
    }

    /// A success for an expired period may be a correction, but there is no run to take it.
    pub(super) fn note_report_for_expired(&mut self, id: &RunId, job: &Name, report: &Reported) {
        if report.status != Status::Succeeded
            || !self.state.has_expired(id)
            || self.state.backfill_to_open(id).is_some()
        {
            return;
        }
        let now = self.state.now;
        let summary = format!(
            "{} has reported again, but its run has passed out of retention, so nothing is redone",
            self.state.describe(id, job)
        );
        self.log_once(LogEntry::new("ignored", report.sent_at, Some(&id.pipeline), &summary));
        let alerted_at = self.state.pipelines[&id.pipeline].progress.expired.alerted_at;
        if alerted_at.is_some_and(|at| now - at < ALERT_EVERY) {
            return;
        }
        self.state.pipelines.edit(&id.pipeline, |progress| progress.expired.alerted_at = Some(now));
        let period = self.state.period_name(id);
        let start = Remedy::Start { pipeline: id.pipeline.clone(), period: period.clone() };
        let detail = "The report is kept. If the data has changed, open the period again. For a \
                      day, further such reports are only logged, as `ignored` events.";
        self.alert(Alert {
            pipeline: Some(id.pipeline.clone()),
            command: Some(self.state.command(&start)),
            detail: Some(detail.into()),
            ..self.critical("stale", summary).with("job", job).with("period", period)
        });
    }
}
