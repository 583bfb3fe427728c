//! Decides which of an external job's reports for one period is current, in whatever order they
//! arrive.
//!
//! Reports are ordered by the times that the job states. Without those, the later arrival wins.

use tidegate_model::{Instant, Millis, Period, Report, Status, limits, message::cut};
use tidegate_store::{Activity, Reported};

use super::agenda::Agenda;
use crate::{Safeguard, Safeguards};

/// A revision that is repeated after this many newer ones is judged by its times alone.
const REVISIONS_REMEMBERED: usize = 1_000;
/// More than any zone's offset. A time further ahead is a mistake, and would outrank every later report.
const MAX_AHEAD: Millis = Millis::hours(15);

/// What one more report means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// It is known to be older than the current report.
    Obsolete,
    /// A start or failure with no stated time, after a result. It counts only if the job was rerun.
    Late,
    /// It becomes the current report, and leaves an accepted success valid.
    Stands,
    /// A success with different data, so jobs that used the last one are stale.
    Corrects,
    /// A start or failure after the last success: the job is being redone.
    Withdraws,
}

/// Whether a start or failure came after a success. A success with no stated time is dated by the
/// scheduler's clock, so it must also have been sent first.
fn is_after(activity: Activity, success: &Reported) -> bool {
    success.ended_by() < activity.at
        && (success.finished_at.is_some() || success.sent_at < activity.sent_at)
}

/// Converts one report. A redelivery of `old` keeps the time of its first delivery.
pub(super) fn read_report(
    report: &Report,
    period: Period,
    cause: &Agenda,
    old: Option<&Reported>,
) -> Reported {
    let stamp = cause.stamped_ahead.unwrap_or(cause.cause_at);
    let (sent_at, stamped_ahead) = match old {
        Some(old) if old.stamped_ahead.unwrap_or(old.sent_at) == stamp => {
            (old.sent_at, old.stamped_ahead)
        }
        _ => (cause.cause_at, cause.stamped_ahead),
    };
    let plausible = |at: Option<Instant>| at.filter(|at| *at <= sent_at + MAX_AHEAD);
    let started_at = plausible(report.started_at);
    let finished_at = plausible(report.finished_at);
    let succeeded = report.status.is_success();
    let active_at = match report.status {
        Status::Started => started_at,
        _ => finished_at.or(started_at).filter(|_| !succeeded),
    };
    Reported {
        period_end: period.end,
        status: if succeeded { Status::Succeeded } else { report.status },
        empty: report.status == Status::Empty,
        sent_at,
        stamped_ahead,
        pending_start: (report.status == Status::Started).then(|| started_at.unwrap_or(sent_at)),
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

/// What a stored report says of the job's result.
pub(super) fn result_of(reported: &Reported) -> Report {
    let status = if reported.empty { Status::Empty } else { reported.status };
    Report {
        message: reported.message.clone(),
        output: reported.output.clone(),
        ..Report::for_token("", status)
    }
}

/// `differs` if the two say different things about the data, as when only one is `empty`.
pub(super) fn effect_after(
    new: &Reported,
    old: Option<&Reported>,
    differs: bool,
    rules: Safeguards,
) -> Effect {
    let Some(old) = old else {
        return if new.revisions.is_empty() { Effect::Stands } else { Effect::Corrects };
    };
    let follows_redo = rules.has(Safeguard::ExternalRedo);
    if new.status != Status::Succeeded {
        return match (old.status, new.activity, old.activity) {
            (Status::Succeeded, Some(own), _) if follows_redo && is_after(own, old) => {
                Effect::Withdraws
            }
            (Status::Succeeded, Some(_), _) => Effect::Obsolete,
            (Status::Succeeded, None, _) => Effect::Late,
            (_, Some(own), Some(old)) if own.at < old.at => Effect::Obsolete,
            (_, Some(own), Some(old)) if own.at > old.at => Effect::Stands,
            _ if (old.status == Status::Failed, old.sent_at)
                > (new.status == Status::Failed, new.sent_at) =>
            {
                Effect::Late
            }
            _ => Effect::Stands,
        };
    }
    let stands = old.status == Status::Succeeded;
    let is_known = new.revision.as_ref().map(|revision| old.revisions.contains(revision));
    // The job ran again. Its `started` report may be lost, or still on its way.
    let is_redo = stands && follows_redo && new.started_at > Some(old.ended_by());
    let was_corrected = stands && is_known == Some(true) && new.revision != old.revision;
    let differs = stands && differs;
    let finished_later =
        new.finished_at.zip(old.latest_success()).is_some_and(|(new, old)| new > old);
    let is_overtaken =
        differs && new.sent_at < old.sent_at && !finished_later && is_known != Some(false);
    if ((was_corrected || is_overtaken) && !is_redo)
        || (new.finished_before(old) && rules.has(Safeguard::RevisionOrder))
        || old.activity.is_some_and(|activity| follows_redo && is_after(activity, new))
    {
        Effect::Obsolete
    } else if is_redo || differs || is_known == Some(false) {
        Effect::Corrects
    } else {
        Effect::Stands
    }
}

/// The row to store after `new`.
pub(super) fn merge_reports(new: &Reported, old: Option<&Reported>, effect: Effect) -> Reported {
    let Some(old) = old else { return new.clone() };
    let mut revisions = old.revisions.clone();
    revisions.extend(new.revisions.iter().filter(|it| !old.revisions.contains(it)).cloned());
    revisions.drain(..revisions.len().saturating_sub(REVISIONS_REMEMBERED));
    let succeeded = new.status == Status::Succeeded;
    let is_repeat = succeeded && old.status == Status::Succeeded && new.repeats(old);
    match effect {
        Effect::Late if new.status == Status::Started && old.sent_at < new.sent_at => {
            Reported { pending_start: old.pending_start.or(new.pending_start), ..old.clone() }
        }
        Effect::Obsolete | Effect::Late => Reported { revisions, ..old.clone() },
        Effect::Stands if is_repeat && new.sent_at <= old.sent_at => old.clone(),
        _ => Reported {
            // Events that only say "running" may be sent all along, so the first one counts.
            pending_start: match (new.status, new.activity) {
                (Status::Started, None) => old.pending_start.or(new.pending_start),
                _ => new.pending_start,
            },
            revision: new.revision.clone().or(old.revision.clone().filter(|_| succeeded)),
            revisions,
            latest_finish: new.latest_finish.max(old.latest_success()),
            upload: new.upload.clone().or(old.upload.clone()),
            activity: new.activity.max(old.activity).filter(|_| !succeeded),
            ..new.clone()
        },
    }
}
