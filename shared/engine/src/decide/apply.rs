//! Activating definitions.

use std::sync::Arc;

use tidegate_analysis::graph::Outline;
use tidegate_model::{Calendar, Name};

use super::{Declined, look_backs::own_look_backs};
use crate::{
    Error, Request, Version,
    definitions::Manifest,
    error::Halt,
    keys,
    state::{
        Engine,
        ledger::{Ledger, Track},
    },
};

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
        let manifest = self.stored::<Manifest>(digest).map_err(refuse)?;
        let outlines = self.outlines_of(&manifest).map_err(refuse)?;
        outlines.iter().for_each(|outline| self.update_ledger(outline, open_periods));
        if digest == self.version.manifest {
            return Ok(format!("version {} is already active", self.version.number));
        }
        self.retire_what_is_not_in(&manifest);
        self.version = Version {
            number: self.version.number + 1,
            manifest: digest.into(),
            applied_at: self.now,
            actor: request.actor.clone(),
            reason: request.reason.clone(),
        };
        self.rows.put_json(keys::active_version(), &self.version);
        self.rows.put_json(keys::version(self.version.number), &self.version);
        self.activate(manifest, outlines);
        self.revisit_all_imports();
        Ok(format!("version {} is active", self.version.number))
    }

    pub(super) fn roll_back(
        &mut self,
        to: Option<u32>,
        request: &Request,
    ) -> Result<String, Declined> {
        let number = to.unwrap_or(self.version.number.saturating_sub(1));
        if number == 0 && to.is_none() {
            return Err(String::from("there is no earlier version").into());
        }
        let manifest = self.stored_version(number)?.manifest;
        let message = self.apply(&manifest, true, request)?;
        Ok(format!("{message}, with the definitions of version {number}"))
    }

    pub(super) fn stored_version(&self, number: u32) -> Result<Version, Declined> {
        let version = self.rows.json(&keys::version(number))?;
        Ok(version.ok_or_else(|| {
            format!("there is no version {number}; the latest is {}", self.version.number)
        })?)
    }

    fn update_ledger(&mut self, outline: &Arc<Outline>, open_periods: bool) {
        let (name, fresh) = (&outline.name, || Calendar::new(outline.schedule.clone()));
        let known = self.tracks.contains_key(name);
        let versions = self.active(name).map(|old| &old.outline).into_iter().chain([outline]);
        let look_backs: Vec<_> = versions.flat_map(|it| own_look_backs(it)).collect();
        let old = &self
            .tracks
            .entry(name.clone())
            .or_insert_with(|| Track::new(Ledger::new(fresh(), self.now)))
            .ledger;
        let mut new = Ledger { since: outline.since, ..old.clone() };
        new.look_backs.extend(look_backs);
        if *new.calendar.schedule() != outline.schedule {
            new.calendar = match (new.reach, new.cursor) {
                (None, None) => fresh(),
                _ => new.calendar.cut_over(outline.schedule.clone(), new.reach, self.now),
            };
        }
        if outline.manual {
            (new.cursor, new.owed) = (None, Default::default());
        } else if open_periods && new.cursor.is_none() {
            new.cursor = Some(new.calendar.last_ended_by(self.now - outline.start_after).end);
        }
        let moves_inputs =
            new.since != old.since || new.calendar != old.calendar || new.owed != old.owed;
        if !known || new != *old {
            self.edit_ledger(name, |ledger| *ledger = new);
        }
        if known && moves_inputs {
            self.recount_all_that_need(name);
            // Timers of optional inputs follow the calendar, and are found again by their time.
            self.listed(name).iter().for_each(|id| self.reattach(id));
        }
    }

    fn reattach(&mut self, id: &crate::RunId) {
        self.timers.retain(|(_, of, _)| of != id);
        self.attach(id);
    }

    /// Open runs of a retired pipeline go on, so its ledger and its pools stay.
    fn retire_what_is_not_in(&mut self, manifest: &Manifest) {
        let old = self.project.clone();
        let kept: std::collections::BTreeSet<&Name> =
            manifest.pipelines.iter().map(|(name, _)| name).collect();
        for pipeline in old.pipelines.iter().filter(|pipeline| !kept.contains(&pipeline.name)) {
            self.edit_ledger(&pipeline.name, |ledger| {
                (ledger.cursor, ledger.owed) = (None, Default::default())
            });
            self.agenda.recount_runs.extend(self.listed(&pipeline.name));
        }
        let mut pools = self.controls.retired_pools.clone();
        pools.extend(old.pools.clone());
        pools.retain(|name, _| !manifest.pools.contains_key(name));
        if pools != self.controls.retired_pools {
            self.controls_mut().retired_pools = pools;
        }
    }
}
