//! One job in one run: its state, its dependency counters, and their packed form.

use tidegate_model::{Instant, Job, Millis};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// An input has not ended.
    #[default]
    Waiting,
    /// Waits for a slot or, if it is external, for its report.
    Ready,
    Running,
    /// Due again at `since`.
    Retrying,
    Succeeded,
    Failed,
    /// Every input has ended, and one of them badly.
    Blocked,
    /// An external job past its timeout. A late report still counts.
    Overdue,
    Cancelled,
    Skipped,
    /// Out of date, and left so until someone reruns it.
    Stale,
}

/// The stored number of each state is its place here.
const STATES: [State; 11] = {
    use State::*;
    [
        Waiting, Ready, Running, Retrying, Succeeded, Failed, Blocked, Overdue, Cancelled, Skipped,
        Stale,
    ]
};

/// A job's state as its dependants see it: still to come, a valid success, or ended without one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    Pending,
    #[default]
    Good,
    Bad,
}

/// The stored number of each verdict is its place here.
const VERDICTS: [Verdict; 3] = [Verdict::Good, Verdict::Pending, Verdict::Bad];

/// Unmet inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    pub pending: u32,
    pub bad: u32,
}

impl Counter {
    pub fn of(verdicts: impl IntoIterator<Item = Verdict>) -> Self {
        let mut counter = Self::default();
        verdicts.into_iter().for_each(|verdict| counter.shift(Verdict::Good, verdict));
        counter
    }

    /// One input has changed its verdict.
    pub fn shift(&mut self, from: Verdict, to: Verdict) {
        for (count, counted) in
            [(&mut self.pending, Verdict::Pending), (&mut self.bad, Verdict::Bad)]
        {
            *count = (*count + u32::from(to == counted)).saturating_sub(u32::from(from == counted));
        }
    }

    fn verdict(self, other: Self) -> Verdict {
        match (self.pending + other.pending, self.bad + other.bad) {
            (0, 0) => Verdict::Good,
            (0, _) => Verdict::Bad,
            _ => Verdict::Pending,
        }
    }
}

/// One job in one run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cell {
    pub state: State,
    /// When the wait began; while retrying, when it ends; or when the job was passed over. Counted
    /// from the run's opening.
    pub since: Millis,
    pub needs: Counter,
    pub links: Counter,
    /// The number of the latest attempt. It never goes back.
    pub attempts: u32,
    /// Failed attempts in this generation.
    pub failures: u32,
    pub generation: u32,
    /// The attempt whose result was accepted; 0 with none, as after `mark-done`.
    pub accepted: u32,
    /// Attempts up to this one are in the pipeline's runtimes.
    pub recorded: u32,
    /// It had run, its result became out of date, and it has not succeeded since.
    pub stale: bool,
    pub degraded: bool,
    pub has_output: bool,
    /// An attempt whose result will not count may still be writing, so nothing may follow the job.
    pub stopping: bool,
    /// An external success that has yet to be compared with the times of its inputs.
    pub unchecked: bool,
    /// A tick ended its last attempt, and no input has changed since. So that attempt's success,
    /// if it was only delayed, can still count.
    pub awaits_late_result: bool,
    /// For a BI import that has its own inputs and has not begun: whether the last attempt of each
    /// of its sources, in any period, was finished.
    pub sources: Verdict,
    /// Which of the run's `params` a command has set for its coming attempts, counted from 1.
    pub params: u32,
    /// It has succeeded with nothing to do, whether or not it ran.
    pub empty: bool,
    /// An earlier generation may have written rows for this period, or someone has asked for it to
    /// run. So it runs even if its inputs are empty.
    pub has_data: bool,
    /// Only `redo_last` has withdrawn its result, and nothing has gone wrong with that redo. So its
    /// period still counts towards `complete_through`.
    pub still_complete: bool,
    /// A ready BI import that waits for more periods of its batch.
    pub awaits_batch: bool,
    /// Its last attempt to end did not finish its work.
    pub broke_off: bool,
}

impl Cell {
    pub fn own_inputs(&self) -> Verdict {
        self.needs.verdict(self.links)
    }

    pub fn inputs(&self) -> Verdict {
        match self.own_inputs() {
            Verdict::Good => self.sources,
            unmet => unmet,
        }
    }

    pub fn verdict(&self, job: &Job) -> Verdict {
        match self.state {
            _ if self.stopping => Verdict::Pending,
            State::Waiting | State::Ready | State::Running | State::Retrying => Verdict::Pending,
            // These jobs can succeed while an input has not. Their dependants must still wait for
            // that input.
            State::Succeeded if self.accepted > 0 && (job.always || job.is_external()) => {
                match self.inputs() {
                    Verdict::Good if self.unchecked => Verdict::Pending,
                    inputs => inputs,
                }
            }
            State::Succeeded => Verdict::Good,
            _ => Verdict::Bad,
        }
    }

    /// Whether it has used its inputs, so that a change in them makes it stale.
    pub fn has_begun(&self) -> bool {
        matches!(self.state, State::Running | State::Succeeded | State::Failed | State::Stale)
    }

    /// Whether it has a success of its own, valid or not, as opposed to being marked done.
    pub fn has_result(&self) -> bool {
        self.state == State::Succeeded && self.accepted > 0
    }

    pub fn is_marked_done(&self) -> bool {
        self.state == State::Succeeded && self.accepted == 0 && !self.empty
    }

    /// Whether it is empty without having run.
    pub fn is_passed_over(&self) -> bool {
        self.empty && self.accepted == 0
    }

    /// Whether it counts towards `complete_through`. A success in an early run does not.
    pub fn is_complete(&self, job: &Job, is_early: bool) -> bool {
        self.is_skipped()
            || (!is_early && (self.still_complete || self.verdict(job) == Verdict::Good))
    }

    /// Whether it has succeeded, or someone has decided that it need not.
    pub fn is_settled(&self) -> bool {
        matches!(self.state, State::Succeeded | State::Skipped | State::Cancelled)
    }

    /// Whether a look-back passes over it.
    pub fn is_skipped(&self) -> bool {
        self.state == State::Skipped && !self.stopping
    }

    /// Whether it has not begun, and will once its inputs and a slot allow.
    pub fn is_due(&self) -> bool {
        matches!(self.state, State::Waiting | State::Ready | State::Retrying | State::Blocked)
    }

    pub fn is_busy(&self, job: &Job) -> bool {
        matches!(self.state, State::Ready | State::Running | State::Retrying) && !job.is_external()
    }

    pub fn since_at(&self, opened_at: Instant) -> Instant {
        opened_at + self.since
    }

    fn fields(&self) -> [u64; FIELDS] {
        let state = STATES.iter().position(|state| *state == self.state).unwrap_or(0) as u64;
        let sources = VERDICTS.iter().position(|verdict| *verdict == self.sources).unwrap_or(0);
        let flags = [self.stale, self.degraded, self.has_output, self.stopping, self.unchecked];
        let higher = [
            self.awaits_late_result,
            self.empty,
            self.has_data,
            self.still_complete,
            self.awaits_batch,
            self.broke_off,
        ];
        let bits = |above: u64, flags: &[bool]| {
            flags.iter().rev().fold(above, |bits, flag| bits << 1 | u64::from(*flag))
        };
        let flags = bits(sources as u64 | bits(0, &higher) << 2, &flags);
        [
            state | flags << 4,
            self.since.0.max(0).unsigned_abs(),
            self.needs.pending.into(),
            self.links.pending.into(),
            self.attempts.into(),
            self.accepted.into(),
            self.recorded.into(),
            self.needs.bad.into(),
            self.links.bad.into(),
            self.failures.into(),
            self.generation.into(),
            self.params.into(),
        ]
    }

    fn from_fields(fields: [u64; FIELDS]) -> Option<Self> {
        let count =
            |field: usize| u32::try_from(fields[field]).ok().filter(|count| *count < 1 << 30);
        let flag = |bit: u32| fields[0] >> (4 + bit) & 1 == 1;
        Some(Self {
            state: *STATES.get((fields[0] & 0xf) as usize)?,
            since: Millis(fields[1].try_into().ok()?),
            needs: Counter { pending: count(2)?, bad: count(7)? },
            links: Counter { pending: count(3)?, bad: count(8)? },
            attempts: count(4)?,
            accepted: count(5)?,
            recorded: count(6)?,
            failures: count(9)?,
            generation: count(10)?,
            params: count(11)?,
            stale: flag(0),
            degraded: flag(1),
            has_output: flag(2),
            stopping: flag(3),
            unchecked: flag(4),
            sources: *VERDICTS.get((fields[0] >> 9 & 0b11) as usize)?,
            awaits_late_result: flag(7),
            empty: flag(8),
            has_data: flag(9),
            still_complete: flag(10),
            awaits_batch: flag(11),
            broke_off: flag(12),
        })
    }
}

const FIELDS: usize = 12;
/// At about seven bytes a job, a page costs one write unit.
pub const CELLS_PER_PAGE: usize = 128;

/// Per cell: a mask of its fields that are not zero, and then those fields.
pub fn pack_cells(cells: &[Cell]) -> Vec<u64> {
    let mut numbers = Vec::with_capacity(cells.len() * 6);
    for fields in cells.iter().map(Cell::fields) {
        numbers.push(fields.iter().rev().fold(0, |mask, field| mask << 1 | u64::from(*field != 0)));
        numbers.extend(fields.into_iter().filter(|field| *field != 0));
    }
    numbers
}

pub fn unpack_cells(numbers: Vec<u64>) -> Option<Vec<Cell>> {
    let mut numbers = numbers.into_iter();
    let mut cells = Vec::new();
    while let Some(mask) = numbers.next() {
        let mut fields = [0; FIELDS];
        for (_, field) in fields.iter_mut().enumerate().filter(|(bit, _)| mask >> bit & 1 == 1) {
            *field = numbers.next()?;
        }
        cells.push(Cell::from_fields(fields)?);
    }
    Some(cells)
}
