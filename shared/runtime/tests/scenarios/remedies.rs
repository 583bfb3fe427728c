//! On random stuck states, following the remedies ends with every run succeeded.

use fastrand::Rng;
use tidegate_engine::{Command, Label, Remedy, Selection};
use tidegate_insight::{forecast::WhatIf, view::Effect};
use tidegate_model::{Millis, Status};
use tidegate_store::{BackfillMode, BackfillSpec, HoldTarget, JobRef, memory::at_once};

use crate::world::World;

/// `REMEDY_SEEDS=2000` tries more.
const SEEDS: u64 = 20;
/// Each of these once found a fault.
const KEPT_SEEDS: [u64; 4] = [61, 118, 169, 243];
const DAYS: [&str; 4] = ["2026-06-01", "2026-06-02", "2026-06-03", "2026-06-04"];
const JOBS: [&str; 6] = ["up.file", "up.load", "up.side", "down.model", "down.report", "down.bi"];

/// Two pipelines, of which the first version has a job that always fails.
struct Case {
    rng: Rng,
    world: World,
    broken: &'static str,
    fixed: String,
    steps: Vec<String>,
}

fn project(rng: &mut Rng) -> String {
    let mut maybe = |text| if rng.bool() { text } else { "" };
    format!(
        "pipeline: up\nschedule: daily\nmanual: true\n{}jobs:
  file: {{external: true, timeout: 2h}}
  load: {{run: old, needs: [file{}]}}
  side: {{run: old, needs: [load]}}
---
pipeline: down\nschedule: daily\nmanual: true\njobs:
  model: {{run: old, needs: [up.load{}]}}
  report: {{run: old, needs: [model]}}
  bi: {{run: old, needs: [model, report], bi_import: true}}
baselines: {{morning: {{jobs: [bi], by: 200h}}}}",
        maybe("overlap: false\n"),
        maybe(", load@-1"),
        maybe(", model@-1"),
    )
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let yaml = project(&mut rng);
        let fixed = yaml.replace("run: old", "run: new");
        let fixed = match rng.u8(..3) {
            0 => fixed.replace("side: {", "aside: {renamed_from: [side], "),
            1 => fixed.replace("  side: {run: new, needs: [load]}\n", ""),
            _ => fixed,
        };
        let broken = if rng.bool() { JOBS[rng.usize(1..JOBS.len())] } else { "" };
        Self { world: World::new("2026-06-05T01:00", &yaml), rng, broken, fixed, steps: vec![yaml] }
    }

    /// Ends every released job, each with this chance of a passing failure.
    fn work(&mut self, failures: f64) {
        while let Some(job) = self.world.running().into_iter().next() {
            let is_broken =
                self.world.out[0].version == 1 && job.starts_with(&format!("{} ", self.broken));
            let fails = is_broken || self.rng.f64() < failures;
            self.world.now = self.world.now + Millis::seconds(1);
            self.world.finish(&job, if fails { Status::Failed } else { Status::Succeeded });
        }
    }

    fn ask(&mut self, command: Command) {
        self.steps.push(format!("{command:?}"));
        self.world.ask(command);
    }

    fn get_stuck(&mut self) {
        for day in DAYS {
            for pipeline in ["up", "down"] {
                if self.rng.u8(..5) > 0 {
                    self.ask(Command::Start(self.world.select(&format!("{pipeline} {day}")).run));
                }
            }
            if self.rng.u8(..5) > 0 {
                self.world.revise(&format!("up.file {day}"), "first");
            }
            self.work(0.1);
        }
        for _ in 0..self.rng.u8(1..7) {
            self.disturb();
            if self.rng.bool() {
                self.work(0.2);
            }
        }
        self.work(0.2);
        self.world.apply(&self.fixed.clone());
    }

    fn disturb(&mut self) {
        let day = DAYS[self.rng.usize(..DAYS.len())];
        let selection = self.world.select(&format!("{} {day}", JOBS[self.rng.usize(..JOBS.len())]));
        let whole = Selection { job: None, ..selection.clone() };
        let (pipeline, job) = JOBS[self.rng.usize(1..JOBS.len())].split_once('.').unwrap();
        let other = JobRef { pipeline: pipeline.into(), job: job.into() };
        match self.rng.u8(..11) {
            0 => self.ask(Command::Cancel(selection)),
            1 => self.ask(Command::Cancel(whole)),
            2 => self.ask(Command::Skip(selection)),
            3 => self.ask(Command::Skip(whole)),
            4 => self.ask(Command::Pause(other.pipeline)),
            5 => self.ask(Command::Hold { target: HoldTarget::Job(other), until: None }),
            6 => {
                self.ask(Command::Hold { target: HoldTarget::Pool("default".into()), until: None })
            }
            7 => self.ask(Command::Rerun {
                selection,
                only_failed: false,
                exclude: vec![other],
                version: None,
                params: Default::default(),
            }),
            8 => {
                let name = self.backfill(pipeline, DAYS[0], day);
                self.ask(Command::PauseBackfill(name.into()));
            }
            9 => drop(self.world.post(&format!("up.file {day}"), Status::Failed)),
            // Corrected data, too late for what was built on it to be redone by itself.
            _ => {
                self.work(0.0);
                self.world.wait(Millis::days(15));
                self.world.revise(&format!("up.file {day}"), &format!("{}", self.steps.len()));
                self.steps.push(format!("revise {day}"));
            }
        }
    }

    fn backfill(&mut self, pipeline: &str, from: &str, to: &str) -> String {
        let start = |day| self.world.select(&format!("{pipeline} {day}")).run.start;
        let name = format!("fill{}", self.steps.len());
        self.ask(Command::Backfill(BackfillSpec {
            name: name.as_str().into(),
            pipeline: pipeline.into(),
            from: start(from),
            to: start(to) + Millis::days(1),
            mode: BackfillMode::Missing,
            max_runs: 8,
            job: None,
            params: Default::default(),
        }));
        name
    }

    /// The command that the CLI sends for a rerun.
    fn rerun(&self, remedy: &Remedy) -> Option<Command> {
        let Remedy::Rerun { target, only_failed, latest, .. } = remedy else { return None };
        let selection = self.world.select(&target.to_string());
        Some(Command::Rerun {
            selection,
            only_failed: *only_failed,
            exclude: Vec::new(),
            version: latest.then_some(2),
            params: Default::default(),
        })
    }

    /// A rerun is offered only for a root: a job that is not left blocked by it.
    fn check_root(&self, remedy: &Remedy) {
        let Remedy::Rerun { target: Label { pipeline, job: Some(job), period }, .. } = remedy
        else {
            return;
        };
        let preview =
            at_once(self.world.reader().preview(&self.world.store, self.rerun(remedy).unwrap()))
                .unwrap();
        // A BI import is the root of nothing, and may also wait for a source of another period.
        let blocked =
            preview.jobs.iter().filter(|it| it.effect == Effect::Blocked && !it.bi_import);
        for it in blocked.filter(|it| (&it.pipeline, &it.job) == (pipeline, job)) {
            assert!(
                !it.periods.iter().any(|range| (&range.from..=&range.to).contains(&period)),
                "{remedy:?} is no root: {:#?}",
                self.steps
            );
        }
    }

    fn follow(&mut self, remedy: &Remedy) {
        self.steps.push(remedy.command("default"));
        self.world.now = self.world.now + Millis::seconds(1);
        let command = match remedy.clone() {
            Remedy::Rerun { .. } => self.rerun(remedy).unwrap(),
            Remedy::Post(job) => return drop(self.world.post(&job.to_string(), Status::Succeeded)),
            Remedy::Backfill { pipeline, from, to } => {
                return drop(self.backfill(&pipeline, &from, &to));
            }
            Remedy::Start { pipeline, period } => {
                Command::Start(self.world.select(&format!("{pipeline} {period}")).run)
            }
            Remedy::Resume(pipeline) => Command::Resume(pipeline),
            Remedy::ResumeBackfill(name) => Command::ResumeBackfill(name),
            Remedy::Unhold(target) => Command::Unhold(target),
            other => panic!("{other:?} repairs nothing: {:#?}", self.steps),
        };
        let reply = self.world.ask(command);
        assert!(reply.accepted, "{}: {:#?}", reply.message, self.steps);
    }

    fn recover(&mut self) {
        let mut offered = Vec::new();
        loop {
            self.work(0.0);
            let mut reader = self.world.reader();
            let Some(run) = self.rng.choice(reader.unfinished_runs()) else { return };
            let why =
                at_once(reader.why(&self.world.store, &Selection { run, job: None })).unwrap();
            let remedies: Vec<_> =
                why.causes.iter().filter_map(|cause| cause.remedy.clone()).collect();
            let forecasts =
                at_once(reader.forecast(&self.world.store, &WhatIf::default())).unwrap().baselines;
            let alerted = forecasts.iter().filter_map(|it| Some(&it.cause.as_ref()?.remedy));
            remedies.iter().chain(alerted).for_each(|remedy| self.check_root(remedy));

            let Some(remedy) = remedies.first() else {
                panic!("no remedy in {why:#?}: {:#?}", self.steps)
            };
            assert!(!offered.contains(remedy), "{remedy:?} is offered twice: {:#?}", self.steps);
            self.follow(remedy);
            // Filling a gap rightly makes stale what had looked back over it, though it was rerun before.
            if let Remedy::Start { period: gap, .. } | Remedy::Backfill { from: gap, .. } = remedy {
                offered.retain(
                    |it| !matches!(it, Remedy::Rerun { target, .. } if target.period > *gap),
                );
            }
            offered.push(remedy.clone());
        }
    }
}

#[test]
fn following_the_remedies_ends_with_every_run_succeeded_and_repeats_none() {
    let seeds = std::env::var("REMEDY_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let fails = |seed: &u64| {
        let case = std::panic::catch_unwind(|| {
            let mut case = Case::new(*seed);
            case.get_stuck();
            case.recover();
        });
        case.is_err()
    };
    assert_eq!(
        Vec::from_iter((0..seeds).chain(KEPT_SEEDS).filter(fails)),
        [0; 0],
        "these seeds fail"
    );
}

#[test]
fn after_a_fix_the_rerun_takes_the_new_version_and_the_new_name() {
    let yaml = "pipeline: p\nschedule: daily\nmanual: true\njobs:\n  a: {run: x}";
    let mut world = World::new("2026-06-02T01:00", yaml);
    world.start("p 2026-06-01");
    world.finish("p.a 2026-06-01", Status::Failed);
    let command = |world: &World| world.why("p 2026-06-01").command.unwrap();
    assert_eq!(command(&world), "tidegate rerun p.a --period 2026-06-01");
    world.apply(&yaml.replace("a: {run: x", "b: {renamed_from: [a], run: y"));
    assert_eq!(command(&world), "tidegate rerun p.b --period 2026-06-01 --version latest");
}

#[test]
fn the_remedy_for_a_stale_chain_names_its_first_period() {
    let yaml = "pipeline: p\nschedule: daily\nmanual: true\njobs:
  file: {external: true}\n  total: {run: x, needs: [file, total@-1]}";
    let mut world = World::new("2026-06-05T01:00", yaml);
    for day in DAYS {
        world.start(&format!("p {day}"));
        world.revise(&format!("p.file {day}"), "first");
        world.drain();
    }
    world.wait(Millis::days(15));
    world.revise("p.file 2026-06-02", "second");
    let command = world.why("p.total 2026-06-04").command.unwrap();
    assert_eq!(command, "tidegate rerun p.total --period 2026-06-02");
}
