//! `tidegate why`

use anyhow::{Result, anyhow};
use tidegate_engine::Selection;
use tidegate_insight::{
    Reader,
    view::{Cause, CauseKind, JobState, Label, Stretch, Why},
};
use tidegate_model::Instant;
use tidegate_store::Attribution;

use super::status::holder_line;
use crate::{
    backend::{Backend, Target},
    output::{Exit, Output, printable},
    words::{last_lines, one_line, quoted, seconds, section, signed, some_of, word},
};

const TAIL_LINES: usize = 6;
const NAMED: usize = 4;
const STRETCHES: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The job, or a pipeline for its whole run
    #[arg(value_name = "PIPELINE[.JOB]")]
    job: String,
    /// [default: the newest in which the job is still owed, or else the latest]
    #[arg(long, value_name = "P")]
    period: Option<String>,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: &Args, output: Output) -> Result<Exit> {
    let backend = args.target.open()?;
    let mut reader = backend.applied_reader()?;
    let selection = backend.select(&mut reader, &args.job, args.period.as_deref())?;
    let why = ask(&backend, &mut reader, &selection)?;
    output.result(&why, || {
        let past = timeline(&why, &reader);
        format!("{}{past}{}", present(&why, reader.now()), advice(&why, &backend))
    })?;
    Ok(Exit::Done)
}

pub fn ask(backend: &Backend, reader: &mut Reader, selection: &Selection) -> Result<Why> {
    let why = backend.block_on(reader.why(backend.store(), selection))?;
    let mut why = why.map_err(|unknown| anyhow!(unknown))?;
    let commands = why.causes.iter_mut().map(|cause| &mut cause.command).chain([&mut why.command]);
    commands.flatten().for_each(|command| *command = backend.with_flags(command));
    Ok(why)
}

/// The state and its causes.
pub fn present(why: &Why, now: Instant) -> String {
    let state = match why.state {
        _ if why.done => "has succeeded".into(),
        None => "has not opened".into(),
        Some(_) if why.label.job.is_none() => "has not succeeded".into(),
        Some(JobState::Succeeded) => {
            "has succeeded, but does not count until its inputs have".into()
        }
        Some(JobState::Failed) => "has failed".into(),
        Some(state) => format!("is {state}"),
    };
    let mut text = format!("{} {state}.\n", why.label);
    if why.early {
        text +=
            "It was started early, on part of its period's data, and runs again when it is due.\n";
    }
    if why.stale {
        text += "Its earlier result is out of date.\n";
    }
    if !why.missing_inputs.is_empty() {
        text += &format!("It is degraded: it went without {}.\n", why.missing_inputs.join(", "));
    }
    for entry in &why.by_hand {
        let actor = entry.actor.clone().unwrap_or_default();
        let by = Attribution { actor, at: entry.at, reason: entry.reason.clone() };
        text += &format!("{}, {}\n", one_line(&entry.text), signed(&by, now));
    }
    text += "\n";
    text.extend(why.causes.iter().map(|cause| self::cause(cause, why, now)));
    text.extend(
        why.more
            .iter()
            .map(|(kind, more)| format!("- and {more} more of the kind `{}`\n", word(kind))),
    );
    text + if why.causes.is_empty() { "" } else { "\n" }
}

fn cause(cause: &Cause, why: &Why, now: Instant) -> String {
    let mut text = format!("- {}\n", printable(&cause.text.replace('\n', " ")));
    if !cause.via.is_empty() {
        let name = |label: &Label| match label.period == why.label.period {
            true => label.target(),
            false => label.to_string(),
        };
        text += &format!("  It holds up {}.\n", some_of(cause.via.iter().rev().map(name), NAMED));
    }
    text.extend(
        cause
            .holders
            .iter()
            .take(NAMED)
            .map(|each| format!("  In the pool: {}\n", holder_line(each, now))),
    );
    text.extend(cause.log_tail.iter().map(|tail| quoted(&last_lines(tail, TAIL_LINES))));
    text
}

fn timeline(why: &Why, reader: &Reader) -> String {
    let mut lengths: Vec<_> = why.past.iter().map(|each| each.to - each.from).collect();
    lengths.sort_by_key(|length| std::cmp::Reverse(*length));
    let shortest = lengths.get(STRETCHES - 1).copied();
    let shown = why.past.iter().filter(|each| Some(each.to - each.from) >= shortest);
    let rows = |stretch: &Stretch| {
        let at = reader.when(&why.label.pipeline, stretch.from);
        let holders =
            stretch.holders.iter().map(|each| format!("{} ({})", each.label, seconds(each.held_s)));
        let holders = (holders.len() > 0).then(|| format!("  held by {}", some_of(holders, NAMED)));
        let same = stretch.label.period == why.label.period;
        let name = if same { stretch.label.target() } else { stretch.label.to_string() };
        let holders = holders.map(|line| vec![String::new(), String::new(), line]);
        [vec![at, name, one_line(&stretch.text)]].into_iter().chain(holders)
    };
    let part = if lengths.len() > STRETCHES { " (the longest parts)" } else { "" };
    section(&format!("Where the time went{part}"), shown.flat_map(rows).collect(), STRETCHES * 2)
}

/// Ends with the command to type.
pub fn advice(why: &Why, backend: &Backend) -> String {
    let mut by_lead = Vec::<(&str, Vec<&str>)>::new();
    for cause in &why.causes {
        let (Some(command), lead) = (cause.command.as_deref(), lead(cause)) else { continue };
        match by_lead.iter_mut().find(|(known, _)| *known == lead) {
            Some((_, commands)) if commands.contains(&command) => {}
            Some((_, commands)) => commands.push(command),
            None => by_lead.push((lead, vec![command])),
        }
    }
    let block = |lead: &str, commands: &[&str]| {
        let lines =
            commands.iter().take(NAMED).map(|command| format!("  {}\n", printable(command)));
        format!("{lead}:\n{}", lines.collect::<String>())
    };
    let in_hand = why.causes.iter().all(|cause| cause.kind == CauseKind::NotDue);
    match &by_lead[..] {
        [] if why.done || why.causes.iter().all(|cause| cause.kind == CauseKind::BeforeSince) => {
            String::new()
        }
        [] if backend.is_unattended() && !in_hand => block(
            "No `run` or `serve` is at work. In the project's folder, type",
            &[&backend.with_flags("tidegate serve")],
        ),
        [] => block(
            "Nothing needs repair. To wait for it, type",
            &[&backend.with_flags(&why.label.command("wait"))],
        ),
        // The most pressing comes last, next to the prompt.
        blocks => blocks.iter().rev().map(|(lead, commands)| block(lead, commands)).collect(),
    }
}

fn lead(cause: &Cause) -> &'static str {
    match cause.kind {
        _ if cause
            .command
            .as_deref()
            .is_some_and(|command| command.starts_with("tidegate post ")) =>
        {
            "Only if the data is complete and just its report is lacking, type"
        }
        CauseKind::UnfinishedSource => {
            "Only if that table is fit to be shown as it is, in every period, type"
        }
        CauseKind::Failed => "Once the cause of the failure is mended, type",
        CauseKind::Paused | CauseKind::Held | CauseKind::BackfillPaused => {
            "Once it may go on, type"
        }
        _ => "Type",
    }
}
