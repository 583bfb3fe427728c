//! `tidegate schema`: prints the JSON Schema of a file or a message.

use anyhow::Result;
use tidegate_model::{
    Alert, Release, Report,
    project::{PipelineKeys, SharedKeys},
    schema,
};

use crate::output::{Exit, Output};

#[derive(clap::Args)]
pub struct Args {
    /// What the schema describes
    #[arg(default_value = "pipeline")]
    of: Subject,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    /// A pipeline file
    Pipeline,
    /// tidegate.yaml
    Shared,
    /// What jobs publish to the events topic
    Event,
    /// A released job, as its consumer receives it
    Job,
    /// What the alerts topic sends to queues and functions
    Alert,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let schema = match args.of {
        Subject::Pipeline => schema::of::<PipelineKeys>(),
        Subject::Shared => schema::of::<SharedKeys>(),
        Subject::Event => schema::of::<Report>(),
        Subject::Job => schema::of::<Release>(),
        Subject::Alert => schema::of::<Alert>(),
    };
    output.finish(&schema, || format!("{schema:#}"))
}
