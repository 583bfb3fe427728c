//! Turns the events of AWS services into reports of the external jobs that are bound to them.

use serde_json::Value;
use tidegate_model::{
    Kind, Name, Report,
    event::BindingError,
    launch::{Location, Native},
    words::prefixed,
};
use tidegate_store::LogEntry;

use super::{Engine, agenda::Work};
use crate::Envelope;

impl Engine {
    pub(super) fn take_native(&mut self, event: &Value) {
        let sent_at = self.agenda.cause_at;
        let report = |report: Report| Work::Input(Envelope::new(report.into(), sent_at));
        let native = match Native::read(event) {
            Ok(native) => native,
            Err(reason) => return self.ignore(&reason.to_string()),
        };
        let reports = self.bound_reports(&native);
        if reports.is_empty() {
            let key = prefixed("/", native.key);
            let elsewhere = native.location.filter(|there| {
                self.state.host.location.as_ref().is_some_and(|home| home != there)
            });
            let hint = elsewhere.map(|Location { account, region }| {
                format!(" in {account} and {region}; outside the stack's own, bind it by its ARN")
            });
            let hint = hint.unwrap_or_default();
            self.ignore(&format!("no job is bound to {}{key}{hint}", native.name));
        }
        for (pipeline, result) in reports {
            match result {
                Ok(result) => self.do_next([report(result)]),
                Err(error) => self.reject(&event.to_string(), &error.to_string(), Some(&pipeline)),
            }
        }
    }

    fn bound_reports(&self, native: &Native) -> Vec<(Name, Result<Report, BindingError>)> {
        let mut reports = Vec::new();
        let missing = self.state.missing_pipelines();
        let missing = missing.filter_map(|name| Some(&self.state.latest_outline(name)?.pipeline));
        for pipeline in self.state.project().pipelines.iter().chain(missing) {
            let calendar = &self.state.pipelines[&pipeline.name].progress.calendar;
            for job in &pipeline.jobs {
                if let Kind::External { binding: Some(binding) } = &job.kind {
                    let report = binding.report(
                        native,
                        self.state.host.location.as_ref(),
                        pipeline,
                        &job.name,
                        calendar,
                    );
                    reports.extend(report.map(|report| (pipeline.name.clone(), report)));
                }
            }
        }
        reports
    }

    /// A rule or a bucket sends more than its jobs care about, so this raises no alert.
    fn ignore(&mut self, reason: &str) {
        let text = format!("an AWS event was ignored: {reason}");
        self.log_once(LogEntry::new("ignored", self.agenda.cause_at, None, text));
    }
}
