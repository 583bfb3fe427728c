//! What the scheduler has noticed about its clock.

use serde::{Deserialize, Serialize};
use tidegate_model::{Instant, Period};

/// A namespace whose scheduler has never been stopped for long has no such row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClockRecord {
    /// Recent long stretches between two turns. Each was an outage, or a jump of the clock.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Period>,
    /// A gap so long that the year may be wrong, until someone accepts the clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leap: Option<Period>,
    /// The time that the state had reached, while the clock is behind that for no known reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub behind: Option<Instant>,
    /// The last time that the schedule was moved back to the clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewound: Option<Rewound>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rewound {
    pub from: Instant,
    pub to: Instant,
}
