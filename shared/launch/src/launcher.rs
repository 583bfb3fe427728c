//! The launcher on a stack: each message moves one attempt one step, and nothing waits.
//!
//! A message is deleted only after the next one is queued, so a launcher may die at any point.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_engine::ports::Store;
use tidegate_model::{Instant, Millis, Release, Report, launch::Target, message::Work};

use crate::{
    Context,
    attempt::{Attempt, MAX_UNSURE_STARTS, SETTLE_TIME},
    record::{self, Record, Stage},
    service::{Fault, Outcome, Run, Started},
};

/// Longer than the launcher function can run, so that a claim outlives its holder.
const CLAIM_TIME: Millis = Millis::seconds(150);
/// The scheduler times an attempt out. The launcher does so this much later, if no stop came.
const GRACE: Millis = Millis::minutes(5);
/// Where each service's event has the id of its run.
const RUN_ID_KEYS: [&str; 6] =
    ["jobRunId", "jobId", "taskArn", "executionArn", "queryExecutionId", "statementId"];

/// What the launch queue carries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Poll(Release),
    Stop(Release),
    /// Gives up starting it. A run that its service has accepted goes on.
    Withdraw(Release),
    /// For the scheduler of this namespace.
    Wake(String),
    #[serde(untagged)]
    Start(Release),
    /// A service's own event. It only prompts a poll, so a false one does no harm.
    #[serde(untagged)]
    Event {
        detail: Value,
    },
}

/// The launcher's way out.
#[allow(async_fn_in_trait, reason = "the launcher runs on one thread")]
pub trait Outlet {
    fn now(&self) -> Instant;

    /// Publishes on the events topic.
    async fn report(&self, report: &Report) -> Result<(), String>;

    /// Sends to the launch queue. The message may come back sooner than asked.
    async fn requeue(&self, message: &Message, delay: Millis) -> Result<(), String>;

    async fn wake(&self, namespace: &str) -> Result<(), String>;
}

pub struct Launcher<S, O> {
    pub context: Context,
    pub store: S,
    pub outlet: O,
}

impl<S: Store, O: Outlet> Launcher<S, O> {
    /// After an error the message must be delivered again.
    pub async fn handle(&self, message: &Message) -> Result<(), String> {
        match message {
            Message::Start(release) => self.step(release).await?.start().await,
            Message::Poll(release) => self.step(release).await?.poll(true).await,
            Message::Stop(release) => self.step(release).await?.stop().await,
            Message::Withdraw(release) => self.step(release).await?.withdraw().await,
            Message::Wake(namespace) => self.outlet.wake(namespace).await,
            Message::Event { detail } => {
                let Some(id) = RUN_ID_KEYS.iter().find_map(|key| detail[key].as_str()) else {
                    return Ok(());
                };
                // An event that beats its run's record finds nothing, and the first poll covers it.
                match record::owner(&self.store, id).await? {
                    Some(release) => self.step(&release).await?.poll(false).await,
                    None => Ok(()),
                }
            }
        }
    }

    async fn step<'a>(&'a self, release: &'a Release) -> Result<Step<'a, S, O>, String> {
        let attempt = Attempt::new(&self.context, release, self.outlet.now())?;
        let record = Record::load(&self.store, &attempt).await?;
        Ok(Step { attempt, record, outlet: &self.outlet })
    }
}

struct Step<'a, S, O> {
    attempt: Attempt<'a>,
    record: Record<'a, S>,
    outlet: &'a O,
}

impl<S: Store, O: Outlet> Step<'_, S, O> {
    async fn start(&mut self) -> Result<(), String> {
        let now = self.attempt.now;
        let unsure = match self.record.stage.clone() {
            None => 0,
            Some(Stage::Claimed { until, .. }) if now < until => {
                return self.start_again((until - now).min(Millis::seconds(30))).await;
            }
            Some(Stage::Claimed { unsure, .. }) => unsure,
            Some(Stage::Running(run)) => return self.follow(&run).await,
            Some(Stage::Ended(Some(report))) => return self.outlet.report(&report).await,
            Some(Stage::Ended(None)) => return Ok(()),
        };
        if now >= self.attempt.deadline() {
            let why = "the job's timeout passed before it could start";
            if unsure == 0 {
                return self.end_unstarted(Err(why.into())).await;
            }
            self.outlet.report(&self.attempt.report_end(None, Err(why.into()), now)).await?;
            return self.stop().await;
        }
        if self.record.is_withdrawn {
            return self.give_up(unsure).await;
        }
        if !self.claim(now + CLAIM_TIME, unsure + 1).await? {
            return self.start_again(SETTLE_TIME).await;
        }
        match self.attempt.start(unsure > 0).await {
            Ok(Started::Running(run)) => self.keep(run).await,
            Ok(Started::Detached) => self.settle(self.attempt.report_start(None)).await,
            Ok(Started::Ended(outcome)) => self.end_unstarted(outcome).await,
            Err(fault) => self.meet(fault, unsure).await,
        }
    }

    /// A start that is under way, or whose effect is unknown, is left to the next `Start` message.
    async fn withdraw(&mut self) -> Result<(), String> {
        self.record.withdraw().await?;
        match &self.record.stage {
            None | Some(Stage::Claimed { unsure: 0, .. }) => self.hand_back().await.map(drop),
            Some(Stage::Ended(Some(report))) => self.outlet.report(report).await,
            _ => Ok(()),
        }
    }

    /// Starts nothing, but follows a run that an earlier start has made after all.
    async fn give_up(&mut self, unsure: u32) -> Result<(), String> {
        let found = if unsure > 0 { self.attempt.find().await } else { Ok(None) };
        match found {
            Ok(Some(run)) => self.keep(run).await,
            Ok(None) if unsure == 0 && self.hand_back().await? => Ok(()),
            Ok(None) if unsure > 0 => {
                self.end_unstarted(Err("it was withdrawn; it may have started".into())).await
            }
            _ => self.start_again(SETTLE_TIME).await,
        }
    }

    /// Ends an attempt that is known never to have started. False if another delivery came first.
    async fn hand_back(&mut self) -> Result<bool, String> {
        let report = self.attempt.report_unstarted();
        let is_ours = self.record.change(Stage::Ended(Some(report.clone().into()))).await?;
        if is_ours {
            self.outlet.report(&report).await?;
        }
        Ok(is_ours)
    }

    async fn meet(&mut self, fault: Fault, unsure: u32) -> Result<(), String> {
        self.note("cannot start", &fault);
        let (wait, unsure) = match &fault {
            Fault::Busy(_, wait) => {
                (self.attempt.pause(false).max(wait.unwrap_or_default()), unsure)
            }
            Fault::Unsure(_) if unsure + 1 < MAX_UNSURE_STARTS => {
                (SETTLE_TIME * i64::from(unsure + 1), unsure + 1)
            }
            // The last start may have taken effect too, and a retry must not run beside it.
            Fault::Unsure(why) => {
                return match self.attempt.find().await {
                    Ok(Some(run)) => self.keep(run).await,
                    _ => self.end_unstarted(Err(format!("{why}; it may have started"))).await,
                };
            }
            Fault::Refused(why) => return self.end_unstarted(Err(why.clone())).await,
        };
        let until = self.outlet.now() + wait;
        if until >= self.attempt.deadline() && unsure == 0 {
            let why = format!("could not start within the job's timeout: {}", fault.why());
            return self.end_unstarted(Err(why)).await;
        }
        self.claim(until, unsure).await?;
        self.start_again(wait).await
    }

    async fn claim(&mut self, until: Instant, unsure: u32) -> Result<bool, String> {
        let by = getrandom::u64().map_err(|error| format!("cannot make an id: {error}"))?;
        self.record.change(Stage::Claimed { by, until, unsure }).await
    }

    async fn start_again(&self, delay: Millis) -> Result<(), String> {
        self.outlet.requeue(&Message::Start(self.attempt.release.clone()), delay).await
    }

    async fn keep(&mut self, run: Run) -> Result<(), String> {
        if self.record.change(Stage::Running(run.clone())).await? {
            return self.follow(&run).await;
        }
        // The claim ran out, and whoever took it over decides.
        self.start_again(SETTLE_TIME).await
    }

    async fn follow(&self, run: &Run) -> Result<(), String> {
        if self.attempt.sends_events() {
            self.record.point(run, &slim(self.attempt.release)).await?;
        }
        self.outlet.report(&self.attempt.report_start(Some(run))).await?;
        self.poll_again(Millis::seconds(1)).await
    }

    /// Ends an attempt that has no run to follow.
    async fn end_unstarted(&mut self, outcome: Outcome) -> Result<(), String> {
        self.settle(self.attempt.report_end(None, outcome, self.outlet.now())).await
    }

    /// Keeps the last report before publishing it, so that a repeat does not run the job again.
    async fn settle(&mut self, report: Report) -> Result<(), String> {
        let kept = self.record.change(Stage::Ended(Some(report.clone().into()))).await;
        self.outlet.report(&report).await?;
        if let Err(error) = kept {
            tracing::warn!(error, "a result was published but not kept");
        }
        Ok(())
    }

    async fn poll(&mut self, goes_on: bool) -> Result<(), String> {
        let Some(Stage::Running(run)) = self.record.stage.clone() else { return Ok(()) };
        let mut wait = self.attempt.pause(true);
        let outcome = self.attempt.poll(&run).await.unwrap_or_else(|fault| {
            self.note("cannot poll", &fault);
            if let Fault::Busy(_, Some(asked)) = fault {
                wait = wait.max(asked);
            }
            None
        });
        let (now, is_late) = (self.attempt.now, self.attempt.now > self.attempt.deadline() + GRACE);
        match outcome {
            Some(outcome) => {
                self.outlet.report(&self.attempt.report_end(Some(&run), outcome, now)).await?;
                self.record.change(Stage::Ended(None)).await.map(drop)
            }
            None if is_late => {
                let outcome = Err("it ran past the job's timeout".into());
                self.outlet.report(&self.attempt.report_end(Some(&run), outcome, now)).await?;
                self.stop().await
            }
            None if goes_on => self.poll_again(wait).await,
            None => Ok(()),
        }
    }

    async fn poll_again(&self, delay: Millis) -> Result<(), String> {
        self.outlet.requeue(&Message::Poll(slim(self.attempt.release)), delay).await
    }

    /// A stop that keeps failing ends among the dead letters, where an operator sees it.
    async fn stop(&mut self) -> Result<(), String> {
        let failed = |fault: Fault| format!("cannot stop {}: {}", self.attempt.launch, fault.why());
        let run = match self.record.stage.clone() {
            Some(Stage::Ended(_)) => return Ok(()),
            // Saying so spares what follows the attempt the wait for a run that might be stopping.
            None | Some(Stage::Claimed { unsure: 0, .. }) => {
                return if self.hand_back().await? { Ok(()) } else { self.stop_again().await };
            }
            Some(Stage::Claimed { until, .. }) if self.attempt.now < until => {
                return self.stop_again().await;
            }
            Some(Stage::Claimed { .. }) => self.attempt.find().await.map_err(failed)?,
            Some(Stage::Running(run)) => Some(run),
        };
        if let Some(run) = run {
            match self.attempt.stop(&run).await {
                Err(Fault::Busy(..)) if self.attempt.now < self.attempt.deadline() + GRACE * 2 => {
                    return self.stop_again().await;
                }
                stopped => stopped.map_err(failed)?,
            }
        }
        if self.record.change(Stage::Ended(None)).await? { Ok(()) } else { self.stop_again().await }
    }

    async fn stop_again(&self) -> Result<(), String> {
        self.outlet.requeue(&Message::Stop(slim(self.attempt.release)), Millis::seconds(5)).await
    }

    fn note(&self, what: &str, fault: &Fault) {
        let Release { pipeline, job, period, attempt, .. } = self.attempt.release;
        tracing::info!(%pipeline, %job, period, attempt, why = fault.why(), "{what}");
    }
}

/// The release without the bulk that only its start needs.
fn slim(release: &Release) -> Release {
    let mut release = release.clone();
    let Work::Launch(launch) = &mut release.work else { return release };
    match &mut *launch.target {
        // Its headers are filled in for every poll.
        Target::Http(_) => return release,
        Target::Athena(athena) => (athena.sql, athena.parameters) = Default::default(),
        Target::Redshift(redshift) => (redshift.sql, redshift.parameters) = Default::default(),
        Target::StepFunction(machine) => machine.input = None,
        Target::Glue(glue) => glue.arguments.clear(),
        Target::Ecs(ecs) => (ecs.command, ecs.environment) = Default::default(),
        Target::Batch(batch) => {
            (batch.command, batch.environment, batch.parameters) = Default::default()
        }
        _ => {}
    }
    release.inputs.clear();
    release
}
