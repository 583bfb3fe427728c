//! `tidegate policy` and `tidegate exec`, and launched jobs on a laptop.

#[path = "../common/mod.rs"]
mod common;
mod exec;
mod laptop;
mod policy;
mod restart;
