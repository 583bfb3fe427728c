//! One module for each service.

mod athena;
mod batch;
mod container;
mod ecs;
mod glue;
mod http;
mod lambda;
mod power_bi;
mod publish;
mod quicksight;
mod redshift;
mod step_function;
mod tableau;

use tidegate_model::Millis;

/// How long a service may deny knowing a run that it has just accepted.
const LISTING_DELAY: Millis = Millis::minutes(5);
/// What a service is told when its run is stopped.
const STOP_REASON: &str = "Tidegate ended the attempt: it timed out, was cancelled or lost a race";
