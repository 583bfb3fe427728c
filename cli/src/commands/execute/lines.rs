//! One line for each thing that happens to an attempt.

use console::{Color, style};
use tidegate_engine::TargetFlags;
use tidegate_local::runner::job_name;
use tidegate_model::{Alert, Millis, Release, Report, Status};
use tidegate_store::{AttemptRecord, Outcome};

use crate::{output::printable, words::prefixed};

pub fn name(release: &Release) -> String {
    label(&release.pipeline, &job_name(release), &release.period, release.attempt)
}

fn label(pipeline: &str, job: &str, period: &str, attempt: u32) -> String {
    let attempt = if attempt > 1 { format!(" (attempt {attempt})") } else { String::new() };
    format!("{pipeline}.{job} {period}{attempt}")
}

fn line(word: &str, colour: Color, text: &str) -> String {
    format!("{} {}", style(format!("{word:<9}")).fg(colour), printable(&text.replace('\n', " ")))
}

/// For processes that run for days.
pub fn timed(line: &str) -> String {
    let second = tidegate_local::now().whole_second();
    format!("{}  {line}", style(second).dim())
}

pub fn started(release: &Release) -> String {
    line("started", Color::Cyan, &(name(release) + &release.params.mention()))
}

pub fn dropped(release: &Release, reason: &str) -> String {
    line("dropped", Color::Yellow, &format!("{}: {reason}", name(release)))
}

/// What a worker saw. Whether it counts is for the scheduler to say.
pub fn reported(release: &Release, report: &Report) -> String {
    let outcome = match report.status {
        Status::Succeeded => Outcome::Succeeded,
        Status::Empty => Outcome::Empty,
        Status::Failed => Outcome::Failed,
        Status::Started | Status::Returned => Outcome::Returned,
    };
    let runtime = report.finished_at.zip(report.started_at).map(|(end, start)| end - start);
    outcome_line(outcome, name(release), runtime, report.message.as_deref())
}

pub fn ended(record: &AttemptRecord, period: &str) -> String {
    let name = label(&record.run.pipeline, &record.job, period, record.attempt);
    let mut line = outcome_line(record.outcome, name, record.runtime(), record.message.as_deref());
    if record.served_by.is_some() {
        line += ", with another period's attempt";
    }
    if record.outcome == Outcome::Succeeded && !record.missing_inputs.is_empty() {
        line += &format!(", degraded: without {}", record.missing_inputs.join(", "));
    }
    line
}

fn outcome_line(
    outcome: Outcome,
    mut text: String,
    runtime: Option<Millis>,
    message: Option<&str>,
) -> String {
    let (word, colour, message) = match outcome {
        Outcome::Succeeded => ("succeeded", Color::Green, message),
        Outcome::Empty => ("empty", Color::Green, message),
        Outcome::Failed => ("failed", Color::Red, message),
        _ if outcome.is_failure() => ("failed", Color::Red, message.or(Some(outcome.describe()))),
        _ => ("stopped", Color::Yellow, Some(outcome.describe())),
    };
    // The end of an attempt whose host was killed is only when the next host noticed.
    let runtime = runtime.filter(|_| outcome != Outcome::Returned);
    text += &prefixed(" after ", runtime.map(Millis::rounded));
    text += &prefixed(": ", message);
    line(word, colour, &text)
}

pub fn alert(alert: &Alert, target_flags: &TargetFlags) -> String {
    let next = alert
        .command
        .as_ref()
        .map(|command| format!(" (see `{}`)", target_flags.apply_to(command)));
    let blocks = prefixed(". ", alert.blocks());
    let text = format!("{}: {}{}{blocks}", alert.kind, alert.summary, next.unwrap_or_default());
    line("alert", Color::Magenta, &text)
}
