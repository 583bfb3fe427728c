//! Pipelines that leave the project, and come back.
//!
//! One that is *missing* left without anyone's saying so. It alerts, and owes the periods of its
//! absence when it is back. One that was *retired* owes them only after a rollback. Either way its
//! open runs go on.

use std::collections::BTreeSet;

use tidegate_analysis::graph::Outline;
use tidegate_model::{Alert, Name, Period, Severity, name};
use tidegate_store::{Absence, LogEntry, Manifest, Progress};

use super::{Engine, apply::Terms, renames::Renames};
use crate::{Releases, Remedy};

const KIND: &str = "missing_pipeline";

/// What a version does to the pipelines that it lacks.
pub(super) struct Departures {
    /// Active until now.
    leaving: Vec<Name>,
    /// Leaving, or missing until now.
    pub retiring: BTreeSet<Name>,
}

impl Engine {
    /// Refuses a version that would retire a pipeline unasked. The check is made here, because
    /// another `apply` may have added a pipeline since the sender looked.
    pub(super) fn departures(
        &self,
        manifest: &Manifest,
        renames: &Renames,
        terms: Terms,
    ) -> Result<Departures, String> {
        let kept: BTreeSet<_> = manifest.pipelines.iter().map(|(name, _)| name).collect();
        let kept_as = |name: &Name| kept.get(renames.get(name).unwrap_or(name)).copied();
        let mut retiring = BTreeSet::new();
        for typed in terms.retire {
            let name = self.state.current_name(typed);
            if let Some(kept) = kept_as(&name) {
                let alias = if kept == typed { String::new() } else { format!(", as `{kept}`") };
                return Err(format!("cannot retire `{typed}`: it is still in the project{alias}"));
            }
            let Some(tracked) = self.state.pipelines.get(&name) else {
                let known = self.state.pipelines.iter().map(|(name, _)| name.as_str());
                return Err(format!("cannot retire: {}", name::unknown("pipeline", typed, known)));
            };
            // Retiring it again is no mistake, so that a deploy script can be repeated.
            if tracked.active.is_some() || tracked.progress.missing().is_some() {
                retiring.insert(name);
            }
        }
        let active = self.state.project().pipelines.iter().map(|pipeline| &pipeline.name);
        let leaving: Vec<_> = active.filter(|name| kept_as(name).is_none()).cloned().collect();
        let unasked: Vec<_> = leaving.iter().filter(|name| !retiring.contains(*name)).collect();
        if unasked.is_empty() || terms.partial {
            return Ok(Departures { leaving, retiring });
        }
        Err(refusal(&unasked, terms.rollback))
    }

    /// Stops the schedules of those that leave. Returns the notices that end their alerts.
    pub(super) fn depart(&mut self, Departures { leaving, retiring }: &Departures) -> Vec<Alert> {
        let since = self.state.now;
        for name in leaving {
            let Some(definition) = self.state.active(name).map(|it| it.digest.clone()) else {
                continue;
            };
            self.state.pipelines.edit(name, |progress| {
                let cursor = progress.cursor.take();
                let missed = std::mem::take(&mut progress.missed);
                progress.absence = Some(Absence {
                    since,
                    retired: false,
                    alerted: false,
                    definition,
                    cursor,
                    missed,
                });
            });
            self.agenda.recount_runs.extend(self.state.listed(name));
        }
        let mut notices = Vec::new();
        for name in retiring {
            notices.extend(self.closing_notice(name, "closed", "retired"));
            self.edit_absence(name, |absence| absence.retired = true);
        }
        notices
    }

    /// Puts the schedule of an absent pipeline back where it was. Returns the notice that ends its
    /// alert.
    pub(super) fn resume_absent(&mut self, name: &Name) -> Option<Alert> {
        let absence = self.state.progress(name)?.absence.clone()?;
        let notice = self.closing_notice(name, "recovered", "back");
        let now = self.state.now;
        self.state.pipelines.edit(name, |progress| {
            progress.absence = None;
            progress.cursor = absence.cursor;
            progress.missed = absence.missed;
            // As after a pause, `catch_up` decides about even the latest periods.
            progress.resumed_at = progress.paused.is_none().then_some(now);
        });
        self.recount_all_that_need(name);
        notice
    }

    /// Skips all that a pipeline would owe for the time that it was retired. A look-back passes
    /// over a skipped period, but would wait for ever for one that merely never opened.
    pub(super) fn skip_retirement(&mut self, outline: &Outline) {
        let name = &outline.name;
        let progress = &self.state.pipelines[name].progress;
        let Some(cursor) = progress.cursor else { return };
        let calendar = progress.calendar.clone();
        let end = calendar.last_ended_by(outline.due_until(self.state.now)).end.max(cursor);
        let retired = Period { start: calendar.first_ending_after(cursor).start, end };
        let spans = progress.missed.iter().chain((retired.start < end).then_some(retired));
        for span in spans.collect::<Vec<_>>() {
            self.skip_periods(name, span);
            self.state.pipelines.edit(name, |progress| progress.opened_ahead.remove(span));
            let first = calendar.name(calendar.first_ending_after(span.start));
            let last = calendar.name(calendar.last_ended_by(span.end));
            let text = format!("{name}: periods {first} to {last} were skipped, as it was retired");
            self.log(LogEntry::new("skipped", self.state.now, Some(name), text));
        }
        self.state.pipelines.edit(name, |progress| progress.cursor = Some(end));
    }

    /// Only a host that would have opened its periods alerts, so `run` leaves that to a `serve`.
    pub(super) fn alert_missing_pipelines(&mut self) {
        if self.state.host.releases != Releases::All {
            return;
        }
        let untold = self.state.pipelines.iter().filter(|(_, tracked)| {
            tracked.progress.missing().is_some_and(|absence| !absence.alerted)
        });
        for name in untold.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.edit_absence(&name, |absence| absence.alerted = true);
            let summary =
                format!("pipeline {name} is missing from the project, and opens no periods");
            let detail = format!(
                "Put its file back and apply the project: its `catch_up` then decides about the \
                 periods between. If it is meant to go, apply with `--retire={name}`."
            );
            let alert = self.absence_alert(&name, Severity::Critical, summary, "opened");
            let command = Some(self.state.command(&Remedy::Status));
            self.alert(Alert { detail: Some(detail), command, ..alert });
        }
    }

    fn closing_notice(&self, name: &Name, change: &str, state: &str) -> Option<Alert> {
        self.state.progress(name)?.missing().filter(|absence| absence.alerted)?;
        let summary = format!("pipeline {name}, which was missing, is {state}");
        Some(self.absence_alert(name, Severity::Info, summary, change))
    }

    fn absence_alert(
        &self,
        name: &Name,
        severity: Severity,
        summary: String,
        change: &str,
    ) -> Alert {
        let absence = self.state.progress(name).and_then(Progress::missing);
        let since = absence.map_or(self.state.now, |absence| absence.since);
        // The stored name, as the pipeline may come back under a new one.
        let incident = format!("{KIND}/{}/{since}", self.state.names().stored(name));
        let alert = Alert {
            pipeline: Some(name.clone()),
            owner: self.state.latest_outline(name).and_then(|outline| outline.owner.clone()),
            ..Alert::new(KIND, severity, self.state.now, summary)
        };
        alert.with("incident", incident).with("change", change).with("since", since)
    }

    fn edit_absence(&mut self, name: &Name, edit: impl FnMut(&mut Absence)) {
        self.state.pipelines.edit(name, |progress| progress.absence.iter_mut().for_each(edit));
    }
}

fn refusal(unasked: &[&Name], rollback: bool) -> String {
    let listed: Vec<_> = unasked.iter().map(|name| format!("`{name}`")).collect();
    let (noun, them) = if listed.len() == 1 { ("pipeline", "it") } else { ("pipelines", "them") };
    let flag =
        |name: &&Name| format!("--retire{}{name}", if name.starts_with('-') { '=' } else { ' ' });
    let flags = unasked.iter().map(flag).collect::<Vec<_>>().join(" ");
    let (subject, otherwise) = match rollback {
        true => ("that version", ""),
        false => (
            "the project",
            ". Otherwise give the whole project's folder, check .tidegateignore, or after a rename \
             add `renamed_from`",
        ),
    };
    format!(
        "{subject} lacks the {noun} {}, so nothing was changed. To retire {them}, add \
         `{flags}`{otherwise}",
        listed.join(", ")
    )
}
