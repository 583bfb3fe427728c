//! A namespace's state in memory: a disposable cache of what is stored.

pub(crate) mod cell;
pub(crate) mod controls;
pub(crate) mod ledger;
pub(crate) mod live;
pub(crate) mod load;
mod plan;
pub(crate) mod rows;
pub(crate) mod run;
mod save;
pub(crate) mod sources;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use tidegate_analysis::{dispatch::Dispatcher, graph::Outline};
use tidegate_model::{Instant, JobIx, Name, Project, launch::Location, limits::DEFAULT_NAMESPACE};

use self::{
    controls::Controls,
    ledger::{Ledger, Track},
    live::{AttemptId, Live},
    plan::Plan,
    rows::Rows,
    run::{Entry, Run, RunId},
    sources::Sources,
};
use crate::{
    AttemptRecord, Reply, Safeguard, Safeguards, Version, baselines,
    decide::{Agenda, alerts::Rejections, set_aside::SetAside},
    ports::Outgoing,
    token::Signer,
};

/// What the engine must know about the program that runs it.
#[derive(Clone)]
pub struct Host {
    pub namespace: Name,
    /// Unguessable bytes. They become the signing key of a namespace that has none yet.
    pub entropy: [u8; 32],
    /// Workers are remote and claim leases. Otherwise the host runs commands itself: it gets
    /// [`Outgoing::Stop`] for them, and begins with [`crate::Command::Reclaim`].
    pub leases: bool,
    /// Whether anything consumes `message` jobs. If not, they stay ready and hold no slot.
    pub messages: bool,
    pub releases: Releases,
    /// The stack's account and region, which a binding by bare name means.
    pub location: Option<Location>,
    /// How many missed or backfilled periods one turn opens, which bounds its work and its commit.
    pub admitted_per_turn: usize,
    pub safeguards: Safeguards,
}

impl Host {
    /// A host that only looks, or only takes commands.
    pub fn passive(entropy: [u8; 32]) -> Self {
        Self {
            namespace: DEFAULT_NAMESPACE.into(),
            entropy,
            leases: false,
            messages: true,
            releases: Releases::None,
            location: None,
            admitted_per_turn: 48,
            safeguards: Safeguards::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Releases {
    /// A scheduler proper: it also opens periods and admits backfills.
    All,
    /// Only the jobs of these runs.
    Only(BTreeSet<RunId>),
    /// Nothing is released or sent; that is left to the next active host.
    None,
}

/// Stored in the head, beside the first page of live attempts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Meta {
    pub signer: Signer,
    /// Numbers outbox and log rows.
    pub sequence: u64,
    pub last_tick: Option<Instant>,
    pub rejections: Rejections,
    /// Alerts about the whole namespace that still stand, by kind.
    pub standing_alerts: BTreeSet<String>,
    pub set_aside: SetAside,
}

/// What has changed in memory since the last commit, besides pages.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dirty {
    pub meta: bool,
    pub controls: bool,
    pub ledgers: BTreeSet<Name>,
    pub headers: BTreeSet<RunId>,
    /// Runs with any change.
    pub runs: BTreeSet<RunId>,
}

/// What the current turn has done.
#[derive(Clone, Debug, Default)]
pub(crate) struct TurnLog {
    pub ticked: bool,
    pub runs: BTreeSet<RunId>,
    pub ended: Vec<AttemptRecord>,
    pub replies: Vec<Reply>,
    pub rejected: Vec<String>,
    /// Admission stopped at its bound, with more to do.
    pub more_to_admit: bool,
    /// A run has entered or left its ledger's list.
    pub relisted: bool,
    /// For the table: see [`crate::Command::Record`].
    pub record_until: Option<Option<Instant>>,
}

#[derive(Clone)]
pub(crate) struct Engine {
    pub host: Host,
    pub now: Instant,
    pub meta: Meta,
    pub version: Version,
    pub project: Arc<Project>,
    pub controls: Controls,
    pub tracks: BTreeMap<Name, Track>,
    /// Every active run, and other periods that were needed lately.
    pub entries: BTreeMap<RunId, Entry>,
    /// Definitions by digest.
    pub outlines: BTreeMap<String, Arc<Outline>>,
    pub live: Live,
    /// In the order of their release.
    pub unsent: Vec<AttemptId>,
    pub outbox: BTreeMap<u64, Outgoing>,
    pub plan: Plan,
    pub dispatcher: Dispatcher<(RunId, JobIx)>,
    /// Retries, timeouts of external jobs, and the ends of optional inputs.
    pub timers: BTreeSet<(Instant, RunId, JobIx)>,
    /// Pipelines that have had `overlap: false` in a definition that was loaded.
    pub without_overlap: BTreeSet<Name>,
    pub sources: Sources,
    /// Pipelines that have missed periods to open.
    pub owing: BTreeSet<Name>,
    pub rows: Rows,
    pub agenda: Agenda,
    pub dirty: Dirty,
    pub turn: TurnLog,
    pub watch: baselines::Watch,
}

impl Engine {
    pub(crate) fn has(&self, safeguard: Safeguard) -> bool {
        self.host.safeguards.has(safeguard)
    }

    /// A run that is open and in memory.
    pub(crate) fn run(&self, id: &RunId) -> Option<&Run> {
        self.entries.get(id)?.run.as_ref()
    }

    pub(crate) fn run_mut(&mut self, id: &RunId) -> Option<&mut Run> {
        self.entries.get_mut(id)?.run.as_mut()
    }

    pub(crate) fn edit_opening(&mut self, id: &RunId, edit: impl FnOnce(&mut run::Opening)) {
        if let Some(run) = self.run_mut(id) {
            edit(&mut run.opening);
            self.dirty.headers.insert(id.clone());
        }
    }

    pub(crate) fn edit_ledger(&mut self, pipeline: &Name, edit: impl FnOnce(&mut Ledger)) {
        let Some(track) = self.tracks.get_mut(pipeline) else { return };
        edit(&mut track.ledger);
        track.refresh_due();
        if track.ledger.owed.is_empty() {
            self.owing.remove(pipeline);
        } else {
            self.owing.insert(pipeline.clone());
        }
        self.dirty.ledgers.insert(pipeline.clone());
    }

    pub(crate) fn controls_mut(&mut self) -> &mut Controls {
        self.dirty.controls = true;
        &mut self.controls
    }

    pub(crate) fn meta_mut(&mut self) -> &mut Meta {
        self.dirty.meta = true;
        &mut self.meta
    }

    pub(crate) fn next_sequence(&mut self) -> u64 {
        self.meta_mut().sequence += 1;
        self.meta.sequence
    }

    /// The active definition of a pipeline.
    pub(crate) fn active(&self, pipeline: &str) -> Option<&ledger::Active> {
        self.tracks.get(pipeline)?.active.as_ref()
    }

    /// The name of a run's period, whether or not it has opened.
    pub(crate) fn period_name(&self, id: &RunId) -> String {
        match (self.run(id), self.tracks.get(&id.pipeline)) {
            (Some(run), _) => run.opening.name.clone(),
            (None, Some(Track { ledger: Ledger { calendar, .. }, .. })) => {
                calendar.name(calendar.first_ending_after(id.start))
            }
            (None, None) => id.start.to_string(),
        }
    }

    /// The runs of a pipeline that have not fully succeeded.
    pub(crate) fn listed(&self, pipeline: &Name) -> Vec<RunId> {
        let starts =
            self.tracks.get(pipeline).into_iter().flat_map(|track| track.ledger.runs.keys());
        starts.map(|start| RunId::new(pipeline, *start)).collect()
    }

    /// The open runs in memory.
    pub(crate) fn loaded_runs(&self) -> Vec<RunId> {
        self.entries
            .iter()
            .filter(|(_, entry)| entry.run.is_some())
            .map(|(id, _)| id.clone())
            .collect()
    }
}
