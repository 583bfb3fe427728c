//! One attempt during one step of the launcher: its names, its deadline and its parameters.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tidegate_model::{
    Instant, Millis, Release,
    launch::{Launch, Template},
    message::{FillError, Work},
};

use crate::{
    Context, Error,
    remote::{Answer, Fault, Run, Started, pruned},
};

/// Stands for the token wherever others can see it. A retry or a rerun has another.
pub(crate) fn digest(release: &Release) -> String {
    hex::encode(&Sha256::digest(&release.token)[..16])
}

pub(crate) fn deadline(release: &Release) -> Instant {
    release.released_at + Millis::from_seconds_f64(release.timeout_s)
}

pub(crate) struct Attempt {
    pub context: Arc<Context>,
    pub release: Release,
    pub launch: Launch,
    pub now: Instant,
    /// Every spelling of the secrets read so far. No report or log line may contain one.
    pub secrets: RefCell<Vec<String>>,
}

impl Attempt {
    pub fn new(context: Arc<Context>, release: &Release, now: Instant) -> Result<Self, Error> {
        let Work::Launch(launch) = &release.work else {
            return Err(Error::NotLaunched(format!("{}.{}", release.pipeline, release.job)));
        };
        Ok(Self {
            context,
            release: release.clone(),
            launch: launch.clone(),
            now,
            secrets: RefCell::default(),
        })
    }

    /// The remote run's name: 64 characters at most, which every service accepts.
    pub fn name(&self) -> String {
        let label = format!("{}-{}", self.release.pipeline, self.release.job);
        let label: String = label
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c))
            .take(22)
            .collect();
        format!("tidegate-{label}-{}", digest(&self.release))
    }

    /// Identifies the attempt, for a job or a subscriber to read.
    pub fn identity(&self) -> Value {
        let release = &self.release;
        pruned(json!({
            "pipeline": release.pipeline,
            "job": release.job,
            "shard": release.shard,
            "period": release.period,
            "period_start": release.period_start,
            "period_end": release.period_end,
            "attempt": release.attempt,
            "output_id": release.output_id,
            "missing_inputs": release.missing_inputs,
        }))
    }

    pub fn fill(
        &self,
        map: &BTreeMap<String, Template>,
    ) -> Result<BTreeMap<String, String>, FillError> {
        map.iter().map(|(key, value)| Ok((key.clone(), value.fill(&self.release)?))).collect()
    }

    /// The run with the id in a start's reply. Without one, something may still have started.
    pub fn started(&self, id: &Value) -> Answer<Started> {
        let run = self.run(id).map(Started::Running);
        run.ok_or_else(|| {
            Fault::Unsure(format!("the reply of {} names no run", self.launch.service()))
        })
    }

    pub fn run(&self, id: &Value) -> Option<Run> {
        id.as_str().map(|id| Run { id: id.into(), since: self.now, is_borrowed: false })
    }
}
