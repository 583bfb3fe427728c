//! Reports of external jobs: early, repeated, late and corrected.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_analysis::graph::Outline;
use tidegate_model::{
    Alert, Instant, JobIx, Millis, Name, Period, Report, Severity, Status, limits, message::cut,
    name,
};

use super::{Declined, Work};
use crate::{
    AttemptRecord, Outcome, RunId,
    error::{Step, all},
    keys,
    state::{Engine, cell::State, live::AttemptId},
    token::Token,
};

/// A revision that is repeated after this many newer ones counts as new.
const REVISIONS_REMEMBERED: usize = 1_000;

/// All that one external job has reported for one period.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Reported {
    /// After a cut-over another period may start at the same instant.
    period_end: Instant,
    /// The best so far: nothing undoes a success.
    status: Status,
    sent_at: Instant,
    /// A start that no result has followed yet.
    pending_start: Option<Instant>,
    started_at: Option<Instant>,
    finished_at: Option<Instant>,
    message: Option<String>,
    revision: Option<String>,
    output: Option<Value>,
    log_url: Option<String>,
    revisions: Vec<String>,
}

impl Reported {
    fn new(report: &Report, period: Period, sent_at: Instant, earlier: Option<&Self>) -> Self {
        let pending_start = earlier.and_then(|earlier| earlier.pending_start);
        let mut revisions = earlier.map(|earlier| earlier.revisions.clone()).unwrap_or_default();
        if report.status == Status::Succeeded {
            revisions
                .extend(report.revision.clone().filter(|revision| !revisions.contains(revision)));
            revisions.drain(..revisions.len().saturating_sub(REVISIONS_REMEMBERED));
        }
        Self {
            period_end: period.end,
            status: report.status,
            sent_at,
            pending_start: None,
            started_at: report.started_at.or(pending_start),
            finished_at: report.finished_at,
            message: report.message.as_ref().map(|text| cut(text, limits::MAX_MESSAGE_BYTES)),
            revision: report.revision.clone(),
            output: report.output.clone(),
            log_url: report.log_url.clone(),
            revisions,
        }
    }

    /// Whether `report` repeats a revision that has since been corrected.
    fn supersedes(&self, report: &Report) -> bool {
        report.revision != self.revision
            && report.revision.as_ref().is_some_and(|old| self.revisions.contains(old))
    }

    /// What is known after one more report.
    fn merge(earlier: Option<&Self>, report: &Report, period: Period, sent_at: Instant) -> Self {
        let new = Self::new(report, period, sent_at, earlier);
        let rank = |status| {
            [Status::Started, Status::Failed, Status::Succeeded]
                .iter()
                .position(|each| *each == status)
        };
        let mut merged = match earlier {
            Some(old)
                if old.supersedes(report)
                    || (rank(old.status), old.sent_at) > (rank(new.status), new.sent_at) =>
            {
                Self { revisions: new.revisions, ..old.clone() }
            }
            _ => new,
        };
        if report.status == Status::Started
            && earlier.is_none_or(|old| old.status == Status::Started || old.sent_at < sent_at)
        {
            let first =
                earlier.and_then(|old| old.pending_start.filter(|_| old.status == Status::Started));
            merged.pending_start = first.or(report.started_at).or(Some(sent_at));
        }
        merged
    }
}

impl Engine {
    pub(super) fn take_external(
        &mut self,
        report: &Report,
        pipeline: &Name,
        job: &Name,
        period: &str,
    ) -> Result<(), Declined> {
        let track = self.tracks.get(pipeline).ok_or_else(|| self.unknown_pipeline(pipeline))?;
        let sent_at = self.agenda.cause_at;
        let period = track
            .ledger
            .calendar
            .parse_period(period, sent_at)
            .map_err(|error| error.to_string())?;
        if report.status == Status::Returned {
            return Err(String::from("only a released attempt can be `returned`").into());
        }
        let id = RunId::new(pipeline, period.start);
        self.load(&id)?;
        let (name, ix) = self.external_job(&id, job)?;
        let key = keys::external(&id, &name);
        let earlier =
            self.rows.json::<Reported>(&key)?.filter(|earlier| earlier.period_end == period.end);
        let reported = Reported::merge(earlier.as_ref(), report, period, sent_at);
        let is_new = |revision: &String| {
            earlier.as_ref().is_none_or(|old| !old.revisions.contains(revision))
        };
        let corrected =
            report.status == Status::Succeeded && report.revision.as_ref().is_some_and(is_new);
        if earlier.as_ref() != Some(&reported) {
            self.rows.put_json(key, &reported);
        }
        match ix {
            Some(ix) if report.status == Status::Succeeded => {
                self.count_report(&id, ix, &reported, corrected)
            }
            // After a rerun the stored success is history, and this report is what counts.
            Some(ix) => self.count_report(
                &id,
                ix,
                &Reported::new(report, period, sent_at, earlier.as_ref()),
                false,
            ),
            None => {
                // A day is exact enough for retention, and spares a write per report.
                let reported_at =
                    &mut self.entries.entry(id.clone()).or_default().reported_early_at;
                if reported_at.is_none_or(|at| self.now - at > Millis::days(1)) {
                    *reported_at = Some(self.now);
                    self.dirty.headers.insert(id);
                }
            }
        }
        Ok(())
    }

    /// The job's name, and its place if the period's run is open and has it.
    fn external_job(&self, id: &RunId, typed: &Name) -> Result<(Name, Option<JobIx>), Declined> {
        let pick = |outline: &Outline| match outline.find(typed)[..] {
            [] => Err(name::unknown("job", typed, outline.job_names())),
            [ix] if outline.job(ix).is_external() => Ok(ix),
            [_] => Err(format!(
                "{}.{typed} is not an external job, so only its token can report it",
                id.pipeline
            )),
            [first, ..] => {
                Err(format!("{typed} has shards; name one, such as `{}`", outline.job(first).name))
            }
        };
        let run = self.run(id);
        if let Some(run) = run.filter(|run| !run.outline.find(typed).is_empty()) {
            let ix = pick(&run.outline)?;
            return Ok((run.outline.job(ix).name.clone(), Some(ix)));
        }
        self.period_of(id)?;
        let active = self.known(&id.pipeline)?.outline;
        let job = active.job(pick(&active)?);
        let under_old_name = run.and_then(|run| {
            let ix =
                run.outline.counterpart(job).filter(|ix| run.outline.job(*ix).is_external())?;
            Some((run.outline.job(ix).name.clone(), Some(ix)))
        });
        Ok(under_old_name.unwrap_or((job.name.clone(), None)))
    }

    /// What the external jobs of `outline` reported before the run had them.
    pub(super) fn early_reports(
        &self,
        id: &RunId,
        outline: &Outline,
    ) -> Step<Vec<(JobIx, Reported)>> {
        if self.entries.get(id).is_none_or(|entry| entry.reported_early_at.is_none()) {
            return Ok(Vec::new());
        }
        let jobs = outline.job_indexes().filter(|ix| outline.job(*ix).is_external());
        let names = jobs.flat_map(|ix| {
            [&outline.job(ix).name]
                .into_iter()
                .chain(&outline.job(ix).renamed_from)
                .map(move |name| (ix, name))
        });
        let rows = all(names.map(|(ix, name)| {
            Ok(self.rows.json(&keys::external(id, name))?.map(|row| (ix, row)))
        }))?;
        Ok(rows.into_iter().flatten().collect())
    }

    pub(super) fn count_early_reports(&mut self, id: &RunId, reports: Vec<(JobIx, Reported)>) {
        for (job, reported) in reports {
            if self.run(id).is_some_and(|run| run.opening.period.end == reported.period_end) {
                self.count_report(id, job, &reported, false);
            }
        }
    }

    fn count_report(&mut self, id: &RunId, job: JobIx, reported: &Reported, corrected: bool) {
        let Some(run) = self.run(id) else { return };
        let (cell, since) = (run.cell(job), self.cause_offset(id));
        let predates_rerun =
            cell.generation > 0 && reported.sent_at < cell.since_at(run.opening.opened_at);
        match (reported.status, cell.state) {
            (Status::Succeeded, State::Succeeded) if corrected => {
                self.agenda.spread.oldest = Some(self.now - self.project.settings.redo_window);
                self.change(id, job, |cell| cell.restart(since));
                self.then([Work::Accept(id.clone(), job, Box::new(reported.clone()))]);
            }
            (_, State::Succeeded) => {}
            _ if predates_rerun && !corrected => {}
            (Status::Succeeded, _) => {
                drop(self.end_external(id, job, reported, Outcome::Succeeded))
            }
            (
                Status::Failed,
                State::Waiting | State::Ready | State::Blocked | State::Running | State::Overdue,
            ) => {
                if let Some(record) = self.end_external(id, job, reported, Outcome::Failed) {
                    self.alert_failure(&record);
                }
            }
            (Status::Started, State::Waiting | State::Ready | State::Blocked) => {
                self.change(id, job, |cell| {
                    if cell.state != State::Ready && cell.generation == 0 {
                        cell.since = since.max(Millis::ZERO);
                    }
                    cell.state = State::Running;
                })
            }
            _ => {}
        }
    }

    pub(super) fn accept_correction(&mut self, id: &RunId, job: JobIx, reported: &Reported) {
        let Some(record) = self.end_external(id, job, reported, Outcome::Succeeded) else { return };
        let left = self.agenda.spread.left_stale;
        if left > 0 {
            let (job, window) = (self.describe(id, &record.job), self.project.settings.redo_window);
            let summary = format!(
                "{job} was corrected; {left} jobs that follow ran over {window} ago, and stay stale"
            );
            let alert = Alert::new("stale", Severity::Critical, self.now, summary)
                .with("revision", &record.revision);
            self.alert(Alert {
                pipeline: Some(id.pipeline.clone()),
                command: Some("tidegate status".into()),
                ..alert
            });
        }
    }

    fn end_external(
        &mut self,
        id: &RunId,
        ix: JobIx,
        reported: &Reported,
        outcome: Outcome,
    ) -> Option<AttemptRecord> {
        let run = self.run(id)?;
        let (cell, job, version) =
            (run.cell(ix), run.outline.job(ix).name.clone(), run.opening.version);
        let attempt = AttemptId { run: id.clone(), job: job.clone(), number: cell.attempts + 1 };
        let (namespace, epoch) = (self.host.namespace.clone(), self.meta.signer.epoch);
        let token = Token { namespace, epoch, attempt, version, released_at: reported.sent_at };
        let record = AttemptRecord {
            run: id.clone(),
            job,
            attempt: token.attempt.number,
            generation: cell.generation,
            version,
            outcome,
            output_id: self.meta.signer.output_id(&token),
            ready_at: cell.since_at(run.opening.opened_at),
            released_at: reported.sent_at,
            started_at: reported.started_at,
            finished_at: reported.finished_at.unwrap_or(reported.sent_at),
            uses: Vec::new(),
            missing_inputs: Vec::new(),
            message: reported.message.clone(),
            revision: reported.revision.clone(),
            output: reported.output.clone().filter(|_| outcome == Outcome::Succeeded),
            log_tail: None,
            log_url: reported.log_url.clone(),
            refused: None,
        };
        self.write_record(&record);
        self.change(id, ix, |cell| {
            cell.attempts = record.attempt;
            match outcome {
                Outcome::Succeeded => cell.succeed(record.attempt, record.output.is_some()),
                _ => cell.state = State::Failed,
            }
        });
        Some(record)
    }
}
