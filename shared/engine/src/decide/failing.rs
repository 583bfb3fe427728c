//! Makes one incident of a job that fails, or does not report, period after period: an alert for
//! the first failure, a digest a day, and a notice of the recovery.
//!
//! Invariant: an incident is forgotten only when it holds nothing back, so every period that has
//! failed is named in some alert.

use std::collections::BTreeMap;

use tidegate_model::{Alert, Instant, Job, JobIx, Millis, Name};
use tidegate_store::{AlertedFailure, Course, Failing, LastFailure, RunId, Spans};

use super::{
    Engine,
    failing_notices::{self as notices, Ending},
};

const DIGEST_EVERY: Millis = Millis::days(1);
/// When many failed periods are rerun together and fail again, one alert in this time is enough.
const RERUN_ALERT_EVERY: Millis = Millis::minutes(10);

impl Engine {
    /// Sends a job's `failure` or `missing` alert, or holds it back for its incident's digest.
    pub(super) fn alert_or_hold_back(&mut self, id: &RunId, ix: JobIx, alert: Alert) {
        let Some(run) = self.state.run(id).filter(|run| !run.is_backfill()) else { return };
        let job = run.job(ix).clone();
        let period = run.opening.period;
        let now = self.state.now;
        let this = AlertedFailure { start: id.start, generation: run.cell(ix).generation, at: now };
        let last = LastFailure {
            kind: alert.kind.clone(),
            summary: alert.summary.clone(),
            start: id.start,
            at: now,
        };
        let name = self.name_today(&id.pipeline, &job);
        let known = self.incident_of(&id.pipeline, &job);
        if let Some((old_name, _)) = known.as_ref().filter(|(old_name, _)| *old_name != name) {
            self.state.failing.remove(&id.pipeline, old_name, &mut self.state.rows);
        }
        let (mut incident, change) = match known.map(|(_, incident)| incident) {
            None => {
                let incident = Failing {
                    id: format!("{}.{name}/{}", id.pipeline, self.state.period_name(id)),
                    failed: Spans::default(),
                    held_back: Spans::default(),
                    newest: id.start,
                    failures: 0,
                    last: last.clone(),
                    alerted: None,
                    told_at: now,
                    course: Course::Failing,
                };
                (incident, Some("opened"))
            }
            Some(incident) if incident.course == Course::Recovered => {
                let course = Course::Alternating { succeeded: false };
                (Failing { course, told_at: now, ..incident }, Some("reopened"))
            }
            Some(incident) => {
                let change = is_news(&incident, this, &alert.kind).then_some("failed_again");
                (incident, change)
            }
        };
        if let Course::Alternating { succeeded } = &mut incident.course {
            *succeeded = false;
        }
        incident.failed.add(period);
        incident.newest = incident.newest.max(id.start);
        incident.failures = incident.failures.saturating_add(1);
        incident.last = last;
        let own = change.map(|change| notices::own(&self.state, id, &incident, change, &alert));
        if own.is_some_and(|own| self.alert_job(id, &job.name, own)) {
            incident.alerted = Some(this);
        } else {
            incident.held_back.add(period);
            // A job that runs once a day or less gets its digest now, with the failure's output.
            if incident.alerted.is_some() && has_passed(DIGEST_EVERY, incident.told_at, now) {
                self.send_digest(&id.pipeline, &name, &mut incident, Some(alert));
            }
        }
        self.state.failing.put(&id.pipeline, &name, incident, &mut self.state.rows);
    }

    /// Updates a job's incident after the job has succeeded, or been skipped, cancelled or marked
    /// done. A period counts only once that holds for every shard.
    pub(super) fn note_settled(&mut self, id: &RunId, ix: JobIx) {
        let Some(run) = self.state.run(id) else { return };
        let Some((name, mut incident)) = self.incident_of(&id.pipeline, run.job(ix)) else {
            return;
        };
        let shards = run.outline.find(run.job(ix).family());
        if !shards.iter().all(|shard| run.cell(*shard).is_settled()) {
            return;
        }
        let had_failed = incident.failed.around(id.start).is_some();
        incident.failed.remove(run.opening.period);
        // Once someone has dealt with every failed period, a further failure is news to them.
        let by_hand = run.cell(ix).generation > 0 || !run.cell(ix).has_result();
        let is_dealt_with = had_failed && by_hand && incident.failed.is_empty();
        // The repair of an old period says little while a later one has failed.
        let works = run.cell(ix).has_result() && (is_dealt_with || id.start >= incident.newest);
        let ending = match &mut incident.course {
            Course::Recovered => None,
            Course::Alternating { succeeded } if !is_dealt_with => {
                *succeeded |= works;
                None
            }
            _ if works => Some(Ending::Recovered(Some(self.state.period_name(id)))),
            _ if is_dealt_with && incident.failures > 1 => Some(Ending::Settled),
            _ => None,
        };
        if let Some(ending) = ending {
            self.end_incident(&id.pipeline, &name, &mut incident, ending);
        }
        if is_dealt_with && incident.held_back.is_empty() {
            self.state.failing.remove(&id.pipeline, &name, &mut self.state.rows);
        } else {
            self.state.failing.put(&id.pipeline, &name, incident, &mut self.state.rows);
        }
    }

    /// Sends the digests that are due, and ends the incidents that are over.
    pub(super) fn review_failing_jobs(&mut self) {
        let due = self.state.failing.iter().filter_map(|(pipeline, job, incident)| {
            Some((pipeline.clone(), job.clone(), self.due_for(pipeline, job, incident)?))
        });
        for (pipeline, job, due) in due.collect::<Vec<_>>() {
            let Some(mut incident) = self.state.failing.of(&pipeline).map(|it| it[&job].clone())
            else {
                continue;
            };
            match due {
                Due::Digest if incident.alerted.is_none() => self.send_shared_digest(&pipeline),
                Due::Digest => {
                    self.send_digest(&pipeline, &job, &mut incident, None);
                    self.state.failing.put(&pipeline, &job, incident, &mut self.state.rows);
                }
                Due::End(ending) => {
                    self.end_incident(&pipeline, &job, &mut incident, ending);
                    self.state.failing.put(&pipeline, &job, incident, &mut self.state.rows);
                }
                Due::Forget => self.state.failing.remove(&pipeline, &job, &mut self.state.rows),
            }
        }
    }

    fn due_for(&self, pipeline: &Name, job: &Name, incident: &Failing) -> Option<Due> {
        let a_day_after = |at| has_passed(DIGEST_EVERY, at, self.state.now);
        if incident.course == (Course::Alternating { succeeded: true })
            && a_day_after(incident.last.at)
        {
            return Some(Due::End(Ending::Recovered(None)));
        }
        if !a_day_after(incident.told_at) {
            return None;
        }
        let outline = self.state.active_outline(pipeline);
        match incident.course {
            _ if !incident.held_back.is_empty() => Some(Due::Digest),
            Course::Recovered => Some(Due::Forget),
            _ if outline.and_then(|it| it.find_first(job)).is_none() => {
                Some(Due::End(Ending::Retired))
            }
            _ => None,
        }
    }

    fn send_digest(&mut self, pipeline: &Name, job: &Name, it: &mut Failing, last: Option<Alert>) {
        self.alert(notices::digest(&self.state, pipeline, job, it, last));
        it.held_back = Spans::default();
        it.told_at = self.state.now;
    }

    /// The jobs that were over their run's limit of alerts share one digest, however many they are.
    fn send_shared_digest(&mut self, pipeline: &Name) {
        let mut jobs: BTreeMap<_, _> = self.state.failing.of(pipeline).cloned().unwrap_or_default();
        jobs.retain(|_, incident| incident.alerted.is_none() && !incident.held_back.is_empty());
        if !jobs.is_empty() {
            self.alert(notices::shared_digest(&self.state, pipeline, &jobs));
        }
        for (job, incident) in jobs {
            let told = Failing { held_back: Spans::default(), told_at: self.state.now, ..incident };
            self.state.failing.put(pipeline, &job, told, &mut self.state.rows);
        }
    }

    /// An incident that never had an alert of its own gets no notice. What it holds back stays for
    /// the shared digest.
    fn end_incident(&mut self, pipeline: &Name, job: &Name, it: &mut Failing, ending: Ending) {
        if it.alerted.is_some() {
            self.alert(notices::ending(&self.state, pipeline, job, it, &ending));
            it.held_back = Spans::default();
            it.told_at = self.state.now;
        }
        it.course = Course::Recovered;
    }

    /// A job's incident, and the name that it is stored under, which may be an earlier or later one.
    fn incident_of(&self, pipeline: &Name, job: &Job) -> Option<(Name, Failing)> {
        let incidents = self.state.failing.of(pipeline)?;
        let versions = [job].into_iter().chain(self.job_today(pipeline, job));
        let mut names = versions.flat_map(Job::family_names);
        let (name, incident) = names.find_map(|name| incidents.get_key_value(name))?;
        Some((name.clone(), incident.clone()))
    }

    fn job_today(&self, pipeline: &Name, job: &Job) -> Option<&Job> {
        let outline = self.state.active_outline(pipeline)?;
        Some(outline.job(outline.find_first(job.family())?))
    }

    fn name_today(&self, pipeline: &Name, job: &Job) -> Name {
        self.job_today(pipeline, job).unwrap_or(job).family().clone()
    }
}

enum Due {
    Digest,
    End(Ending),
    Forget,
}

/// Whether a failure in an open incident gets an alert of its own: someone has rerun a failed
/// period and waits to hear, or a job that was missing has now said that it failed.
fn is_news(incident: &Failing, this: AlertedFailure, kind: &str) -> bool {
    let Some(alerted) = incident.alerted else { return false };
    if this.start == alerted.start {
        return this.generation > alerted.generation || kind != incident.last.kind;
    }
    this.generation > 0
        && incident.failed.around(this.start).is_some()
        && (alerted.generation == 0 || has_passed(RERUN_ALERT_EVERY, alerted.at, this.at))
}

/// A time that far in the future counts too: it was stored while the clock was wrong.
fn has_passed(span: Millis, since: Instant, now: Instant) -> bool {
    now - since >= span || since - now >= span
}
