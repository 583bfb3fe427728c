//! Which stack's queues the live attempts were sent to.

use serde::{Deserialize, Serialize};
use tidegate_model::Instant;

/// One stack's queues, as they are used with one table. A stack that is made again under the same
/// name has the same URLs, but none of the messages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queues {
    pub inbox_url: String,
    pub created_at: Instant,
    pub table: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueuesInUse {
    pub queues: Queues,
    /// When they took over from others, if they did.
    pub took_over_at: Option<Instant>,
}

impl Queues {
    /// Whether `other` is a later stack on the same table.
    pub fn yields_to(&self, other: &Self) -> bool {
        self.table == other.table
            && (self.created_at, &self.inbox_url) < (other.created_at, &other.inbox_url)
    }
}
