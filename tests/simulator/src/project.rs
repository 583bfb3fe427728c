//! A random project, and what its edges mean, worked out with none of the engine's code.

use std::fmt::Write;

use fastrand::Rng;
use tidegate_model::{Instant, Millis};

use crate::cloud::EPOCH;

/// Name and period. The first tiles the second.
pub(crate) const PIPELINES: [(&str, Millis); 2] =
    [("fast", Millis::minutes(1)), ("slow", Millis::minutes(2))];
/// Periods from `EPOCH` on exist, and the first `apply` is this much later.
pub(crate) const HISTORY: Millis = Millis::minutes(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Run,
    Message,
    External,
}

#[derive(Clone, Debug)]
pub(crate) struct Need {
    pub job: usize,
    pub back: i64,
    pub optional: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct JobPlan {
    pub name: String,
    pub pipeline: usize,
    pub kind: Kind,
    pub needs: Vec<Need>,
    pub always: bool,
    pub sharded: bool,
    /// Only the second version has it.
    pub late: bool,
    estimate: Millis,
    options: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub jobs: Vec<JobPlan>,
    /// Of the pools `default` and `side`.
    pub slots: [u32; 2],
    starts_per_second: Option<u32>,
    pipeline_options: [String; 2],
    /// How many commands the operator gives while things go wrong.
    pub commands: usize,
}

impl Plan {
    pub(crate) fn new(random: &mut Rng) -> Self {
        let slots = [random.u32(1..=3), random.u32(1..=2)];
        let (count, pipelines) = (random.usize(2..=6), random.usize(1..=2));
        let homes: Vec<_> = (0..count)
            .map(|job| if job < pipelines { job } else { random.usize(..pipelines) })
            .collect();
        let jobs = (0..count).map(|job| JobPlan::new(random, job, &homes, slots[0])).collect();
        let pipeline_options = [0, 1].map(|pipeline| {
            let catch_up = ["all", "all", "latest", "none"][random.usize(..4)];
            let mut options = format!("catch_up: {catch_up}\noverlap: {}\n", random.u8(..5) > 0);
            if random.u8(..8) == 0 {
                let _ = writeln!(
                    options,
                    "baselines: {{b{pipeline}: {{jobs: [j{pipeline}], by: 90s}}}}"
                );
            }
            options
        });
        let starts_per_second = (random.u8(..6) == 0).then_some(1);
        let commands = if random.u8(..3) == 0 { 0 } else { random.usize(1..8) };
        Self { jobs, slots, starts_per_second, pipeline_options, commands }
    }

    pub(crate) fn job(&self, name: &str) -> &JobPlan {
        let family = tidegate_model::name::family(name);
        self.jobs.iter().find(|job| job.name == family).expect("every job comes from the plan")
    }

    pub(crate) fn estimate(&self, job: &str) -> Millis {
        self.job(job).estimate
    }

    pub(crate) fn may_skip(&self) -> bool {
        self.pipeline_options.iter().any(|options| !options.contains("catch_up: all"))
    }

    pub(crate) fn limits_starts(&self) -> bool {
        self.starts_per_second.is_some()
    }

    /// The starts of the upstream periods that a job's period needs.
    pub(crate) fn inputs(&self, job: &JobPlan, need: &Need, start: Instant) -> Vec<Instant> {
        let (own, upstream) =
            (PIPELINES[job.pipeline].1, PIPELINES[self.jobs[need.job].pipeline].1);
        let start = start - own * need.back;
        if upstream <= own {
            return (0..own.0 / upstream.0).map(|part| start + upstream * part).collect();
        }
        vec![Instant((start + own).0 / upstream.0 * upstream.0) - upstream]
    }

    /// The second version changes every command, and adds the late jobs.
    pub(crate) fn yaml(&self, version: u32, manual: bool) -> String {
        let rate = self
            .starts_per_second
            .map(|rate| format!(", starts_per_second: {rate}"))
            .unwrap_or_default();
        let mut yaml = format!(
            "pools: {{default: {{slots: {}{rate}}}, side: {}}}\n",
            self.slots[0], self.slots[1]
        );
        for (place, (name, period)) in PIPELINES.iter().enumerate() {
            let mut jobs = self
                .jobs
                .iter()
                .filter(|job| job.pipeline == place && (version > 1 || !job.late))
                .peekable();
            if jobs.peek().is_some() {
                let options = &self.pipeline_options[place];
                let _ = write!(
                    yaml,
                    "---\npipeline: {name}\nschedule: every {period}\nsince: {EPOCH}\nmanual: {manual}\n{options}jobs:\n"
                );
                jobs.for_each(|job| yaml += &self.job_yaml(job, version));
            }
        }
        yaml
    }

    fn job_yaml(&self, job: &JobPlan, version: u32) -> String {
        let need = |need: &Need| {
            let upstream = &self.jobs[need.job];
            let back = if need.back > 0 { format!("@-{}", need.back) } else { String::new() };
            let matching = if upstream.pipeline > job.pipeline { ", match: latest" } else { "" };
            let optional = if need.optional { ", optional_until: 45s" } else { "" };
            format!(
                "{{job: '{}.{}{back}'{matching}{optional}}}",
                PIPELINES[upstream.pipeline].0, upstream.name
            )
        };
        let kind = match job.kind {
            Kind::Run => format!("run: v{version}"),
            Kind::Message => format!("message: v{version}"),
            Kind::External => "external: true".into(),
        };
        let needs: Vec<_> = job.needs.iter().map(need).collect();
        format!(
            "  {}: {{{kind}, estimate: {}, needs: [{}]{}}}\n",
            job.name,
            job.estimate,
            needs.join(", "),
            job.options
        )
    }
}

impl JobPlan {
    fn new(random: &mut Rng, job: usize, homes: &[usize], slots: u32) -> Self {
        let kind =
            [Kind::Run, Kind::Run, Kind::Run, Kind::Message, Kind::External][random.usize(..5)];
        let (pipeline, own) = (homes[job], kind != Kind::External);
        // The last job may be missing from the first version, so nothing else needs it.
        let linkable = if homes.len() > 2 { homes.len() - 1 } else { homes.len() };
        let mut needs = Vec::new();
        for (input, home) in homes[..linkable].iter().enumerate() {
            if input < job && random.u8(..5) < 2 {
                needs.push(Need { job: input, back: 0, optional: own && random.u8(..8) == 0 });
            } else if *home == pipeline && random.u8(..8) == 0 {
                needs.push(Need { job: input, back: random.i64(1..=2), optional: false });
            }
        }
        let (always, sharded) =
            (own && !needs.is_empty() && random.u8(..8) == 0, own && random.u8(..12) == 0);
        let mut options = format!(", timeout: {}s", random.u32(60..150));
        if own {
            let uses = [
                "{default: 1}",
                "{default: 1}",
                "{side: 1}",
                "{default: 1, side: 1}",
                &format!("{{default: {slots}}}"),
            ][random.usize(..5)]
            .to_owned();
            let (retries, delay) = (random.u8(..3), random.u8(..5));
            let _ = write!(
                options,
                ", uses: {uses}, retries: {retries}, retry_delay: {delay}s, always: {always}"
            );
            options += if random.u8(..4) == 0 { ", safe_to_duplicate: true" } else { "" };
            options += if sharded { ", shards: [x, y]" } else { "" };
        }
        let (estimate, late) =
            (Millis::seconds(random.i64(1..10)), job >= linkable && random.u8(..3) == 0);
        Self {
            name: format!("j{job}"),
            pipeline,
            kind,
            needs,
            always,
            sharded,
            late,
            estimate,
            options,
        }
    }
}
