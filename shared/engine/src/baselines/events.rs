//! Errors and slow jobs within a baseline's scope. They are read from the state, so none is lost
//! with the cache.

use tidegate_analysis::forecast::{JobRun, Outlook, Phase, Task, Workload};
use tidegate_model::{Alert, Millis, Severity, message::cut};

use super::{Event, EventKind, Instance, instance::Voice};
use crate::{
    AttemptRecord, LogEntry, RunId,
    error::{Step, all},
    keys,
    state::{
        Engine,
        cell::{Cell, State},
        load::job_named,
    },
};

/// A run in which everything fails must not outgrow its row.
const MAX_EVENTS: usize = 30;
const MAX_MESSAGE_BYTES: usize = 200;

impl Engine {
    pub(super) fn new_events(
        &self,
        instance: &Instance,
        workload: &Workload,
        outlook: &Outlook,
    ) -> Step<Vec<Event>> {
        let is_new = |event: &Event| !instance.events.iter().any(|known| known.is(event));
        let slow = outlook.own_path().filter_map(|step| self.slow_event(&workload[step.task]));
        let errors = outlook.scope.tasks().filter_map(|task| self.error_event(&workload[task]));
        let room = MAX_EVENTS.saturating_sub(instance.events.len());
        all(slow.chain(errors).filter(is_new).take(room).map(|event| self.with_reason(event)))
    }

    fn cell_of(&self, job: &JobRun) -> Option<Cell> {
        let run = self.run(&RunId::from(job))?;
        Some(run.cell(job_named(&run.outline, &job.job)?))
    }

    /// How long a job may run before it is slow.
    pub(super) fn slow_from(&self, task: &Task) -> Millis {
        let settings = &self.project.settings;
        (settings.slow_after + Millis(1)).max(task.runtime.mean + settings.slow_by)
    }

    fn slow_event(&self, task: &Task) -> Option<Event> {
        let Phase::Running { since } = task.phase else { return None };
        let job = task.job.clone().filter(|_| self.now - since >= self.slow_from(task))?;
        let (ran, usual) = ((self.now - since).rounded(), task.runtime.mean.rounded());
        let text = format!("{} has run for {ran}, and usually takes {usual}", self.name_of(&job));
        Some(Event {
            at: self.now,
            kind: EventKind::Slow,
            attempt: self.cell_of(&job)?.attempts,
            job,
            text,
        })
    }

    fn error_event(&self, task: &Task) -> Option<Event> {
        let job = task.job.as_ref()?;
        let cell =
            self.cell_of(job).filter(|cell| cell.failures > 0 || cell.state == State::Failed)?;
        let attempt = cell.attempts.saturating_sub((cell.state == State::Running).into());
        Some(Event {
            at: self.now,
            kind: EventKind::Error,
            attempt,
            job: job.clone(),
            text: self.name_of(job),
        })
    }

    fn with_reason(&self, mut event: Event) -> Step<Event> {
        if event.kind == EventKind::Error {
            let key = keys::attempt(&RunId::from(&event.job), &event.job.job, event.attempt);
            let record = self.rows.json::<AttemptRecord>(&key)?;
            let outcome = record.as_ref().map_or("failed", |record| record.outcome.describe());
            event.text += &format!(" {outcome} on attempt {}", event.attempt);
            if let Some(line) =
                record.as_ref().and_then(|record| record.message.as_ref()?.lines().next())
            {
                event.text += &format!(": {}", cut(line, MAX_MESSAGE_BYTES));
            }
        }
        Ok(event)
    }

    /// A failure has an alert of its own, so an error is only logged.
    pub(super) fn announce(&mut self, event: &Event, instance: &Instance) {
        let period = self.period_name(&RunId::from(&event.job));
        let body =
            serde_json::json!({"job": event.job.job, "period": period, "attempt": event.attempt});
        let entry =
            LogEntry::new(event.kind.as_str(), self.now, Some(&event.job.pipeline), &event.text);
        self.log(LogEntry { body, ..entry });
        if event.kind == EventKind::Slow && instance.voice != Voice::Silent {
            let alert = Alert {
                pipeline: Some(event.job.pipeline.clone()),
                detail: Some(format!(
                    "It is on the key path of baseline {}.{}.",
                    instance.pipeline, instance.baseline
                )),
                command: Some(self.remedy(&event.job, None)),
                ..Alert::new("slow", Severity::Warning, self.now, &event.text)
            };
            self.alert(
                alert
                    .with("job", &event.job.job)
                    .with("period", period)
                    .with("baseline", &instance.baseline),
            );
        }
    }
}

impl Event {
    pub(super) fn is(&self, other: &Self) -> bool {
        (self.kind, &self.job, self.attempt) == (other.kind, &other.job, other.attempt)
    }
}
