//! One attempt at one moment: its names, its limits, and the way to its service.

use std::{cell::RefCell, collections::BTreeMap};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tidegate_model::{
    Instant, Millis, Release, Report, Status,
    launch::{Launch, Target, Template},
    limits::MAX_MESSAGE_BYTES,
    message::{Work, cut},
};

use crate::{
    Context,
    service::{Fault, Outcome, Run, Service, Started},
};

/// How many starts may have an unknown effect before the attempt fails.
pub(crate) const MAX_UNSURE_STARTS: u32 = 5;
/// How long a service may take to list a run whose start had no reply.
pub(crate) const SETTLE_TIME: Millis = Millis::seconds(10);

pub(crate) struct Attempt<'a> {
    pub context: &'a Context,
    pub release: &'a Release,
    pub launch: &'a Launch,
    pub now: Instant,
    /// Every spelling of the secrets read so far, which nothing that leaves may contain.
    pub secrets: RefCell<Vec<String>>,
}

macro_rules! with_service {
    ($attempt:ident, $service:ident => $call:expr) => {
        match &*$attempt.launch.target {
            Target::Lambda($service) => $call,
            Target::Ecs($service) => $call,
            Target::Glue($service) => $call,
            Target::Batch($service) => $call,
            Target::StepFunction($service) => $call,
            Target::Athena($service) => $call,
            Target::Redshift($service) => $call,
            Target::Http($service) => $call,
            Target::QuickSight($service) => $call,
            Target::PowerBi($service) => $call,
            Target::Tableau($service) => $call,
            Target::Publish($service) => $call,
        }
    };
}

impl<'a> Attempt<'a> {
    pub fn new(context: &'a Context, release: &'a Release, now: Instant) -> Result<Self, String> {
        let Work::Launch(launch) = &release.work else {
            return Err(format!("{}.{} is not a launched job", release.pipeline, release.job));
        };
        Ok(Self { context, release, launch, now, secrets: RefCell::default() })
    }

    /// Stands for the token wherever others can see it. A retry or a rerun has another.
    pub fn digest(&self) -> String {
        hex::encode(&Sha256::digest(&self.release.token)[..16])
    }

    /// The remote run's name: 64 characters at most, which every service accepts.
    pub fn name(&self) -> String {
        let label = format!("{}-{}", self.release.pipeline, self.release.job);
        let label: String = label
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c))
            .take(22)
            .collect();
        format!("tidegate-{label}-{}", self.digest())
    }

    pub fn deadline(&self) -> Instant {
        self.release.released_at + Millis::from_seconds_f64(self.release.timeout_s)
    }

    pub fn sends_events(&self) -> bool {
        fn of<S: Service>(_: &S) -> bool {
            S::SENDS_EVENTS
        }
        with_service!(self, it => of(it))
    }

    /// A fifth of the attempt's age, so that waiting adds a bounded share to any runtime.
    pub fn pause(&self, hears_events: bool) -> Millis {
        let is_backstop = hears_events && self.sends_events();
        let longest = Millis::minutes(if is_backstop { 2 } else { 1 });
        Millis((self.now - self.release.released_at).0 / 5).clamp(Millis::seconds(1), longest)
    }

    /// What says which attempt this is, for a job or a subscriber to read.
    pub fn identity(&self) -> Value {
        let release = self.release;
        crate::service::pruned(json!({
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
    ) -> Result<BTreeMap<String, String>, String> {
        map.iter().map(|(key, value)| Ok((key.clone(), value.fill(self.release)?))).collect()
    }

    /// The run with the id in a start's reply. Without one, something may still have started.
    pub fn started(&self, id: &Value) -> Result<Started, Fault> {
        let run = self.run(id).map(Started::Running);
        run.ok_or_else(|| {
            Fault::Unsure(format!("the reply of {} names no run", self.launch.service()))
        })
    }

    pub fn run(&self, id: &Value) -> Option<Run> {
        id.as_str().map(|id| Run { id: id.into(), since: self.now, is_borrowed: false })
    }

    /// Starts the run, unless `may_exist` and it is found.
    pub async fn start(&self, may_exist: bool) -> Result<Started, Fault> {
        if may_exist && let Some(run) = self.find().await? {
            return Ok(Started::Running(run));
        }
        with_service!(self, it => it.start(self).await).map_err(|fault| self.scrubbed(fault))
    }

    pub async fn find(&self) -> Result<Option<Run>, Fault> {
        with_service!(self, it => it.find(self).await).map_err(|fault| self.scrubbed(fault))
    }

    /// A run that can no longer be followed is stopped if it can be, so no retry overlaps it.
    pub async fn poll(&self, run: &Run) -> Result<Option<Outcome>, Fault> {
        match self.look(run).await {
            Err(Fault::Refused(why)) => {
                let fate =
                    if self.stop(run).await.is_ok() { "" } else { "; it may still be running" };
                Ok(Some(Err(format!("lost track of the run{fate}: {why}"))))
            }
            other => other,
        }
    }

    async fn look(&self, run: &Run) -> Result<Option<Outcome>, Fault> {
        with_service!(self, it => it.poll(self, run).await).map_err(|fault| self.scrubbed(fault))
    }

    /// Services refuse to stop a run that has ended, which is no fault.
    pub async fn stop(&self, run: &Run) -> Result<(), Fault> {
        if run.is_borrowed {
            return Ok(());
        }
        match with_service!(self, it => it.stop(self, run).await) {
            Err(_) if matches!(self.look(run).await, Ok(Some(_))) => Ok(()),
            stopped => stopped.map_err(|fault| self.scrubbed(fault)),
        }
    }

    fn scrubbed(&self, fault: Fault) -> Fault {
        fault.map(|why| cut(&self.scrub(why), MAX_MESSAGE_BYTES))
    }

    pub fn report_start(&self, run: Option<&Run>) -> Report {
        Report {
            started_at: Some(run.map_or(self.now, |run| run.since)),
            log_url: with_service!(self, it => it.log_link(self, run)),
            ..Report::for_token(&self.release.token, Status::Started)
        }
    }

    pub fn report_end(&self, run: Option<&Run>, outcome: Outcome, at: Instant) -> Report {
        let report = Report { finished_at: Some(at), ..self.report_start(run) };
        match outcome {
            Err(why) => {
                let message = Some(cut(&self.scrub(&why), MAX_MESSAGE_BYTES));
                Report { status: Status::Failed, message, ..report }
            }
            Ok(output) => {
                let (report, json) =
                    (Report { status: Status::Succeeded, ..report }, output.to_string());
                match self.scrub(&json) == json {
                    true => report.with_service_output(&output),
                    false => report.without_output("it holds a secret".into()),
                }
            }
        }
    }

    /// Hands the attempt back. Having no start, it tells the scheduler that nothing was written.
    pub fn report_unstarted(&self) -> Report {
        let message = Some("it was withdrawn before its service had accepted it".into());
        Report { message, ..Report::for_token(&self.release.token, Status::Returned) }
    }
}
