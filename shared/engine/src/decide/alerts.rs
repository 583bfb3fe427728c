//! Alerts and the log. Both commit with the change that caused them.

use tidegate_model::{Alert, Millis, Name, Severity, limits, message::cut};
use tidegate_store::{LogEntry, Origin, Outgoing, Rejections, RunId, codec, digest, keys};

use super::Engine;
use crate::{MonitorOutput, Remedy, monitor::Notice};

/// In each window so many rejected events get an alert of their own, and the rest one digest.
const REJECTION_WINDOW: Millis = Millis::minutes(10);
const REJECTIONS_ALERTED: usize = 5;
/// A run in which everything fails says so this many times.
const ALERTS_PER_RUN: u32 = 10;
const MAX_REASON_BYTES: usize = 1_000;
/// The log outlives a short retention, as it is all that is kept of a rejected event.
const MIN_LOG_RETENTION: Millis = Millis::days(30);

impl Engine {
    pub(super) fn enqueue(&mut self, message: Outgoing) {
        let number = self.state.head.next_sequence();
        self.state.outbox.push(number, message, &mut self.state.rows);
    }

    /// Fills in the namespace and the pipeline's owner, logs the alert and sends it.
    pub(crate) fn alert(&mut self, mut alert: Alert) {
        let owner = alert
            .pipeline
            .as_ref()
            .and_then(|pipeline| self.state.active(pipeline)?.outline.owner.clone());
        alert.owner = alert.owner.or(owner);
        alert.namespace = Some(self.state.host.namespace.clone());
        let body = serde_json::to_value(&alert).unwrap_or_default();
        self.log(LogEntry {
            body,
            ..LogEntry::new("alert", self.state.now, alert.pipeline.as_ref(), &alert.summary)
        });
        self.enqueue(Outgoing::Alert(alert));
    }

    /// An alert about one job of a run. Backfills page nobody.
    pub(super) fn alert_job(&mut self, id: &RunId, job: &Name, mut alert: Alert) {
        let Some(run) = self.state.run(id) else { return };
        let (count, period) = (run.opening.alerts + 1, run.opening.name.clone());
        if matches!(run.opening.origin, Origin::Backfill(_)) {
            return;
        }
        // Warnings must not use up the allowance before a failure is told.
        if count > ALERTS_PER_RUN
            || (alert.severity < Severity::Critical && count > ALERTS_PER_RUN / 2)
        {
            return;
        }
        self.state.runs.edit_opening(id, |opening| opening.alerts = count);
        if count == ALERTS_PER_RUN {
            let note = "This run has raised many alerts and will raise no more; `tidegate status` shows all of it.";
            alert.detail =
                Some(alert.detail.map_or(note.into(), |detail| format!("{note}\n{detail}")));
        }
        let why =
            Remedy::Why { pipeline: id.pipeline.clone(), job: job.clone(), period: period.clone() };
        alert.command = Some(self.state.command(&why));
        alert.pipeline = Some(id.pipeline.clone());
        self.alert(alert.with("job", job).with("period", period));
    }

    /// Sends `alert` unless one of its kind still stands. `None` says that its cause has gone.
    pub(super) fn set_open_alert(&mut self, kind: &str, alert: Option<Alert>) {
        match (alert, self.state.head.get().open_alerts.contains(kind)) {
            (Some(alert), false) => {
                self.state.head.edit().open_alerts.insert(kind.into());
                self.alert(alert);
            }
            (None, true) => drop(self.state.head.edit().open_alerts.remove(kind)),
            _ => {}
        }
    }

    pub(crate) fn record_output(&mut self, output: MonitorOutput) {
        self.state.rows.extend(output.rows);
        for notice in output.notices {
            match notice {
                Notice::Alert(alert) => self.alert(alert),
                Notice::Log(entry) => self.log(entry),
            }
        }
    }

    pub(crate) fn log(&mut self, entry: LogEntry) {
        let name = format!("{:012}", self.state.head.next_sequence());
        self.write_log(&name, &entry);
    }

    /// A redelivery writes the same row again.
    pub(super) fn log_once(&mut self, entry: LogEntry) {
        self.write_log(&digest(&codec::to_json(&entry)), &entry);
    }

    fn write_log(&mut self, name: &str, entry: &LogEntry) {
        let expires_at =
            self.state.now + self.state.project().settings.retention.max(MIN_LOG_RETENTION);
        self.state.rows.put(keys::log(entry.at, name), codec::to_json(entry), Some(expires_at));
    }

    pub(super) fn reject(&mut self, body: &str, reason: &str, pipeline: Option<&Name>) {
        let reason = cut(reason, MAX_REASON_BYTES);
        let pipeline = pipeline.map(|name| Name::from(cut(name, limits::MAX_NAME_CHARS)));
        let entry = LogEntry::new("rejected", self.agenda.cause_at, pipeline.as_ref(), &reason);
        self.log_once(LogEntry { body: cut(body, limits::MAX_EVENT_BYTES).into(), ..entry });
        self.state.turn.rejected.push(reason.clone());
        self.send_rejection_digest();
        let (now, digest) = (self.state.now, digest(body.as_bytes())[..12].to_owned());
        let rejections = &mut self.state.head.edit().rejections;
        if now >= rejections.window_end {
            rejections.window_end = now + REJECTION_WINDOW;
        }
        if rejections.alerted.contains(&digest) {
            return;
        }
        if rejections.alerted.len() >= REJECTIONS_ALERTED {
            rejections.held_back = rejections.held_back.saturating_add(1);
            return;
        }
        rejections.alerted.push(digest);
        let alert =
            self.rejection_alert(format!("an event was rejected: {reason}")).with("reason", reason);
        self.alert(Alert { pipeline, ..alert });
    }

    fn rejection_alert(&self, summary: String) -> Alert {
        Alert {
            command: Some(self.state.command(&Remedy::ShowRejectedEvents)),
            ..Alert::new("rejected", Severity::Warning, self.state.now, summary)
        }
    }

    /// Closes the window if it is over.
    pub(super) fn send_rejection_digest(&mut self) {
        let Rejections { window_end, alerted, held_back } = &self.state.head.get().rejections;
        if self.state.now < *window_end || (alerted.is_empty() && *held_back == 0) {
            return;
        }
        let (now, count) = (self.state.now, *held_back);
        self.state.head.edit_without_saving().rejections = Rejections::default();
        if count > 0 {
            // The flood may not be over, so the next window begins with its allowance spent.
            let alerted = vec![String::new(); REJECTIONS_ALERTED];
            self.state.head.edit().rejections =
                Rejections { window_end: now + REJECTION_WINDOW, alerted, held_back: 0 };
            self.alert(
                self.rejection_alert(format!("{count} more events were rejected"))
                    .with("count", count),
            );
        }
    }
}
