//! From rows to memory: the cold start, and runs and definitions on demand.

use std::{collections::BTreeMap, sync::Arc};

use serde::de::DeserializeOwned;
use tidegate_analysis::{
    dispatch::Dispatcher,
    graph::{Graph, Outline},
};
use tidegate_model::{Instant, JobIx, Name, Pipeline, Project};

use super::{
    Engine, Host, Meta,
    cell::{self, CELLS_PER_PAGE, Cell, State},
    ledger::{Active, Listing, Track},
    live::{Live, LivePage, Phase},
    plan::Plan,
    rows::damaged,
    run::{Entry, Header, Opening, Run, RunId},
};
use crate::{
    Error, HoldTarget, codec,
    definitions::Manifest,
    error::{Step, all},
    keys,
    ports::Key,
    table::{self, Table},
    token::Signer,
};

/// The engine's part of the head: the first live attempts and the starts that count against a rate.
pub(crate) type HeadBody = (Meta, LivePage, Vec<(Name, Instant)>);

fn head_body(table: &Table) -> Result<Option<HeadBody>, Error> {
    let body = table.body().map(postcard::from_bytes).transpose();
    body.map_err(|error| table::damaged(&keys::head(), &error.to_string()))
}

pub(crate) fn signer(table: &Table) -> Result<Option<Signer>, Error> {
    Ok(head_body(table)?.map(|(meta, ..)| meta.signer))
}

impl Engine {
    /// The state as the head and the `live` partition tell it. [`Self::wake`] completes it.
    pub(crate) fn new(
        host: Host,
        now: Instant,
        table: &Table,
        rows: Vec<(Key, Vec<u8>)>,
    ) -> Result<Self, Error> {
        let (meta, first_page, starts) = head_body(table)?.unwrap_or_else(|| {
            let meta = Meta {
                signer: Signer { epoch: 0, secret: host.entropy },
                sequence: 0,
                last_tick: None,
                rejections: Default::default(),
                standing_alerts: Default::default(),
                set_aside: Default::default(),
            };
            (meta, Vec::new(), Vec::new())
        });
        let mut engine = Self::empty(host, now, meta);
        starts.iter().for_each(|(pool, at)| engine.dispatcher.recall_start(pool, *at));
        let mut pages = BTreeMap::from([(0, first_page)]);
        // Backwards, so that a pipeline's ledger comes before its costs.
        for (key, bytes) in rows.iter().rev() {
            engine.take_live_row(key, bytes, &mut pages)?;
        }
        engine.live = Live::from_pages(pages);
        let mut attempts: Vec<_> = engine.live.iter().collect();
        attempts.sort_by_key(|attempt| attempt.released_at);
        let unsent = attempts.into_iter().filter(|attempt| !attempt.sent);
        engine.unsent = unsent.map(|attempt| attempt.id.clone()).collect();
        engine.reoccupy_all();
        Ok(engine)
    }

    fn empty(host: Host, now: Instant, meta: Meta) -> Self {
        Self {
            host,
            now,
            meta,
            version: Default::default(),
            project: Arc::default(),
            controls: Default::default(),
            tracks: BTreeMap::new(),
            entries: BTreeMap::new(),
            outlines: BTreeMap::new(),
            live: Live::default(),
            unsent: Vec::new(),
            outbox: BTreeMap::new(),
            plan: Plan::new(Graph::of(Vec::new())),
            dispatcher: Dispatcher::default(),
            timers: Default::default(),
            without_overlap: Default::default(),
            sources: Default::default(),
            owing: Default::default(),
            rows: Default::default(),
            agenda: Default::default(),
            dirty: Default::default(),
            turn: Default::default(),
            watch: Default::default(),
        }
    }

    fn take_live_row(
        &mut self,
        key: &Key,
        bytes: &[u8],
        pages: &mut BTreeMap<usize, LivePage>,
    ) -> Result<(), Error> {
        let misnamed = || table::damaged(key, "its key names nothing that exists");
        let number = |text: &str| text.parse::<u64>().map_err(|_| misnamed());
        if *key == keys::active_version() {
            self.version = codec::from_json(key, bytes)?;
        } else if *key == keys::controls() {
            self.controls = codec::from_json(key, bytes)?;
        } else if let Some(name) = key.sort.strip_prefix(keys::LEDGER_PREFIX) {
            let track = Track::new(codec::from_json(key, bytes)?);
            self.owing.extend((!track.ledger.owed.is_empty()).then(|| name.into()));
            self.tracks.insert(name.into(), track);
        } else if let Some(name) = key.sort.strip_prefix(keys::MEANS_PREFIX) {
            self.tracks.get_mut(name).ok_or_else(misnamed)?.means =
                codec::from_compact(key, bytes)?;
        } else if let Some(page) = key.sort.strip_prefix(keys::ATTEMPTS_PREFIX) {
            pages.insert(number(page)? as usize, codec::from_compact(key, bytes)?);
        } else if let Some(sequence) = key.sort.strip_prefix(keys::OUTBOX_PREFIX) {
            self.outbox.insert(number(sequence)?, codec::from_json(key, bytes)?);
        } else if let Some(names) = key.sort.strip_prefix(keys::SOURCE_PREFIX) {
            let (pipeline, job) = names.split_once('#').ok_or_else(misnamed)?;
            let states = self.sources.states.entry(pipeline.into()).or_default();
            states.insert(job.into(), codec::from_json(key, bytes)?);
        }
        Ok(())
    }

    /// Loads the active definitions and runs.
    pub(crate) fn wake(&mut self) -> Step<()> {
        if self.version.number > 0 && self.project.pools.is_empty() {
            let manifest = self.stored::<Manifest>(&self.version.manifest)?;
            let outlines = self.outlines_of(&manifest)?;
            if let Some(outline) =
                outlines.iter().find(|each| !self.tracks.contains_key(&each.name))
            {
                return Err(damaged(&keys::ledger(&outline.name), "it is missing"));
            }
            self.activate(manifest, outlines);
        }
        let active = self.tracks.iter().flat_map(|(name, track)| {
            let active =
                track.ledger.runs.iter().filter(|(_, listing)| **listing == Listing::Active);
            active.map(|(start, _)| RunId::new(name, *start))
        });
        self.load_all(&active.collect::<Vec<_>>())
    }

    pub(crate) fn stored<T: DeserializeOwned>(&self, digest: &str) -> Step<T> {
        let key = keys::definition(digest);
        self.rows.json(&key)?.ok_or_else(|| damaged(&key, "it is missing"))
    }

    pub(crate) fn outlines_of(&mut self, manifest: &Manifest) -> Step<Vec<Arc<Outline>>> {
        all(manifest.pipelines.iter().map(|(_, digest)| self.outline(digest)))
    }

    pub(crate) fn outline(&mut self, digest: &str) -> Step<Arc<Outline>> {
        if let Some(outline) = self.outlines.get(digest) {
            return Ok(outline.clone());
        }
        let pipeline = self.stored::<Pipeline>(digest)?;
        let needs = pipeline.jobs.iter().flat_map(|job| &job.needs);
        let mut named = needs.chain(pipeline.baselines.iter().flat_map(|baseline| &baseline.jobs));
        if named.any(|job| job.index() >= pipeline.jobs.len()) {
            return Err(damaged(&keys::definition(digest), "it names a job that it lacks"));
        }
        let outline = Arc::new(Outline::new(Arc::new(pipeline)));
        self.outlines.insert(digest.into(), outline.clone());
        Ok(outline)
    }

    /// Makes `manifest` the one in force, in memory. Each of its pipelines has a track.
    pub(crate) fn activate(&mut self, manifest: Manifest, outlines: Vec<Arc<Outline>>) {
        self.tracks.values_mut().for_each(|track| track.active = None);
        for (place, ((_, digest), outline)) in
            manifest.pipelines.into_iter().zip(&outlines).enumerate()
        {
            self.learn_imports(&digest, outline);
            self.without_overlap.extend((!outline.overlap).then(|| outline.name.clone()));
            if let Some(track) = self.tracks.get_mut(&outline.name) {
                track.active = Some(Active { outline: outline.clone(), digest, place });
            }
        }
        self.tracks.values_mut().for_each(Track::refresh_due);
        for (name, pool) in self.controls.retired_pools.iter().chain(&manifest.pools) {
            self.dispatcher.resize(name, *pool);
        }
        for hold in &self.controls.holds {
            if let HoldTarget::Pool(pool) = &hold.target {
                self.dispatcher.hold(pool, true);
            }
        }
        let pipelines = outlines.iter().map(|outline| outline.pipeline.clone()).collect();
        self.project =
            Arc::new(Project { pools: manifest.pools, settings: manifest.settings, pipelines });
        self.plan = Plan::new(Graph::of(outlines));
        self.reoccupy_all();
        self.replan();
    }

    pub(crate) fn load_all(&mut self, ids: &[RunId]) -> Step<()> {
        all(ids.iter().map(|id| self.load(id))).map(drop)
    }

    /// Brings a period into memory, open or not.
    pub(crate) fn load(&mut self, id: &RunId) -> Step<()> {
        if self.entries.contains_key(id) {
            return Ok(());
        }
        // The first page is asked for with the header, which saves most runs a round trip.
        let key = keys::run(id);
        all([&key, &keys::page(id, 0)].map(|key| self.rows.bytes(key)))?;
        let header: Header = self.rows.json(&key)?.unwrap_or_default();
        let run = header.opening.map(|opening| self.read_run(id, opening)).transpose()?;
        let entry =
            Entry { readers: header.readers, reported_early_at: header.reported_early_at, run };
        self.entries.insert(id.clone(), entry);
        self.attach(id);
        Ok(())
    }

    fn read_run(&mut self, id: &RunId, opening: Opening) -> Step<Run> {
        if !self.tracks.contains_key(&id.pipeline) {
            return Err(damaged(&keys::ledger(&id.pipeline), "it is missing"));
        }
        let outline = self.outline(&opening.definition)?;
        let pages = (0..outline.jobs.len().div_ceil(CELLS_PER_PAGE)).map(|page| {
            let key = keys::page(id, page);
            let cells = self.rows.compact(&key)?.and_then(cell::unpack);
            cells.ok_or_else(|| damaged(&key, "it is missing or unreadable"))
        });
        let mut cells: Vec<Cell> = all(pages)?.concat();
        if cells.len() != outline.jobs.len() {
            return Err(damaged(&keys::run(id), "its pages do not fit its definition"));
        }
        // A release writes only the attempt, so a page may still say that the job is ready.
        for attempt in self.live.of_run(id).filter(|attempt| attempt.phase == Phase::Valid) {
            let Some(job) = job_named(&outline, &attempt.id.job) else { continue };
            let cell = &mut cells[job.index()];
            if attempt.id.number > cell.attempts {
                (cell.state, cell.attempts) = (State::Running, attempt.id.number);
            }
        }
        Ok(Run::new(opening, outline, cells))
    }
}

/// The job that has exactly this name now.
pub(crate) fn job_named(outline: &Outline, name: &Name) -> Option<JobIx> {
    outline.find(name).into_iter().find(|job| outline.job(*job).name == *name)
}
