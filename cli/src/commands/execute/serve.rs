//! `tidegate serve`: the scheduler and its workers, continuously, on the embedded store.

use std::path::PathBuf;

use anyhow::Result;
use tidegate_engine::Releases;
use tidegate_insight::drift;
use tidegate_local::now;
use tidegate_model::Millis;

use super::host::{Host, Options, Progress};
use crate::{
    flags::Slots,
    output::{Exit, Output},
};

#[derive(clap::Args)]
#[command(mut_arg("slots", |slots| slots.requires("path")))]
pub struct Args {
    /// A project to apply first, whose folder commands run in [default: what was last applied,
    /// in the working directory]
    path: Option<PathBuf>,
    #[command(flatten)]
    slots: Slots,
    /// How long running jobs may take to finish after SIGTERM or Ctrl-C
    #[arg(long, value_name = "DURATION", default_value = super::DEFAULT_GRACE)]
    grace: Millis,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let loaded = args.path.map(|path| args.slots.load(&path)).transpose()?;
    let work = loaded.as_ref().map_or(".".into(), |loaded| loaded.folder.clone());
    let mut host = Host::open(&args.options, work, Progress::log(output), "serve")?;
    if let Some(loaded) = loaded {
        host.apply(&loaded.project, true)?;
    }
    host.keep_rehearsals_apart()?;
    host.settle()?;
    host.progress.say(&greeting(&host)?);
    host.release(Releases::All);
    // Chores come after the first turn, so that a `serve` that is restarted often does them too.
    let mut chores_at = now();
    while !host.work(Some(chores_at))? {
        chores_at = now() + drift::CHECK_EVERY;
        host.check_drift();
        if let Ok(reader) = host.reader() {
            host.tidy(reader.project().settings.retention);
        }
    }
    if host.running() > 0 {
        let grace = args.grace;
        host.progress
            .say(&format!("Giving running jobs {grace} to finish; signal again to stop them"));
    }
    host.wind_down(args.grace)?;
    let summary = serde_json::json!({ "succeeded": host.progress.succeeded });
    output.result(&summary, || "Stopped".into())?;
    Ok(Exit::Done)
}

fn greeting(host: &Host) -> Result<String> {
    let (reader, folder) = (host.reader()?, host.folder.path().display());
    Ok(match reader.version() {
        Some(version) => format!("Serving version {} from {folder}; Ctrl-C stops", version.number),
        None => format!("Serving {folder}, which has no pipelines until `tidegate apply PATH`"),
    })
}
