//! The life cycle of a launched job: each message moves one attempt one step, and nothing waits.
//!
//! The launcher may die at any point, because:
//! - an attempt is claimed in the store before its start call, and after a call of unknown effect the
//!   service is searched for the run before another call is made;
//! - a step queues the next message before its own counts as handled;
//! - a result that cannot be asked for again is stored before it is published.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_model::{Instant, Millis, Release, Report, launch::Target, message::Work};
use tidegate_store::Store;

use crate::{
    Context, Error, Result,
    attempt::{Attempt, deadline},
    record::{self, Record, Stage},
    remote::{Fault, Outcome, Run, Started},
};

/// How many starts may have an unknown effect before the attempt fails.
const MAX_UNSURE_STARTS: u32 = 5;
/// How long a service may take to list a run whose start had no reply.
pub(crate) const LISTING_TIME: Millis = Millis::seconds(10);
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

/// The launcher's clock, queue and way to the scheduler. The constants suit a stack.
#[allow(async_fn_in_trait, reason = "the launcher runs on one thread")]
pub trait Transport {
    /// Longer than the launcher function can run, so that a claim outlives its holder.
    const CLAIM_TIME: Millis = Millis::seconds(150);
    /// The longest wait between two calls to a service that has not asked for a longer one.
    const LONGEST_PAUSE: Millis = Millis::minutes(2);

    fn now(&self) -> Instant {
        std::time::SystemTime::now().into()
    }

    /// Tells the scheduler.
    async fn report(&self, report: &Report) -> tidegate_aws::Result<()>;

    /// Sends to the launch queue. The message may come back sooner than asked.
    async fn requeue(&self, message: &Message, delay: Millis) -> tidegate_aws::Result<()>;

    async fn wake(&self, namespace: &str) -> tidegate_aws::Result<()>;
}

pub struct Launcher<S, T> {
    pub context: Arc<Context>,
    pub store: S,
    pub transport: T,
}

impl<S: Store, T: Transport> Launcher<S, T> {
    /// After an error the message must be delivered again.
    pub async fn handle(&self, message: &Message) -> Result<()> {
        match message {
            Message::Start(release) => self.step(release).await?.start().await,
            Message::Poll(release) => self.step(release).await?.poll(true).await,
            Message::Stop(release) => self.step(release).await?.stop().await,
            Message::Withdraw(release) => self.step(release).await?.withdraw().await,
            Message::Wake(namespace) => Ok(self.transport.wake(namespace).await?),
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

    /// Counts one start of unknown effect for an attempt that has no record.
    pub(crate) async fn assume_started(&self, release: &Release) -> Result<()> {
        let mut step = self.step(release).await?;
        if step.record.stage.is_none() {
            step.claim(step.attempt.now, 1).await?;
        }
        Ok(())
    }

    async fn step(&self, release: &Release) -> Result<Step<'_, S, T>> {
        let attempt = Attempt::new(self.context.clone(), release, self.transport.now())?;
        let record = Record::load(&self.store, &attempt).await?;
        Ok(Step { attempt, record, transport: &self.transport })
    }
}

struct Step<'a, S, T> {
    attempt: Attempt,
    record: Record<'a, S>,
    transport: &'a T,
}

impl<S: Store, T: Transport> Step<'_, S, T> {
    async fn start(&mut self) -> Result<()> {
        let now = self.attempt.now;
        let unsure = match self.record.stage.clone() {
            None => 0,
            Some(Stage::Claimed { until, .. }) if now < until => {
                return self.start_again((until - now).min(Millis::seconds(30))).await;
            }
            Some(Stage::Claimed { unsure, .. }) => unsure,
            Some(Stage::Running(run)) => return self.follow(&run).await,
            Some(Stage::Ended(Some(report))) => return self.publish(&report).await,
            Some(Stage::Ended(None)) => return Ok(()),
        };
        if now >= self.deadline() {
            let why = "the job's timeout passed before it could start";
            if unsure == 0 {
                return self.end_without_run(Err(why.into())).await;
            }
            self.publish(&self.attempt.report_end(None, Err(why.into()), now)).await?;
            return self.stop().await;
        }
        if self.record.is_withdrawn {
            return self.end_withdrawn(unsure).await;
        }
        if !self.claim(now + T::CLAIM_TIME, unsure + 1).await? {
            return self.start_again(LISTING_TIME).await;
        }
        match self.attempt.start(unsure > 0).await {
            Ok(Started::Running(run)) => self.record_run(run).await,
            Ok(Started::Detached) => self.end_with(self.attempt.report_start(None)).await,
            Ok(Started::Ended(outcome)) => self.end_without_run(outcome).await,
            Err(fault) => self.retry_or_fail(fault, unsure).await,
        }
    }

    /// A start that is under way, or whose effect is unknown, is left to the next `Start` message.
    async fn withdraw(&mut self) -> Result<()> {
        self.record.withdraw().await?;
        match &self.record.stage {
            None | Some(Stage::Claimed { unsure: 0, .. }) => self.hand_back().await.map(drop),
            Some(Stage::Ended(Some(report))) => self.publish(report).await,
            _ => Ok(()),
        }
    }

    /// Starts nothing, but follows a run that an earlier start has made after all.
    async fn end_withdrawn(&mut self, unsure: u32) -> Result<()> {
        let found = if unsure > 0 { self.attempt.find().await } else { Ok(None) };
        match found {
            Ok(Some(run)) => self.record_run(run).await,
            Ok(None) if unsure == 0 && self.hand_back().await? => Ok(()),
            Ok(None) if unsure > 0 => {
                self.end_without_run(Err("it was withdrawn; it may have started".into())).await
            }
            _ => self.start_again(LISTING_TIME).await,
        }
    }

    /// Ends an attempt that is known never to have started. False if another delivery came first.
    async fn hand_back(&mut self) -> Result<bool> {
        let report = self.attempt.report_unstarted();
        let is_ours = self.record.change(Stage::Ended(Some(report.clone().into()))).await?;
        if is_ours {
            self.publish(&report).await?;
        }
        Ok(is_ours)
    }

    async fn retry_or_fail(&mut self, fault: Fault, unsure: u32) -> Result<()> {
        self.log("cannot start", &fault);
        let (wait, unsure) = match &fault {
            Fault::Busy(_, wait) => (self.pause(false).max(wait.unwrap_or_default()), unsure),
            Fault::Unsure(_) if unsure + 1 < MAX_UNSURE_STARTS => {
                (LISTING_TIME * i64::from(unsure + 1), unsure + 1)
            }
            // The last start may have taken effect too, and a retry must not run beside it.
            Fault::Unsure(why) => {
                return match self.attempt.find().await {
                    Ok(Some(run)) => self.record_run(run).await,
                    _ => self.end_without_run(Err(format!("{why}; it may have started"))).await,
                };
            }
            Fault::Refused(why) => return self.end_without_run(Err(why.clone())).await,
        };
        let until = self.transport.now() + wait;
        if until >= self.deadline() && unsure == 0 {
            let why = format!("could not start within the job's timeout: {}", fault.why());
            return self.end_without_run(Err(why)).await;
        }
        self.claim(until, unsure).await?;
        self.start_again(wait).await
    }

    async fn claim(&mut self, until: Instant, unsure: u32) -> Result<bool> {
        self.record.change(Stage::Claimed { by: getrandom::u64()?, until, unsure }).await
    }

    async fn start_again(&self, delay: Millis) -> Result<()> {
        Ok(self.transport.requeue(&Message::Start(self.attempt.release.clone()), delay).await?)
    }

    async fn record_run(&mut self, run: Run) -> Result<()> {
        if self.record.change(Stage::Running(run.clone())).await? {
            return self.follow(&run).await;
        }
        // The claim ran out, and whoever took it over decides.
        self.start_again(LISTING_TIME).await
    }

    async fn follow(&self, run: &Run) -> Result<()> {
        if self.attempt.sends_events() {
            self.record.index_run(run, &without_start_data(&self.attempt.release)).await?;
        }
        self.publish(&self.attempt.report_start(Some(run))).await?;
        self.poll_again(Millis::seconds(1)).await
    }

    async fn end_without_run(&mut self, outcome: Outcome) -> Result<()> {
        self.end_with(self.attempt.report_end(None, outcome, self.transport.now())).await
    }

    /// Stores the last report before publishing it, so that a repeat does not run the job again.
    async fn end_with(&mut self, report: Report) -> Result<()> {
        let stored = self.record.change(Stage::Ended(Some(report.clone().into()))).await;
        self.publish(&report).await?;
        if let Err(error) = stored {
            tracing::warn!(%error, "a result was published but not stored");
        }
        Ok(())
    }

    async fn poll(&mut self, repeats: bool) -> Result<()> {
        let Some(Stage::Running(run)) = self.record.stage.clone() else { return Ok(()) };
        let mut wait = self.pause(self.attempt.sends_events());
        let outcome = self.attempt.poll(&run).await.unwrap_or_else(|fault| {
            self.log("cannot poll", &fault);
            if let Fault::Busy(_, Some(asked)) = fault {
                wait = wait.max(asked);
            }
            None
        });
        let now = self.attempt.now;
        match outcome {
            Some(outcome) => {
                let report = self.attempt.report_end(Some(&run), outcome, now);
                self.publish(&report).await?;
                // A laptop's report is only in memory until the scheduler has committed it.
                self.record.change(Stage::Ended(Some(report.into()))).await.map(drop)
            }
            None if now > self.deadline() + GRACE => {
                let outcome = Err("it ran past the job's timeout".into());
                self.publish(&self.attempt.report_end(Some(&run), outcome, now)).await?;
                self.stop().await
            }
            None if repeats => self.poll_again(wait).await,
            None => Ok(()),
        }
    }

    async fn poll_again(&self, delay: Millis) -> Result<()> {
        Ok(self
            .transport
            .requeue(&Message::Poll(without_start_data(&self.attempt.release)), delay)
            .await?)
    }

    /// On a stack, a stop that keeps failing ends among the dead letters, where an operator sees it.
    async fn stop(&mut self) -> Result<()> {
        let failed = |fault: Fault| Error::CannotStop {
            job: self.attempt.launch.to_string(),
            why: fault.why().into(),
        };
        let run = match self.record.stage.clone() {
            Some(Stage::Ended(_)) => return Ok(()),
            // Reporting that nothing started frees the slots now, with no wait for a run to stop.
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
                Err(Fault::Busy(..)) if self.attempt.now < self.deadline() + GRACE * 2 => {
                    return self.stop_again().await;
                }
                stopped => stopped.map_err(failed)?,
            }
        }
        if self.record.change(Stage::Ended(None)).await? { Ok(()) } else { self.stop_again().await }
    }

    async fn stop_again(&self) -> Result<()> {
        let message = Message::Stop(without_start_data(&self.attempt.release));
        Ok(self.transport.requeue(&message, Millis::seconds(5)).await?)
    }

    async fn publish(&self, report: &Report) -> Result<()> {
        Ok(self.transport.report(report).await?)
    }

    fn deadline(&self) -> Instant {
        deadline(&self.attempt.release)
    }

    /// A fifth of the attempt's age, so that waiting adds a bounded share to any runtime.
    fn pause(&self, expects_event: bool) -> Millis {
        let longest = Millis::minutes(if expects_event { 2 } else { 1 }).min(T::LONGEST_PAUSE);
        let age = self.attempt.now - self.attempt.release.released_at;
        Millis(age.0 / 5).clamp(Millis::seconds(1), longest)
    }

    fn log(&self, what: &str, fault: &Fault) {
        let Release { pipeline, job, period, attempt, .. } = &self.attempt.release;
        tracing::info!(%pipeline, %job, period, attempt, why = fault.why(), "{what}");
    }
}

/// Keeps later messages small: only the start needs inputs, queries and arguments.
fn without_start_data(release: &Release) -> Release {
    let mut release = release.clone();
    let Work::Launch(launch) = &mut release.work else { return release };
    match &mut *launch.target {
        // Its headers are filled in for every poll.
        Target::Http(_) => return release,
        Target::Athena(athena) => {
            athena.sql.clear();
            athena.parameters = None;
        }
        Target::Redshift(redshift) => {
            redshift.sql.clear();
            redshift.parameters.clear();
        }
        Target::StepFunction(machine) => machine.input = None,
        Target::Glue(glue) => glue.arguments.clear(),
        Target::Ecs(ecs) => {
            ecs.command.clear();
            ecs.environment.clear();
        }
        Target::Batch(batch) => {
            batch.command.clear();
            batch.environment.clear();
            batch.parameters.clear();
        }
        _ => {}
    }
    release.inputs.clear();
    release
}
