//! Where a past run's time went, along the chain of jobs that decided its end.

use std::collections::{BTreeMap, BTreeSet};

use tidegate_model::{Instant, Millis, Name};

use super::JobRun;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub released: Instant,
    pub started: Option<Instant>,
    pub ended: Option<Instant>,
}

/// What is recorded about one job.
#[derive(Clone, Debug)]
pub struct Trace {
    pub job: JobRun,
    /// Places among the traces.
    pub inputs: Vec<usize>,
    pub pools: Vec<Name>,
    /// When nothing but a slot last came to be missing, before its first attempt.
    pub ready: Option<Instant>,
    /// Oldest first. An external job has none.
    pub attempts: Vec<Attempt>,
    pub succeeded: Option<Instant>,
    /// Its cost.
    pub usual: Millis,
}

/// A run and what went on around it.
#[derive(Clone, Debug)]
pub struct Past {
    /// Time before this is not counted.
    pub opened: Instant,
    /// Where unfinished work is counted to.
    pub now: Instant,
    pub traces: Vec<Trace>,
}

/// A job that held a slot which another was waiting for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub job: JobRun,
    pub pool: Name,
    pub held: Millis,
}

/// The time between the end of the previous job on the chain and the end of this one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Part {
    /// A place among the traces.
    pub trace: usize,
    /// For an external job, a pause, a hold or the previous run.
    pub input: Millis,
    pub slots: Millis,
    /// Released, but not yet taken.
    pub worker: Millis,
    /// From the first attempt's start to the last one's release, or from a failure on.
    pub retries: Millis,
    pub usual: Millis,
    /// Beyond its usual runtime.
    pub slow: Millis,
    /// Longest first.
    pub holders: Vec<Holder>,
}

/// The parts add up to the time from the opening to `end`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    pub end: Instant,
    pub parts: Vec<Part>,
}

impl Split {
    pub fn total(&self, of: impl Fn(&Part) -> Millis) -> Millis {
        self.parts.iter().map(of).sum()
    }
}

/// Explains the time that the last of `goals` took.
pub fn split(past: &Past, goals: &[usize]) -> Split {
    let mut cursor = past.opened;
    let mut parts: Vec<_> =
        chain(past, goals).into_iter().map(|trace| part(past, trace, &mut cursor)).collect();
    name_holders(past, &mut parts);
    Split { end: cursor, parts }
}

fn chain(past: &Past, goals: &[usize]) -> Vec<usize> {
    let end = |trace: &usize| past.traces[*trace].succeeded.unwrap_or(past.now);
    let (mut chain, mut seen) = (Vec::new(), BTreeSet::new());
    let mut next = goals.iter().copied().max_by_key(end);
    while let Some(trace) = next.filter(|trace| end(trace) > past.opened && seen.insert(*trace)) {
        chain.push(trace);
        // An input that ended after the last release was optional, or has been redone since.
        let left = past.traces[trace].attempts.last().map_or(end(&trace), |last| last.released);
        let inputs = past.traces[trace].inputs.iter().copied();
        next = inputs.filter(|input| end(input) <= left).max_by_key(end);
    }
    chain.reverse();
    chain
}

fn part(past: &Past, place: usize, cursor: &mut Instant) -> Part {
    let trace = &past.traces[place];
    let end = trace.succeeded.unwrap_or(past.now);
    let mut until = |at: Instant| {
        let length = (at.min(end) - *cursor).max(Millis::ZERO);
        *cursor = *cursor + length;
        length
    };
    let mut part = Part { trace: place, ..Part::default() };
    let released = trace.attempts.first().map_or(end, |first| first.released);
    part.input = until(trace.ready.unwrap_or(released).min(released));
    part.slots = until(released);
    if let (Some(first), Some(last)) = (trace.attempts.first(), trace.attempts.last()) {
        part.worker = until(first.started.unwrap_or(first.released));
        let failed = trace.succeeded.is_none() && last.ended.is_some();
        part.retries = until(if failed { end } else { last.released });
        part.worker += until(last.started.unwrap_or(last.released));
        let ran = until(end);
        part.usual = ran.min(trace.usual);
        part.slow = ran - part.usual;
    }
    part
}

/// The waits of a chain do not overlap, so one pass over the attempts serves them all.
fn name_holders(past: &Past, parts: &mut [Part]) {
    let wait = |(place, part): (usize, &Part)| {
        let trace = &past.traces[part.trace];
        let released = trace.attempts.first().map(|first| first.released);
        let to = released.or(trace.succeeded).unwrap_or(past.now);
        (part.slots > Millis::ZERO).then_some((to - part.slots, to, place))
    };
    let waits: Vec<_> = parts.iter().enumerate().filter_map(wait).collect();
    let mut held = BTreeMap::<(usize, &JobRun, &Name), Millis>::new();
    for other in &past.traces {
        for attempt in &other.attempts {
            let (taken, freed) = (attempt.released, attempt.ended.unwrap_or(past.now));
            let first = waits.partition_point(|(_, to, _)| *to <= taken);
            for &(from, to, place) in waits[first..].iter().take_while(|(from, ..)| *from < freed) {
                let wanted = &past.traces[parts[place].trace].pools;
                for pool in other.pools.iter().filter(|pool| wanted.contains(pool)) {
                    *held.entry((place, &other.job, pool)).or_default() +=
                        freed.min(to) - taken.max(from);
                }
            }
        }
    }
    for ((place, job, pool), held) in held {
        parts[place].holders.push(Holder { job: job.clone(), pool: pool.clone(), held });
    }
    for part in parts {
        // If nobody held the pool, it was a pause, a hold or the previous run that kept the job back.
        if part.holders.is_empty() {
            part.input += std::mem::take(&mut part.slots);
        }
        part.holders.sort_by_key(|holder| std::cmp::Reverse(holder.held));
    }
}
