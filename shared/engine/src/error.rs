//! Why a request names something that cannot be used.

use tidegate_model::{Name, name};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    #[error("no pipeline named `{pipeline}`: nothing has been applied yet")]
    NothingApplied { pipeline: Name },
    #[error("{}", name::unknown("pipeline", .pipeline, .known.iter().map(Name::as_str)))]
    UnknownPipeline { pipeline: Name, known: Vec<Name> },
    #[error("the pipeline `{pipeline}` is now called `{current}`")]
    Renamed { pipeline: Name, current: Name },
    #[error("the pipeline `{pipeline}` is missing from the project; apply one that has it")]
    MissingPipeline { pipeline: Name },
    #[error(
        "{pipeline} {period} does not end until {end}, so its data is not complete; with --early it \
         runs now, and again when it is due"
    )]
    NotEnded { pipeline: Name, period: String, end: String },
    #[error("baseline {pipeline}.{baseline} has no such open incident")]
    NoOpenIncident { pipeline: Name, baseline: Name },
}
