//! The commands `apply` and `rollback`, which make a new version of the project active.

use std::{collections::BTreeSet, sync::Arc};

use tidegate_analysis::graph::Outline;
use tidegate_model::{Calendar, Name};
use tidegate_store::{Error, Manifest, Progress, RunId, Version, keys};

use super::{Engine, declined::Declined, look_backs::own_look_backs};
use crate::{Halt, Request};

impl Engine {
    pub(super) fn apply(
        &mut self,
        digest: &str,
        open_periods: bool,
        request: &Request,
    ) -> Result<String, Declined> {
        // An upload that is missing or damaged is the request's fault, and must not stop the scheduler.
        let refuse = |halt| match halt {
            Halt::Failed(error) => {
                let why = match error {
                    Error::Damaged(why) => why,
                    newer => newer.to_string(),
                };
                Declined::Refused(format!(
                    "cannot read the uploaded definitions; is the stack older than this CLI? {why}"
                ))
            }
            missing => missing.into(),
        };
        if digest.len() != 32 || !digest.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(format!("`{digest}` does not name uploaded definitions").into());
        }
        let manifest = self.state.rows.definition::<Manifest>(digest).map_err(refuse)?;
        let outlines = self.state.outlines_of(&manifest).map_err(refuse)?;
        outlines.iter().for_each(|outline| self.update_progress(outline, open_periods));
        if digest == self.state.version().manifest {
            return Ok(format!("version {} is already active", self.state.version().number));
        }
        self.retire_what_is_not_in(&manifest);
        let version = Version {
            number: self.state.version().number + 1,
            manifest: digest.into(),
            applied_at: self.state.now,
            actor: request.actor.clone(),
            reason: request.reason.clone(),
        };
        self.state.definitions.add_version(version, &mut self.state.rows);
        self.state.activate(manifest, outlines);
        self.revisit_all_imports();
        Ok(format!("version {} is active", self.state.version().number))
    }

    pub(super) fn roll_back(
        &mut self,
        to: Option<u32>,
        request: &Request,
    ) -> Result<String, Declined> {
        let number = to.unwrap_or(self.state.version().number.saturating_sub(1));
        if number == 0 && to.is_none() {
            return Err(String::from("there is no earlier version").into());
        }
        let manifest = self.stored_version(number)?.manifest;
        let message = self.apply(&manifest, true, request)?;
        Ok(format!("{message}, with the definitions of version {number}"))
    }

    pub(super) fn stored_version(&self, number: u32) -> Result<Version, Declined> {
        let version = self.state.rows.json(&keys::version(number))?;
        Ok(version.ok_or_else(|| {
            format!("there is no version {number}; the latest is {}", self.state.version().number)
        })?)
    }

    fn update_progress(&mut self, outline: &Arc<Outline>, open_periods: bool) {
        let name = &outline.name;
        let fresh = || Calendar::new(outline.schedule.clone());
        let known = self.state.pipelines.contains(name);
        let versions = self.state.active(name).map(|old| &old.outline).into_iter().chain([outline]);
        let look_backs: Vec<_> = versions.flat_map(|it| own_look_backs(it)).collect();
        if !known {
            self.state.pipelines.insert(name, Progress::new(fresh(), self.state.now));
        }
        let old = &self.state.pipelines[name].progress;
        let mut new = Progress { since: outline.since, ..old.clone() };
        new.look_backs.extend(look_backs);
        if *new.calendar.schedule() != outline.schedule {
            new.calendar = match (new.reach, new.cursor) {
                (None, None) => fresh(),
                _ => new.calendar.cut_over(outline.schedule.clone(), new.reach, self.state.now),
            };
        }
        if outline.manual {
            new.cursor = None;
            new.missed = Default::default();
        } else if open_periods && new.cursor.is_none() {
            new.cursor = Some(new.calendar.last_ended_by(self.state.now - outline.start_after).end);
        }
        let moves_inputs =
            new.since != old.since || new.calendar != old.calendar || new.missed != old.missed;
        if !known || new != *old {
            self.state.pipelines.edit(name, |progress| *progress = new);
        }
        if known && moves_inputs {
            self.recount_all_that_need(name);
            // The timers of optional inputs depend on the calendar, so they are set again.
            self.state.listed(name).iter().for_each(|id| self.reattach(id));
        }
    }

    fn reattach(&mut self, id: &RunId) {
        self.state.runs.clear_timers(id);
        self.state.attach(id);
    }

    /// Stops the schedule of removed pipelines. Their open runs continue, so their progress and
    /// pools stay.
    fn retire_what_is_not_in(&mut self, manifest: &Manifest) {
        let old = self.state.project().clone();
        let kept: BTreeSet<&Name> = manifest.pipelines.iter().map(|(name, _)| name).collect();
        for pipeline in old.pipelines.iter().filter(|pipeline| !kept.contains(&pipeline.name)) {
            self.state.pipelines.edit(&pipeline.name, |progress| {
                progress.cursor = None;
                progress.missed = Default::default();
            });
            self.agenda.recount_runs.extend(self.state.listed(&pipeline.name));
        }
        self.state.controls.retire_pools(&old.pools, &manifest.pools);
    }
}
