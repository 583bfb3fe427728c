//! Drawing a plan from a seed.

use fastrand::Rng;
use tidegate_model::Millis;

use super::{JobPlan, Kind, Need, Outage, PipelinePlan, Plan, Reads, Reporting, Version};

/// A zone, and a time four minutes before its clocks change or its day ends.
const PLACES: [(&str, &str); 5] = [
    ("UTC", "2026-05-31T23:56:00Z"),
    ("Europe/Berlin", "2026-10-25T00:56:00Z"),
    ("America/New_York", "2026-03-08T06:56:00Z"),
    ("Australia/Lord_Howe", "2026-04-04T14:56:00Z"),
    ("Asia/Kathmandu", "2026-06-01T18:11:00Z"),
];

fn one_in(random: &mut Rng, odds: u8) -> bool {
    random.u8(..odds) == 0
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

impl Plan {
    pub(crate) fn new(random: &mut Rng) -> Self {
        let slots = [random.u32(1..=3), random.u32(1..=2)];
        let count = random.usize(2..=6);
        let pipelines = random.usize(1..=2);
        let homes: Vec<_> = (0..count)
            .map(|job| if job < pipelines { job } else { random.usize(..pipelines) })
            .collect();
        let second: Vec<_> =
            (0..count).map(|job| JobPlan::new(random, job, &homes, slots[0])).collect();
        let mut first: Vec<_> = second.iter().map(|job| job.earlier(random)).collect();
        if count > 2 && one_in(random, 3) {
            first.pop();
        }
        // The second version drops an input that the first had.
        let second = second.into_iter().map(|job| job.without_an_input(random, 12)).collect();
        let (zone, since) = pick(random, &PLACES);
        Self {
            versions: [Version { jobs: first, name: "v1" }, Version { jobs: second, name: "v2" }],
            pipelines: [(); 2].map(|()| PipelinePlan {
                catch_up: pick(random, &["all", "all", "latest", "none"]),
                overlap: !one_in(random, 5),
                has_baseline: one_in(random, 8),
            }),
            since: since.parse().expect("the table holds instants"),
            slots,
            retention: one_in(random, 8).then(|| Millis::seconds(random.i64(60..150))),
            outage: one_in(random, 10).then(|| pick(random, &[Outage::NoTicks, Outage::Paused])),
            commands: if one_in(random, 4) { 0 } else { random.usize(1..9) },
            looks_at_data: false,
            zone,
            starts_per_second: one_in(random, 6).then_some(1),
        }
    }
}

impl JobPlan {
    /// The job as the second version has it.
    fn new(random: &mut Rng, job: usize, homes: &[usize], slots: u32) -> Self {
        use Kind::{External, Launch, Message, Run};
        let kind = pick(random, &[Run, Run, Run, Message, Launch, External, External]);
        let pipeline = homes[job];
        let own = kind != External;
        // The last job may be missing from the first version, so nothing else needs it.
        let linkable = if homes.len() > 2 { homes.len() - 1 } else { homes.len() };
        let mut needs = Vec::new();
        for (input, home) in homes[..linkable].iter().enumerate() {
            if input < job && random.u8(..5) < 2 {
                needs.push(Need {
                    job: input,
                    back: 0,
                    optional: own && one_in(random, 8),
                    by_shard: false,
                });
            } else if *home == pipeline && one_in(random, 8) {
                needs.push(Need {
                    job: input,
                    back: random.i64(1..=2),
                    optional: false,
                    by_shard: false,
                });
            }
        }
        let follows = own && !needs.is_empty();
        let reads = (follows && one_in(random, 2))
            .then(|| pick(random, &[Reads::All, Reads::All, Reads::All, Reads::Period]));
        let whole_pool = format!("{{default: {slots}}}");
        let uses =
            ["{default: 1}", "{default: 1}", "{side: 1}", "{default: 1, side: 1}", &whole_pool];
        let uses = pick(random, &uses);
        let retries = random.u8(..3);
        let delay = random.u8(..5);
        let styles =
            [Reporting::Times, Reporting::TimesAndRevision, Reporting::Marker, Reporting::Bare];
        Self {
            name: format!("j{job}"),
            pipeline,
            kind,
            needs,
            always: follows && reads.is_none() && one_in(random, 6),
            reads,
            swaps: own && one_in(random, 5),
            early: one_in(random, 5),
            reporting: pick(random, &styles),
            estimate: Millis::seconds(random.i64(1..15)),
            timeout: Millis::seconds(random.i64(60..150)),
            shards: if own && one_in(random, 8) { 3 } else { 0 },
            data: Default::default(),
            options: format!("uses: {uses}, retries: {retries}, retry_delay: {delay}s"),
        }
    }

    /// The job as the first version has it.
    fn earlier(&self, random: &mut Rng) -> Self {
        let mut job = self.clone().without_an_input(random, 8);
        let is_plain = job.kind != Kind::External && job.reads.is_none();
        if job.shards > 0 {
            job.shards -= random.usize(..2);
        } else if is_plain && !job.needs.iter().any(|need| need.optional) && one_in(random, 6) {
            job.kind = Kind::External;
            job.always = false;
            job.swaps = false;
        } else if is_plain && !job.needs.is_empty() && one_in(random, 6) {
            job.always = !job.always;
        }
        job
    }

    fn without_an_input(mut self, random: &mut Rng, odds: u8) -> Self {
        if !self.needs.is_empty() && one_in(random, odds) {
            self.needs.remove(random.usize(..self.needs.len()));
        }
        self
    }
}
