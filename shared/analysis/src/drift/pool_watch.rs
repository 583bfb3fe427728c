//! Decides when a pool's demand calls for an alert: one for the pool, however many pipelines use it.

use serde::{Deserialize, Serialize};
use serde_json::json;
use tidegate_model::{
    Alert, Instant, Name, Severity,
    words::{count, some_of},
};

use super::{
    Report,
    notice::MAX_LISTED,
    watch::{RECOVERED_AFTER, RECOVERED_SHARE},
    words,
};

const MAX_NAMED: usize = 5;

/// What pipelines ask of one pool. Guessed durations are left out.
pub struct PoolDemand<'a> {
    pool: &'a Name,
    slots: u32,
    /// Each pipeline, and the slots that it keeps busy on average. Most first.
    users: Vec<(&'a Report, f64)>,
}

impl<'a> PoolDemand<'a> {
    /// `reports` are those of the pipelines whose periods open by themselves.
    pub fn new(pool: &'a Name, slots: u32, reports: impl Iterator<Item = &'a Report>) -> Self {
        let user = |report: &'a Report| {
            let bound = report.pools.iter().find(|bound| bound.pool == *pool)?;
            Some((report, (bound.slot_seconds - bound.guessed_slot_seconds) / report.period_s))
        };
        let mut users: Vec<_> = reports.filter_map(user).filter(|(_, busy)| *busy > 0.0).collect();
        users.sort_by(|a, b| b.1.total_cmp(&a.1));
        Self { pool, slots, users }
    }

    /// Rounded, so that fractions which fill a pool exactly do not overfill it.
    fn slots_asked(&self) -> f64 {
        (self.users.iter().fold(0.0, |sum, (_, busy)| sum + busy) * 1e6).round() / 1e6
    }

    /// The pipeline that asks for most.
    pub fn largest_user(&self) -> Option<&'a Name> {
        self.users.first().map(|(report, _)| &report.pipeline)
    }

    fn alert(&self, reason: &str, severity: Severity, headline: &str, now: Instant) -> Alert {
        let asked = self.slots_asked();
        let summary = format!(
            "pool {} {headline}: it has {}, and is asked for {asked:.2} on average",
            self.pool,
            count(self.slots, "slot")
        );
        let user =
            |(report, busy): &(&Report, f64)| json!({"pipeline": report.pipeline, "slots": busy});
        let users: Vec<_> = self.users.iter().take(MAX_LISTED).map(user).collect();
        let pipeline = self.largest_user().cloned();
        Alert { pipeline, ..Alert::new("drift", severity, now, summary) }
            .with("reason", reason)
            .with("pool", self.pool)
            .with("slots", self.slots)
            .with("slots_asked", asked)
            .with("slots_needed", asked.ceil() as u64)
            .with("users", users)
    }

    fn detail(&self) -> String {
        let user = |(report, busy): &(&Report, f64)| format!("{} ({busy:.2})", report.pipeline);
        let needed = count(self.slots_asked().ceil() as u64, "slot");
        let lines = [
            format!("Its queue grows with every period. It would keep up with {needed}."),
            format!("Slots asked for by: {}.", some_of(self.users.iter().map(user), MAX_NAMED)),
        ];
        let changes = self.users.iter().take(MAX_NAMED).flat_map(|(report, _)| {
            let own = report.runtime_changes.iter().filter(|it| it.job.pipeline == report.pipeline);
            let slower = own.filter(|change| change.shift.to > change.shift.from);
            slower.take(1).map(|change| words::runtime_change(change, None))
        });
        lines.into_iter().chain(changes).collect::<Vec<_>>().join("\n")
    }
}

/// What is remembered of one pool between checks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolWatch {
    /// An alert went out, and no recovery notice since.
    pub alert_is_open: bool,
    /// The pipeline that the alert named, so that its recovery notice reaches the same owner.
    pipeline: Option<Name>,
    /// Since when the demand has been just within the pool.
    within_since: Option<Instant>,
}

impl PoolWatch {
    pub fn update(&mut self, demand: &PoolDemand, now: Instant) -> Option<Alert> {
        let asked = demand.slots_asked();
        let slots = f64::from(demand.slots);
        let within_since = self.within_since.take().unwrap_or(now).min(now);
        match (self.alert_is_open, asked > slots) {
            (false, true) => {
                self.alert_is_open = true;
                self.pipeline = demand.largest_user().cloned();
                let alert = demand.alert("capacity", Severity::Critical, "cannot keep up", now);
                Some(Alert { detail: Some(demand.detail()), ..alert })
            }
            (true, false)
                if asked > slots * RECOVERED_SHARE && now - within_since < RECOVERED_AFTER =>
            {
                self.within_since = Some(within_since);
                None
            }
            (true, false) => {
                let Self { pipeline, .. } = std::mem::take(self);
                let alert = demand.alert("recovered", Severity::Info, "has recovered", now);
                Some(Alert { pipeline, ..alert }.with("recovered_from", "capacity"))
            }
            _ => None,
        }
    }
}
