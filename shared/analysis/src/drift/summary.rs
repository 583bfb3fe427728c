//! Builds each pipeline's [`Report`] from the solved cycles, the plan, the pools and the samples.

use std::collections::{BTreeMap, BTreeSet};

use tidegate_model::{
    Job, Millis, Name,
    graph::{Lists, reachable},
};

use super::{
    Analysis, BindingLimit, ChangedJob, Headroom, Origin, OutsideWait, Report, Sources, Timing,
    Verdict, analysis::seconds, capacity::Demand, plan::Planner, solver::Ratio, spread,
};

impl Analysis {
    /// One report for each pipeline, in file order, with no [`Report::observed`] yet.
    pub fn report(&self) -> Vec<Report> {
        let mut planner = Planner::new(self);
        let demand = Demand::new(self);
        let bad_weeks = spread::bad_weeks(self);
        let held_back = self.held_back();
        let full = |place: usize| {
            let mut report = self.verdict(place);
            let (plan, untried) = planner.plan(place);
            report.plan = plan;
            report.plan_untried = untried;
            report.bad_week = bad_weeks.get(&place).copied();
            report.pools = demand.bounds(place);
            let bound_s = report.pools.first().map(|pool| pool.bound_s);
            report.binds = match (report.lambda_s, bound_s) {
                (None, None) => None,
                (lambda_s, bound_s) if lambda_s >= bound_s => Some(BindingLimit::Structure),
                _ => Some(BindingLimit::Capacity),
            };
            report.held_back_by = held_back.get(&place).cloned();
            report
        };
        (0..self.project.pipelines.len()).map(full).collect()
    }

    /// The report without the parts that take further solves.
    pub(super) fn verdict(&self, place: usize) -> Report {
        let lambda = self.lambda(place);
        let period = self.period(place);
        let is_unstable = self.is_unstable(place, lambda);
        let verdict = match lambda {
            None => Verdict::NotApplicable,
            Some(_) if is_unstable => Verdict::Unstable,
            Some(_) => Verdict::Stable,
        };
        let drift = lambda.filter(|_| is_unstable).map(|lambda| Ratio {
            cost: lambda.cost - i128::from(period.0) * lambda.periods,
            ..lambda
        });
        let cycle =
            self.critical(place).map(|critical| self.steps(place, critical)).unwrap_or_default();
        let guessed = self.guessed(place);
        let unstable_anyway = || {
            is_unstable
                && self.is_unstable(place, self.lambda_ignoring(place, |node| self.is_guess(node)))
        };
        let external = |node: u32| self.network.job(node).is_external();
        Report {
            pipeline: self.name(place).clone(),
            lambda_s: lambda.map(seconds),
            period_s: period.as_seconds_f64(),
            verdict,
            drift_per_run_s: drift.map_or(0.0, seconds),
            critical_cycle: self.names(place, &cycle),
            runs_to_an_hour_of_backlog: drift.map(runs_to_an_hour),
            headroom: lambda.filter(|_| drift.is_none()).map(|lambda| headroom(lambda, period)),
            rests_on_guesses: !guessed.is_empty() && !unstable_anyway(),
            guessed,
            durations: self.sources(place),
            lambda_without_external_s: (cycle.iter().any(|step| step.external))
                .then(|| self.lambda_ignoring(place, external).map(seconds))
                .flatten(),
            cycle,
            runtime_changes: self.runtime_changes(place),
            outside_waits: self.outside_waits(place),
            plan: Vec::new(),
            plan_untried: 0,
            bad_week: None,
            pools: Vec::new(),
            binds: None,
            held_back_by: None,
            incomplete: self.systems.incomplete.contains(&place),
            observed: None,
        }
    }

    fn runtime_changes(&self, place: usize) -> Vec<ChangedJob> {
        let arcs = self.critical(place).into_iter().flat_map(|critical| critical.arcs.iter());
        let cycle: BTreeSet<_> = arcs.map(|arc| arc.to).collect();
        let own = self.network.jobs(place).map(|(node, _)| node);
        let changed = |node: u32| {
            let shift = self.timings.get(node as usize)?.shift?;
            let job = self.network.name(node);
            Some(ChangedJob { job, shift, on_critical_cycle: cycle.contains(&node) })
        };
        let nodes = cycle.iter().copied().chain(own.filter(|node| !cycle.contains(node)));
        let mut changes: Vec<_> = nodes.filter_map(changed).collect();
        changes.sort_by_key(|it| (!it.on_critical_cycle, -(it.shift.to - it.shift.from).0.abs()));
        changes
    }

    fn guessed(&self, place: usize) -> Vec<String> {
        let nodes = self.systems_of(place).flat_map(|system| &system.layout.nodes);
        let guessed = nodes.filter(|node| self.is_guess(**node));
        let families: BTreeSet<_> = guessed.map(|node| self.network.family(*node)).collect();
        families.iter().map(|node| self.network.name(*node).seen_from(self.name(place))).collect()
    }

    /// λ if the jobs that pass `ignored` took no time.
    fn lambda_ignoring(&self, place: usize, ignored: impl Fn(u32) -> bool) -> Option<Ratio> {
        let free = |node| self.network.is_job(node) && ignored(node);
        let cost = |node| if free(node) { 0 } else { self.costs[node as usize] };
        let solved = self.systems_of(place).map(|system| system.with_costs(&self.network, cost));
        solved.filter_map(|criticals| Some(criticals.get(&place)?.lambda)).max()
    }

    fn sources(&self, place: usize) -> Sources {
        let mut sources = Sources::default();
        for (node, _) in self.network.jobs(place) {
            *match self.timings[node as usize].origin {
                Origin::Measured => &mut sources.measured,
                Origin::Estimate => &mut sources.estimate,
                Origin::Assumed => &mut sources.assumed,
                Origin::Guess => &mut sources.guess,
            } += 1;
        }
        sources
    }

    fn outside_waits(&self, place: usize) -> Vec<OutsideWait> {
        let waits =
            self.network.jobs(place).filter(|(node, _)| self.network.is_outside_data(*node));
        let wait = |(node, job): (u32, &Job)| {
            let Timing { value, origin, .. } = self.timings[node as usize];
            OutsideWait {
                job: job.name.clone(),
                duration_s: value.as_seconds_f64(),
                source: origin,
            }
        };
        waits.map(wait).collect()
    }

    /// For each pipeline that is not unstable itself, an unstable one anywhere upstream of it.
    fn held_back(&self) -> BTreeMap<usize, Name> {
        let network = &self.network;

        let mut late = Vec::new();
        for system in &self.systems.all {
            let nodes = system.layout.nodes.iter().map(|&node| (node, network.place(node)));
            late.extend(nodes.filter(|&(_, place)| self.is_unstable(place, system.lambda(place))));
        }
        let next = Lists::new(network.nodes(), network.arcs.iter().map(|w| (w.from, w.to)));
        let mut seen = vec![false; network.nodes()];
        let mut held = BTreeMap::new();
        for (start, source) in late.into_iter().rev() {
            let unseen =
                |node: u32| next.of(node as usize).iter().filter(|to| !seen[**to as usize]);
            for node in reachable([start], |node| unseen(node).copied()) {
                seen[node as usize] = true;
                held.entry(network.place(node)).or_insert_with(|| self.name(source).clone());
            }
        }
        held.retain(|&place, _| !self.is_unstable(place, self.lambda(place)));
        held
    }
}

fn runs_to_an_hour(drift: Ratio) -> u64 {
    let hour = i128::from(Millis::hours(1).0) * drift.periods;
    u64::try_from((hour + drift.cost - 1) / drift.cost).unwrap_or(u64::MAX)
}

fn headroom(lambda: Ratio, period: Millis) -> Headroom {
    let spare = i128::from(period.0) * lambda.periods - lambda.cost;
    // day ÷ λ − day ÷ period, over one denominator.
    let more = (i128::from(Millis::days(1).0).saturating_mul(spare))
        .checked_div(lambda.cost.saturating_mul(period.0.into()));
    Headroom {
        fresher_by_s: seconds(Ratio { cost: spare, ..lambda }),
        more_runs_per_day: more.and_then(|runs| u64::try_from(runs).ok()),
    }
}
