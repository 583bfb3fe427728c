//! One baseline in one period: its status, and which changes of status raise an alert.

use serde::{Deserialize, Serialize};
use tidegate_model::{Instant, Millis};

/// A forecast must stay safe this long before an incident closes, so that it cannot flap.
const SETTLING: Millis = Millis::minutes(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Safe,
    Warning,
    Breached,
}

impl Status {
    /// `finish` is `None` for work that cannot finish.
    pub fn of(finish: Option<Instant>, alert_at: Instant, due: Instant) -> Self {
        match finish {
            Some(finish) if finish <= alert_at => Self::Safe,
            Some(finish) if finish <= due => Self::Warning,
            _ => Self::Breached,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Safe => "safe",
            Self::Warning => "warning",
            Self::Breached => "breached",
        }
    }
}

/// A status that keeps a predicted breach apart from one that has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Safe,
    Warning,
    BreachPredicted,
    Breached,
}

impl Level {
    /// For work that is still unfinished at `now`.
    pub fn of(expected: Option<Instant>, alert_at: Instant, due: Instant, now: Instant) -> Self {
        match Status::of(expected, alert_at, due) {
            _ if now > due => Self::Breached,
            Status::Safe => Self::Safe,
            Status::Warning => Self::Warning,
            Status::Breached => Self::BreachPredicted,
        }
    }

    pub fn status(self) -> Status {
        match self {
            Self::Safe => Status::Safe,
            Self::Warning => Status::Warning,
            Self::BreachPredicted | Self::Breached => Status::Breached,
        }
    }
}

/// A change that raises an alert.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Opened,
    Worsened,
    /// Safe again, or finished by the committed time.
    Recovered,
    FinishedLate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub opened_at: Instant,
    /// The worst since it was opened.
    pub level: Level,
    pub acknowledged_at: Option<Instant>,
    pub closed_at: Option<Instant>,
    safe_since: Option<Instant>,
}

impl Incident {
    pub fn is_open(&self) -> bool {
        self.closed_at.is_none()
    }

    fn open(level: Level, now: Instant) -> Self {
        Self { opened_at: now, level, acknowledged_at: None, closed_at: None, safe_since: None }
    }

    /// Takes in a forecast of unfinished work. The same forecast again changes nothing.
    pub fn observe(incident: &mut Option<Self>, level: Level, now: Instant) -> Option<Change> {
        let Some(open) = incident.as_mut().filter(|incident| incident.is_open()) else {
            return (level > Level::Safe).then(|| {
                *incident = Some(Self::open(level, now));
                Change::Opened
            });
        };
        if level == Level::Safe {
            let settled = now >= *open.safe_since.get_or_insert(now) + SETTLING;
            open.closed_at = settled.then_some(now);
            return settled.then_some(Change::Recovered);
        }
        open.safe_since = None;
        let worse = level > open.level;
        open.level = open.level.max(level);
        // Whoever acknowledged it is watching the forecast, but everyone must learn of the miss.
        let wanted = open.acknowledged_at.is_none() || level == Level::Breached;
        (worse && wanted).then_some(Change::Worsened)
    }

    /// Takes in the real finish.
    pub fn finish(incident: &mut Option<Self>, status: Status, now: Instant) -> Option<Change> {
        let late = status == Status::Breached;
        if late && !incident.as_ref().is_some_and(Self::is_open) {
            *incident = Some(Self::open(Level::Breached, now));
        }
        let open = incident.as_mut().filter(|incident| incident.is_open())?;
        open.closed_at = Some(now);
        if late {
            open.level = Level::Breached;
        }
        Some(if late { Change::FinishedLate } else { Change::Recovered })
    }
}

#[cfg(test)]
mod tests {
    use super::{Change::*, Level::*, *};

    fn minute(minute: i64) -> Instant {
        Instant(0) + Millis::minutes(minute)
    }

    /// The changes that one forecast a minute causes, with their minutes.
    fn changes(incident: &mut Option<Incident>, levels: &[Level]) -> Vec<(i64, Change)> {
        let observe = |(level, at): (&Level, i64)| {
            Some((at, Incident::observe(incident, *level, minute(at))?))
        };
        levels.iter().zip(0..).filter_map(observe).collect()
    }

    #[test]
    fn both_times_count_as_met_to_the_millisecond() {
        let status = |finish| Status::of(Some(Instant(finish)), Instant(10), Instant(20));
        let expected = [Status::Safe, Status::Warning, Status::Warning, Status::Breached];
        assert_eq!([10, 11, 20, 21].map(status), expected);
        let level = |now| Level::of(None, Instant(10), Instant(20), Instant(now));
        assert_eq!([20, 21].map(level), [BreachPredicted, Breached]);
    }

    #[test]
    fn each_level_is_told_once() {
        let levels = [Safe, Warning, Warning, BreachPredicted, Warning, BreachPredicted, Breached];
        assert_eq!(changes(&mut None, &levels), [(1, Opened), (3, Worsened), (6, Worsened)]);
    }

    #[test]
    fn a_wavering_forecast_recovers_only_once_it_has_settled() {
        let levels = [Warning, Safe, Warning, Safe, Safe, Safe, Safe, Safe, Safe, Safe, Warning];
        assert_eq!(changes(&mut None, &levels), [(0, Opened), (8, Recovered), (10, Opened)]);
    }

    #[test]
    fn an_acknowledged_incident_tells_only_of_the_miss_and_the_end() {
        let acknowledged_at = Some(minute(0));
        let mut incident = Some(Incident { acknowledged_at, ..Incident::open(Warning, minute(0)) });
        assert_eq!(changes(&mut incident, &[BreachPredicted, Breached]), [(1, Worsened)]);
        assert_eq!(
            Incident::finish(&mut incident, Status::Breached, minute(2)),
            Some(FinishedLate)
        );
    }

    #[test]
    fn a_finish_that_nobody_feared_is_told_only_if_it_is_late() {
        let finish = |status| Incident::finish(&mut None, status, minute(0));
        let statuses = [Status::Safe, Status::Warning, Status::Breached];
        assert_eq!(statuses.map(finish), [None, None, Some(FinishedLate)]);
    }
}
