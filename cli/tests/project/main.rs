//! The commands that work on a project's files alone.

#[path = "../common/mod.rs"]
mod common;

mod describe;
mod start;
mod subfolders;
mod unopened;
mod validate;

const HOURLY: &str = "pipeline: clicks\nschedule: hourly\njobs:\n  collect: {run: x}\n  end: {run: x, needs: collect}\n";
