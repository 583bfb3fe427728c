//! Which of an external job's reports for one period stands, in whatever order they arrive.
//!
//! Times that the job states order its reports. Where there are none, the later arrival wins.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_model::{
    Instant, Millis, Period, Report, Status, limits,
    message::{Upload, cut},
};

use super::Agenda;
use crate::{Safeguard, Safeguards};

/// A revision that is repeated after this many newer ones is judged by its times alone.
const REVISIONS_REMEMBERED: usize = 1_000;
/// More than any zone's offset. A time further ahead is a mistake, and would outrank every later report.
const MAX_AHEAD: Millis = Millis::hours(15);

/// The report that stands, and what must be remembered of the others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Reported {
    /// After a cut-over another period may start at the same instant.
    pub period_end: Instant,
    pub status: Status,
    pub sent_at: Instant,
    /// The time that the message bore, if the scheduler's clock had not reached it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stamped_ahead: Option<Instant>,
    /// A start that no result has followed yet.
    pending_start: Option<Instant>,
    pub started_at: Option<Instant>,
    pub finished_at: Option<Instant>,
    pub message: Option<String>,
    pub revision: Option<String>,
    pub output: Option<Value>,
    pub log_url: Option<String>,
    revisions: Vec<String>,
    /// The latest finish and upload of any success that has stood.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    latest_finish: Option<Instant>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    upload: Option<Upload>,
    /// The latest start or failure with a stated time, until a success follows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activity: Option<Activity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Activity {
    pub at: Instant,
    sent_at: Instant,
}

/// What one more report means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// It is known to be older than what stands.
    Obsolete,
    /// A start or failure of no stated time, after a result. It counts only after a rerun.
    Late,
    /// It stands now, and says nothing about a success that has been accepted.
    Stands,
    /// A success for other data than the last.
    Corrects,
    /// A start or failure after the last success: the job is being redone.
    Withdraws,
}

impl Activity {
    /// A success of no stated time is dated by another clock, so it must also have been sent first.
    fn is_after(self, success: &Reported) -> bool {
        success.ended_by() < self.at
            && (success.finished_at.is_some() || success.sent_at < self.sent_at)
    }
}

impl Reported {
    /// One report. A second delivery of `old` is dated as the first was, whatever the clock says.
    pub(super) fn new(report: &Report, period: Period, cause: &Agenda, old: Option<&Self>) -> Self {
        let stamp = cause.stamped_ahead.unwrap_or(cause.cause_at);
        let (sent_at, stamped_ahead) = match old {
            Some(old) if old.stamped_ahead.unwrap_or(old.sent_at) == stamp => {
                (old.sent_at, old.stamped_ahead)
            }
            _ => (cause.cause_at, cause.stamped_ahead),
        };
        let plausible = |at: Option<Instant>| at.filter(|at| *at <= sent_at + MAX_AHEAD);
        let (started_at, finished_at) =
            (plausible(report.started_at), plausible(report.finished_at));
        let succeeded = report.status == Status::Succeeded;
        let active_at = match report.status {
            Status::Started => started_at,
            _ => finished_at.or(started_at).filter(|_| !succeeded),
        };
        Self {
            period_end: period.end,
            status: report.status,
            sent_at,
            stamped_ahead,
            pending_start: (report.status == Status::Started)
                .then(|| started_at.unwrap_or(sent_at)),
            started_at,
            finished_at,
            message: report.message.as_ref().map(|text| cut(text, limits::MAX_MESSAGE_BYTES)),
            revision: report.revision.clone(),
            output: report.output.clone(),
            log_url: report.log_url.clone(),
            revisions: Vec::from_iter(report.revision.clone().filter(|_| succeeded)),
            latest_finish: finished_at.filter(|_| succeeded),
            upload: report.upload.clone(),
            activity: active_at.map(|at| Activity { at, sent_at }),
        }
    }

    /// A time by which the job had ended. AWS rounds some finishes down to before their start.
    pub(super) fn ended_by(&self) -> Instant {
        let end = self.finished_at.unwrap_or(self.sent_at);
        self.started_at.map_or(end, |start| start.max(end))
    }

    /// Gives a result the start that an earlier event told of.
    pub(super) fn inherit_start(&mut self, earlier: Option<&Self>) {
        let pending = earlier.and_then(|earlier| earlier.pending_start);
        self.started_at = self.started_at.or(pending.filter(|start| *start <= self.ended_by()));
    }

    /// Whether two successes come from one run of the job, as far as can be told.
    pub(super) fn repeats(&self, earlier: &Self) -> bool {
        self.sent_at <= earlier.sent_at
            || (self.revision.is_some() && self.revision == earlier.revision)
            || (self.finished_at.is_some() && self.finished_at == earlier.finished_at)
    }

    pub(super) fn effect_after(&self, old: Option<&Self>, rules: Safeguards) -> Effect {
        let Some(old) = old else {
            return if self.revisions.is_empty() { Effect::Stands } else { Effect::Corrects };
        };
        let follows_redo = rules.has(Safeguard::ExternalRedo);
        if self.status != Status::Succeeded {
            return match (old.status, self.activity, old.activity) {
                (Status::Succeeded, Some(new), _) if follows_redo && new.is_after(old) => {
                    Effect::Withdraws
                }
                (Status::Succeeded, Some(_), _) => Effect::Obsolete,
                (Status::Succeeded, None, _) => Effect::Late,
                (_, Some(new), Some(old)) if new.at < old.at => Effect::Obsolete,
                (_, Some(new), Some(old)) if new.at > old.at => Effect::Stands,
                _ if (old.status == Status::Failed, old.sent_at)
                    > (self.status == Status::Failed, self.sent_at) =>
                {
                    Effect::Late
                }
                _ => Effect::Stands,
            };
        }
        let stands = old.status == Status::Succeeded;
        let is_known = self.revision.as_ref().map(|revision| old.revisions.contains(revision));
        // Its `started` may be lost, or still on its way.
        let is_redo = stands && follows_redo && self.started_at > Some(old.ended_by());
        let was_corrected = stands && is_known == Some(true) && self.revision != old.revision;
        if (was_corrected && !is_redo)
            || (self.finished_before(old) && rules.has(Safeguard::RevisionOrder))
            || old.activity.is_some_and(|activity| follows_redo && activity.is_after(self))
        {
            Effect::Obsolete
        } else if is_redo || is_known == Some(false) {
            Effect::Corrects
        } else {
            Effect::Stands
        }
    }

    fn finished_before(&self, old: &Self) -> bool {
        let by_upload = self.upload.as_ref().zip(old.upload.as_ref());
        let by_time = || self.finished_at.zip(old.latest_success()).map(|(new, old)| new < old);
        by_upload.and_then(|(new, old)| new.is_before(old)).or_else(by_time).unwrap_or(false)
    }

    fn latest_success(&self) -> Option<Instant> {
        self.latest_finish.max(self.finished_at.filter(|_| self.status == Status::Succeeded))
    }

    /// What is known after this report.
    pub(super) fn merged(&self, old: Option<&Self>, effect: Effect) -> Self {
        let Some(old) = old else { return self.clone() };
        let mut revisions = old.revisions.clone();
        revisions.extend(self.revisions.iter().filter(|it| !old.revisions.contains(it)).cloned());
        revisions.drain(..revisions.len().saturating_sub(REVISIONS_REMEMBERED));
        let succeeded = self.status == Status::Succeeded;
        let is_repeat = succeeded && old.status == Status::Succeeded && self.repeats(old);
        match effect {
            Effect::Late if self.status == Status::Started && old.sent_at < self.sent_at => {
                Self { pending_start: old.pending_start.or(self.pending_start), ..old.clone() }
            }
            Effect::Obsolete | Effect::Late => Self { revisions, ..old.clone() },
            Effect::Stands if is_repeat && self.sent_at <= old.sent_at => old.clone(),
            _ => Self {
                // Events that only say "running" may be sent all along, so the first one counts.
                pending_start: match (self.status, self.activity) {
                    (Status::Started, None) => old.pending_start.or(self.pending_start),
                    _ => self.pending_start,
                },
                revision: self.revision.clone().or(old.revision.clone().filter(|_| succeeded)),
                revisions,
                latest_finish: self.latest_finish.max(old.latest_success()),
                upload: self.upload.clone().or(old.upload.clone()),
                activity: self.activity.max(old.activity).filter(|_| !succeeded),
                ..self.clone()
            },
        }
    }
}
