//! A plan as the files that a user would write.

use std::fmt::Write;

use super::{JobPlan, Kind, Need, PIPELINES, Plan, Reads, Version};

impl Plan {
    /// `version` counts from 0. A `settled` project opens no more periods and deletes no runs.
    pub(crate) fn yaml(&self, version: usize, settled: bool) -> String {
        let rate = self.starts_per_second.map(|rate| format!(", starts_per_second: {rate}"));
        let [default, side] = self.slots;
        let rate = rate.unwrap_or_default();
        let mut yaml = format!("pools: {{default: {{slots: {default}{rate}}}, side: {side}}}\n");
        if let Some(retention) = self.retention.filter(|_| !settled) {
            let _ = writeln!(yaml, "retention: {retention}");
        }
        let version = &self.versions[version];
        let Self { zone, since, .. } = self;
        for (place, ((name, period), options)) in PIPELINES.iter().zip(self.pipelines).enumerate() {
            let mut jobs = version.jobs.iter().filter(|job| job.pipeline == place).peekable();
            if jobs.peek().is_none() {
                continue;
            }
            let _ = write!(
                yaml,
                "---\npipeline: {name}\nschedule: every {period}\ntimezone: {zone}\nsince: {since}\n\
                 manual: {settled}\nowner: {}\ncatch_up: {}\noverlap: {}\n",
                version.name, options.catch_up, options.overlap
            );
            if options.has_baseline {
                let _ = writeln!(yaml, "baselines: {{b{place}: {{jobs: [j{place}], by: 90s}}}}");
            }
            yaml += "jobs:\n";
            jobs.for_each(|job| yaml += &version.job_yaml(job));
        }
        yaml
    }
}

impl Version {
    fn job_yaml(&self, job: &JobPlan) -> String {
        let need = |need: &Need| {
            let upstream = &self.jobs[need.job];
            let back = if need.back > 0 { format!("@-{}", need.back) } else { String::new() };
            let matching = if upstream.pipeline > job.pipeline { ", match: latest" } else { "" };
            let optional = if need.optional { ", optional_until: 45s" } else { "" };
            let name = format!("{}.{}{back}", upstream.pipeline_name(), upstream.name);
            format!("{{job: '{name}'{matching}{optional}, by_shard: {}}}", need.by_shard)
        };
        let needs: Vec<_> = job.needs.iter().map(need).collect();
        let mut keys = vec![
            // Every command differs between the versions.
            match job.kind {
                Kind::Run => format!("run: {}", self.name),
                Kind::Message => format!("message: {}", self.name),
                Kind::Launch => format!("glue: {}", self.name),
                Kind::External => format!("external: true, early: {}", job.early),
            },
            format!("estimate: {}, timeout: {}", job.estimate, job.timeout),
            format!("needs: [{}]", needs.join(", ")),
        ];
        if job.kind != Kind::External {
            keys.push(job.options.clone());
            keys.push(format!("always: {}, safe_to_duplicate: {}", job.always, job.swaps));
        }
        keys.extend(job.reads.map(|reads| match reads {
            Reads::All => "bi_import: true".into(),
            Reads::Period => "bi_import: true, reads: period".into(),
        }));
        let data = &job.data;
        keys.extend(data.expects.then(|| "expect: {rows: {min: 1, min_of_usual: 50%}}".into()));
        keys.extend(
            data.shards_from.map(|list| format!("shards: {{from: {}}}", self.jobs[list].name)),
        );
        keys.extend((data.redo_last > 0).then(|| format!("redo_last: {}", data.redo_last)));
        keys.extend(data.coalesce.then(|| "coalesce: true".into()));
        let shards = ["x", "y", "z"][..job.shards].join(", ");
        keys.extend((job.shards > 0).then(|| format!("shards: [{shards}]")));
        format!("  {}: {{{}}}\n", job.name, keys.join(", "))
    }
}
