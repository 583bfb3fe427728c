//! Situations in which schedulers hurt their users, each with the right outcome.

mod alerts;
mod continuity;
mod dependencies;
mod early;
mod external;
mod external_times;
mod failures;
mod formats;
mod imports;
mod incidents;
mod inputs;
mod look_backs;
mod overlap;
mod remedies;
mod repair;
mod slots;
mod stopping;
mod storage;
mod stuck;
mod time;
mod timeline;
mod unopened;
mod versions;
mod views;
mod world;
