//! Why an attempt was ready and not released: who paused or held it, and who had the slots.

use std::collections::BTreeMap;

use tidegate_engine::{Command, EngineState};
use tidegate_model::{Instant, Millis, Name};
use tidegate_store::{
    AttemptRecord, Error, HoldTarget, LogEntry, Origin, RunId, Scan, Store, keys,
};

use super::past::{NOTABLE_WAIT, PastHolder, Stretch, StretchKind};
use crate::view::{Label, LogFilter, Reader, naming::label_of};

const MAX_RECORDS_PER_SCAN: usize = 20_000;
const MAX_COMMANDS: usize = 500;
/// An attempt that held a slot belongs to a run that opened, or was asked for, within this time.
const LOOK_BACK: Millis = Millis::days(2);

impl Reader {
    /// Splits the wait between ready and released into its pause or hold, and its time in line.
    pub(super) async fn trace_wait(
        &mut self,
        store: &impl Store,
        label: &Label,
        record: &AttemptRecord,
    ) -> Result<Vec<Stretch>, Error> {
        let (ready, released) = (record.ready_at, record.released_at);
        let filter = LogFilter {
            kinds: vec!["command".into()],
            until: Some(released),
            since: Some(ready - Millis::days(30)),
            pipeline: None,
        };
        let parse =
            |entry: LogEntry| Some((serde_json::from_value(entry.body.clone()).ok()?, entry));
        let log = self.search_log(store, &filter, MAX_COMMANDS).await?;
        let commands: Vec<(Command, _)> = log.into_iter().rev().filter_map(parse).collect();
        let held =
            last_restraint(self.engine(), record, &commands).filter(|(_, to, _)| *to > ready);
        let (held_from, held_to) = held
            .as_ref()
            .map_or((released, released), |(from, to, _)| (ready.max(*from), released.min(*to)));
        let mut stretches = Vec::new();
        for span in [(ready, held_from), (held_to, released)] {
            if span.1 - span.0 >= NOTABLE_WAIT {
                let others = self.attempts_around(store, record, span, &commands).await?;
                stretches.push(time_in_line(self.engine(), label, record, span, &others));
            }
        }
        let held = held.filter(|_| held_from < held_to);
        stretches.extend(
            held.map(|(.., what)| {
                Stretch::new(StretchKind::Held, label, (held_from, held_to), &what)
            }),
        );
        stretches.sort_by_key(|stretch| stretch.from);
        Ok(stretches)
    }

    /// Records are kept by period, so it reads the periods that could have been at work in `span`.
    async fn attempts_around(
        &mut self,
        store: &impl Store,
        record: &AttemptRecord,
        span: (Instant, Instant),
        commands: &[(Command, LogEntry)],
    ) -> Result<Vec<AttemptRecord>, Error> {
        let mut found = BTreeMap::new();
        let shares = |job: &tidegate_model::Job| {
            job.uses.iter().any(|(pool, _)| record.uses.iter().any(|(own, _)| own == pool))
        };
        let recent = commands.iter().filter(|(_, entry)| entry.at >= span.0 - LOOK_BACK);
        let mut asked: Vec<_> = recent.filter_map(|(command, _)| periods_of(command)).collect();
        asked.push((record.run.start, record.run.start));
        let backfills =
            self.engine().controls().backfills.iter().filter(|each| each.by.at <= span.1);
        asked.extend(backfills.map(|each| (each.spec.from, each.cursor)));
        for pipeline in
            self.project().clone().pipelines.iter().filter(|each| each.jobs.iter().any(shares))
        {
            let Ok(calendar) = self.calendar(&pipeline.name) else { continue };
            let around =
                |(from, to): (Instant, Instant)| (calendar.first_ending_after(from).start, to);
            let live =
                (calendar.last_ended_by(span.0 - LOOK_BACK - pipeline.start_after).start, span.1);
            for (from, to) in merged(asked.iter().copied().map(around).chain([live]).collect()) {
                let scan = Scan {
                    from: Some(from.whole_second().to_string()),
                    to: Some(format!("{}$", to.whole_second())),
                    limit: Some(MAX_RECORDS_PER_SCAN),
                    descending: true,
                    ..Scan::partition(keys::attempts(&pipeline.name))
                };
                found.extend(self.json_rows::<AttemptRecord>(store, scan).await?);
            }
        }
        Ok(found.into_values().collect())
    }
}

/// The pause or hold of an attempt's job that ended last: from when, to when, and in words.
fn last_restraint(
    engine: &EngineState,
    record: &AttemptRecord,
    commands: &[(Command, LogEntry)],
) -> Option<(Instant, Instant, String)> {
    let run = engine.run(&record.run)?;
    let job = run.outline.job(*run.outline.find(&record.job).first()?);
    let concerns = |target: &HoldTarget| match target {
        HoldTarget::Job(held) => held.names(&record.run.pipeline, job),
        HoldTarget::Pool(pool) => record.uses.iter().any(|(used, _)| used == pool),
    };
    let why_not_queued = |(place, (command, entry)): (usize, &(Command, LogEntry))| {
        let (lifts, until, what) = match command {
            Command::Pause(name) if *name == record.run.pipeline => {
                (Command::Resume(name.clone()), None, "paused")
            }
            Command::Hold { target, until } if concerns(target) => {
                (Command::Unhold(target.clone()), *until, "held")
            }
            Command::PauseBackfill(name)
                if run.opening.origin == Origin::Backfill(name.clone()) =>
            {
                (Command::ResumeBackfill(name.clone()), None, "in a backfill paused")
            }
            _ => return None,
        };
        let lifted =
            commands[place..].iter().find(|(later, _)| *later == lifts).map(|(_, entry)| entry.at);
        let reason = entry.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let what = format!("{what} by {}{reason}", entry.actor.as_deref().unwrap_or("someone"));
        Some((entry.at, lifted.into_iter().chain(until).min()?, what))
    };
    commands
        .iter()
        .enumerate()
        .filter_map(why_not_queued)
        .max_by_key(|(from, to, _)| (*to, std::cmp::Reverse(*from)))
}

/// Blames the job's pool that others held for most of `span`, if they did for half of it.
fn time_in_line(
    engine: &EngineState,
    label: &Label,
    record: &AttemptRecord,
    (from, to): (Instant, Instant),
    others: &[AttemptRecord],
) -> Stretch {
    let ended = others
        .iter()
        .map(|each| (&each.run, &each.job, &each.uses, each.released_at, each.finished_at));
    let live = engine
        .attempts()
        .iter()
        .map(|each| (&each.id.run, &each.id.job, &each.uses, each.released_at, engine.now()));
    let overlapping: Vec<_> =
        ended.chain(live).filter(|(.., start, end)| *start < to && *end > from).collect();
    let held = |(pool, _): &(Name, u32)| {
        let holders =
            overlapping.iter().filter(|(_, _, uses, ..)| uses.iter().any(|(used, _)| used == pool));
        let holders: Vec<_> = holders
            .map(|(run, job, _, start, end)| (*run, *job, (from.max(*start), to.min(*end))))
            .collect();
        let spans = merged(holders.iter().map(|(.., span)| *span).collect());
        (spans.iter().map(|(start, end)| (*end - *start).0).sum::<i64>(), pool.clone(), holders)
    };
    let busiest = record.uses.iter().map(held).max_by_key(|(covered, ..)| *covered);
    let Some((_, pool, mut holders)) = busiest.filter(|(covered, ..)| covered * 2 >= (to - from).0)
    else {
        return Stretch::new(
            StretchKind::Ready,
            label,
            (from, to),
            "ready, with no scheduler at work on it",
        );
    };
    holders.sort_by_key(|(.., (start, end))| *start - *end);
    let holder = |(run, job, (start, end)): (&RunId, &Name, (Instant, Instant))| PastHolder {
        label: label_of(engine, run, Some(job)),
        held_s: (end - start).as_seconds_f64(),
    };
    let stretch =
        Stretch::new(StretchKind::Pool, label, (from, to), &format!("waiting for the pool {pool}"));
    Stretch { pool: Some(pool), holders: holders.into_iter().map(holder).collect(), ..stretch }
}

/// The first and last start of the periods that a command set to work.
fn periods_of(command: &Command) -> Option<(Instant, Instant)> {
    match command {
        Command::Start(run) | Command::StartEarly(run) => Some((run.start, run.start)),
        Command::Rerun { selection, .. } => Some((selection.run.start, selection.run.start)),
        Command::Run(runs) | Command::RunEarly(runs) => {
            let starts = || runs.iter().map(|run| run.start);
            starts().min().zip(starts().max())
        }
        _ => None,
    }
}

/// The same time, as spans that do not overlap.
fn merged(mut spans: Vec<(Instant, Instant)>) -> Vec<(Instant, Instant)> {
    spans.sort();
    spans.dedup_by(|next, kept| {
        let joins = next.0 <= kept.1;
        kept.1 = if joins { kept.1.max(next.1) } else { kept.1 };
        joins
    });
    spans
}
