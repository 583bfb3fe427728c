//! The data itself. Each job has a table with one partition for each period, and rewrites a
//! partition in two steps: the first half as it begins, and the second as it ends.

use std::collections::BTreeMap;

use tidegate_model::{Instant, Name};
use tidegate_store::RunId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WriteId(usize);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Partition {
    /// With its shard.
    pub job: Name,
    pub run: RunId,
    /// An outside system has tables of its own, even if a version moves its job into Tidegate.
    pub external: bool,
}

/// One job at work, once. Its times are real ones.
#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub partition: Partition,
    /// Of its attempt; for an external job, the output that it reports.
    pub output_id: String,
    /// It writes a copy, which replaces both halves at once.
    pub swaps: bool,
    pub began: Instant,
    pub ended: Option<Instant>,
    /// It has written both halves.
    pub finished: bool,
    /// By the clock, for comparison with the end of its period.
    pub shown_at_start: Instant,
    /// By the clock: when its worker's watchdog kills it, unless the lease is renewed.
    pub killed_at: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Warehouse {
    writes: Vec<Write>,
    by_output: BTreeMap<String, WriteId>,
    /// Which write each half holds.
    halves: BTreeMap<Partition, [Option<WriteId>; 2]>,
}

impl Warehouse {
    pub(crate) fn begin(&mut self, write: Write) -> WriteId {
        let id = WriteId(self.writes.len());
        if !write.swaps {
            self.halves.entry(write.partition.clone()).or_default()[0] = Some(id);
        }
        self.by_output.insert(write.output_id.clone(), id);
        self.writes.push(write);
        id
    }

    /// Does nothing to a write that has ended. Returns whether it has finished.
    pub(crate) fn end(&mut self, id: WriteId, finishes: bool, now: Instant) -> bool {
        let write = &mut self.writes[id.0];
        if write.ended.is_none() {
            (write.ended, write.finished) = (Some(now), finishes);
            let halves = self.halves.entry(write.partition.clone()).or_default();
            match (finishes, write.swaps) {
                (false, _) => {}
                (true, false) => halves[1] = Some(id),
                (true, true) => *halves = [Some(id); 2],
            }
        }
        write.finished
    }

    pub(crate) fn renew(&mut self, id: WriteId, until: Instant) {
        let killed_at = &mut self.writes[id.0].killed_at;
        *killed_at = (*killed_at).max(Some(until));
    }

    /// Ends the writes whose lease has run out.
    pub(crate) fn kill_overdue(&mut self, shown: Instant, now: Instant) {
        for write in self.writes.iter_mut().filter(|write| write.ended.is_none()) {
            if let Some(at) = write.killed_at.filter(|at| *at < shown) {
                write.ended = Some((now - (shown - at)).max(write.began));
            }
        }
    }

    pub(crate) fn writes(&self) -> impl Iterator<Item = &Write> {
        self.writes.iter()
    }

    pub(crate) fn under_way(&self) -> impl Iterator<Item = &Write> {
        self.writes().filter(|write| write.ended.is_none())
    }

    pub(crate) fn id_of(&self, output_id: &str) -> Option<WriteId> {
        self.by_output.get(output_id).copied()
    }

    pub(crate) fn write_of(&self, output_id: &str) -> Option<&Write> {
        Some(&self.writes[self.id_of(output_id)?.0])
    }

    /// The one write that a partition holds, or `None` if it is empty or half rewritten.
    pub(crate) fn read(&self, partition: &Partition) -> Option<&Write> {
        let [first, second] = *self.halves.get(partition)?;
        first.filter(|_| first == second).map(|id| &self.writes[id.0])
    }
}
