//! A lasting change of a job's runtime, as `history`, `analyze` and alerts report it.

use std::fmt::Display;

use serde::{Serialize, Serializer};
use tidegate_model::{Instant, Millis};

use super::Sample;

/// A version counts as applied around a change if that was up to this many runs, or this long,
/// before the first changed run. Noise can move a change's date by a run or two either way.
const RUNS_BEFORE: i64 = 3;
const TIME_BEFORE: Millis = Millis::hours(6);
const RUNS_AFTER: i64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Shift {
    /// When the first run at the new level started, to the minute.
    pub since: Instant,
    #[serde(rename = "from_s", serialize_with = "seconds")]
    pub from: Millis,
    #[serde(rename = "to_s", serialize_with = "seconds")]
    pub to: Millis,
    /// How many runs there have been at the new level.
    pub runs: u32,
    /// The version that was applied around then. Left for the caller, who can read the versions.
    pub version: Option<u32>,
    pub version_applied_at: Option<Instant>,
    /// The earliest and the latest time that count as around then.
    #[serde(skip)]
    around: (Instant, Instant),
}

impl Shift {
    pub(super) fn new(old: &[Sample], from: Millis, new: &[Sample], to: Millis) -> Option<Self> {
        let first = new.first()?;
        let since = first.at() - Millis::minutes(first.value.0 / 60_000);
        let spacing = first.at() - old.last()?.at();
        // What was applied before the old level began has had its effect already.
        let earliest = (since - (spacing * RUNS_BEFORE).max(TIME_BEFORE)).max(old.first()?.at());
        let around = (earliest, since + spacing * RUNS_AFTER + Millis::minutes(1));
        let runs = new.iter().fold(0_u32, |runs, each| runs.saturating_add(each.count));
        Some(Self { since, from, to, runs, version: None, version_applied_at: None, around })
    }

    pub fn is_around(&self, at: Instant) -> bool {
        (self.around.0..=self.around.1).contains(&at)
    }

    /// `build went from 40m to 1h30m, since TIME (4 runs). Version 7 was applied at TIME.`
    pub fn describe<T: Display>(&self, job: &str, when: impl Fn(Instant) -> T) -> String {
        let version = match self.version.zip(self.version_applied_at) {
            Some((number, at)) => {
                format!("Version {number} was applied at {}.", when(at.whole_second()))
            }
            None => "No version was applied around then.".into(),
        };
        format!(
            "{job} went from {} to {}, since {} ({} runs). {version}",
            self.from.rounded(),
            self.to.rounded(),
            when(self.since),
            self.runs
        )
    }
}

fn seconds<S: Serializer>(length: &Millis, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(length.as_seconds_f64())
}
