//! What really happened outside the scheduler.

use std::collections::{BTreeMap, BTreeSet};

use tidegate_engine::{Envelope, Input, RunId};
use tidegate_model::{Instant, Name, Release, Status, Subject, message::InputOutput};

#[derive(Clone, Debug)]
pub(super) struct Result {
    pub output_id: String,
    /// Its sender held the attempt's lease, or needed none.
    pub entitled: bool,
}

/// Attempts are named by their `output_id`.
#[derive(Default)]
pub(crate) struct Facts {
    names: u64,
    pub in_transit: usize,
    /// The inputs of each message that a queue took.
    pub(super) given: BTreeMap<String, Vec<Vec<InputOutput>>>,
    holders: BTreeMap<String, String>,
    /// By the output that each result carries.
    pub(super) results: BTreeMap<String, Result>,
    /// When an entitled success first reached the inbox.
    pub(super) succeeded_at: BTreeMap<String, Instant>,
    /// The runs that an external success or a command has named.
    pub named: BTreeSet<RunId>,
    /// The revisions of each external job's successes.
    pub(super) posted: BTreeMap<(RunId, Name), BTreeSet<Option<String>>>,
}

impl Facts {
    pub(crate) fn next_name(&mut self) -> String {
        self.names += 1;
        format!("n{}", self.names)
    }

    pub(crate) fn sent(&mut self, release: &Release) {
        self.given.entry(release.output_id.clone()).or_default().push(release.inputs.clone());
    }

    pub(crate) fn was_sent(&self, output_id: &str) -> bool {
        self.given.contains_key(output_id)
    }

    pub(crate) fn granted(
        &mut self,
        release: &Release,
        holder: &str,
    ) -> std::result::Result<(), String> {
        let first = self.holders.entry(release.output_id.clone()).or_insert_with(|| holder.into());
        if first == holder {
            Ok(())
        } else {
            Err(format!("guarantee 5: two leases on one attempt of {}", release.job))
        }
    }

    /// Returns the output for a result.
    pub(crate) fn reported(&mut self, release: &Release, entitled: bool) -> String {
        let output = self.next_name();
        self.results
            .insert(output.clone(), Result { output_id: release.output_id.clone(), entitled });
        output
    }

    pub(crate) fn entered_inbox(&mut self, envelope: &Envelope, now: Instant) {
        let Input::Report(report) = &envelope.input else { return };
        match (&report.subject, report.status) {
            (Subject::External { pipeline, job, period }, Status::Succeeded) => {
                let run = RunId::new(pipeline, period.parse().unwrap_or_default());
                self.named.insert(run.clone());
                self.posted.entry((run, job.clone())).or_default().insert(report.revision.clone());
            }
            (Subject::Attempt { lease: None, .. }, Status::Succeeded) => {
                let result =
                    report.output.as_ref().and_then(|output| self.results.get(output.as_str()?));
                if let Some(result) = result.filter(|result| result.entitled) {
                    self.succeeded_at.entry(result.output_id.clone()).or_insert(now);
                }
            }
            _ => {}
        }
    }
}
