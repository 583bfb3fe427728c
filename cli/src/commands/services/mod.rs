//! Commands for jobs that run on other services.

pub mod exec;
pub mod policy;
