//! `tidegate policy`: prints the IAM policy or the EventBridge pattern that a project needs.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tidegate_launch::{
    event_pattern,
    policy::{Location, Permissions},
};

use tidegate_model::{Name, name, runner::DEFAULT_RUNNER};

use crate::{
    output::{Exit, Output, note},
    project,
};

#[derive(clap::Args)]
pub struct Args {
    /// The project: a file or a folder
    #[arg(default_value = ".")]
    path: PathBuf,
    #[command(flatten)]
    vars: project::Vars,
    /// The stack's region, for resources that are named without one
    #[arg(long, default_value = "*")]
    region: String,
    /// The stack's account id, for resources that are named without one
    #[arg(long, default_value = "*")]
    account: String,
    /// Print the EventBridge pattern that carries the events of bound external jobs instead
    #[arg(long, conflicts_with_all = ["region", "account"])]
    events: bool,
    /// Print instead what the workers of this runner need, to read the secrets in its jobs' `env`
    #[arg(long, value_name = "NAME", conflicts_with = "events")]
    runner: Option<String>,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let Args { region, account, .. } = &args;
    let is_account = account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit());
    ensure!(
        is_account || account == "*",
        "--account {account} is not an AWS account id, which has 12 digits"
    );
    let is_region =
        region.contains('-') && region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    ensure!(
        is_region || region == "*",
        "--region {region} is not an AWS region, which looks like eu-west-1"
    );
    let project::Loaded { project, runners, .. } = project::load(&args.path, &args.vars)?;
    let location = Location::new(region, account);
    let document = if args.events {
        event_pattern(&project).context("no job is bound to Glue, Batch, Step Functions or S3")?
    } else if let Some(runner) = &args.runner {
        let known = || runners.keys().map(Name::as_str).chain([DEFAULT_RUNNER]);
        ensure!(known().any(|it| it == runner), name::unknown("runner", runner, known()));
        policy("this runner", &Permissions::of_runner(&project, runner, location))
    } else {
        policy("the launcher", &Permissions::of(&project, location))
    };
    output.finish(&document, || format!("{document:#}"))
}

/// Notes go to standard error, so that standard output can go straight to IAM.
fn policy(whose: &str, permissions: &Permissions) -> Value {
    if permissions.is_empty() {
        note(format_args!("note: {whose} needs no permissions for this project"));
    }
    if !permissions.hosts.is_empty() {
        let hosts: Vec<_> = permissions.hosts.iter().map(String::as_str).collect();
        note(format_args!("note: the stack's AllowedHosts must include {}", hosts.join(",")));
    }
    for line in &permissions.notes {
        note(format_args!("note: {line}"));
    }
    permissions.policy()
}
