//! Which flags a suggested command needs in order to reach the state that it was suggested for.

use std::path::Path;

use tidegate_engine::TargetFlags;
use tidegate_host::client::variable;
use tidegate_model::limits::DEFAULT_NAMESPACE;

use super::DEFAULT_STATE;

/// Leaves out what the defaults and the environment already say.
pub(super) fn needed(stack: Option<&str>, state: Option<&Path>, namespace: &str) -> TargetFlags {
    let usual_stack = variable("TIDEGATE_STACK");
    let usual_namespace = variable("TIDEGATE_NAMESPACE").unwrap_or(DEFAULT_NAMESPACE.into());
    let state = state.map(|path| path.to_string_lossy().into_owned());
    TargetFlags {
        state: state.filter(|it| it != DEFAULT_STATE || usual_stack.is_some()),
        stack: stack.map(String::from).filter(|it| Some(it) != usual_stack.as_ref()),
        namespace: (namespace != usual_namespace).then(|| namespace.into()),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use tidegate_engine::{Label, Remedy};
    use tidegate_model::Name;
    use tidegate_store::{HoldTarget, JobRef};

    use super::*;

    fn every_remedy(name: &str) -> Vec<Remedy> {
        let pipeline = || Name::from(name);
        let job = || Name::from("score[eu]");
        let period = || "2026-06-01T13:00+02:00".to_owned();
        let label = || Label { pipeline: pipeline(), job: Some(job()), period: period() };
        vec![
            Remedy::Rerun {
                target: label(),
                only_failed: true,
                latest: true,
                yes: true,
                params: tidegate_model::Params([("note".into(), "it's --state x".into())].into()),
            },
            Remedy::move_to_latest(label()),
            Remedy::Post(label()),
            Remedy::Skip(label()),
            Remedy::Start { pipeline: pipeline(), period: period() },
            Remedy::Backfill { pipeline: pipeline(), from: period(), to: period() },
            Remedy::Resume(pipeline()),
            Remedy::ResumeBackfill(pipeline()),
            Remedy::Unhold(HoldTarget::Job(JobRef { pipeline: pipeline(), job: job() })),
            Remedy::Unhold(HoldTarget::Pool(pipeline())),
            Remedy::Apply,
            Remedy::Serve { messages: false },
            Remedy::Serve { messages: true },
            Remedy::StartWorker(None),
            Remedy::StartWorker(Some(pipeline())),
            Remedy::CheckProject,
            Remedy::Why { pipeline: pipeline(), job: job(), period: period() },
            Remedy::Wait(label()),
            Remedy::Logs(label()),
            Remedy::Explain { pipeline: pipeline(), baseline: "morning".into(), period: period() },
            Remedy::ShowBaseline { pipeline: pipeline(), baseline: "morning".into() },
            Remedy::Analyze(pipeline()),
            Remedy::Status,
            Remedy::Doctor,
            Remedy::Repair { last: Some(5) },
            Remedy::Redrive,
            Remedy::AcceptClock,
            Remedy::ListBackfills,
            Remedy::ShowRejectedEvents,
        ]
    }

    #[test]
    fn every_remedy_parses_with_any_target_and_has_each_flag_once() {
        for name in ["sales", "-odd"] {
            let namespace = TargetFlags::for_namespace(name);
            let folder =
                TargetFlags { state: Some("it's -- my $state".into()), ..namespace.clone() };
            let stack = TargetFlags { stack: Some("prod".into()), ..namespace.clone() };
            for remedy in every_remedy(name) {
                for flags in [&TargetFlags::default(), &namespace, &folder, &stack] {
                    // `serve` is suggested only for a state folder.
                    if matches!(remedy, Remedy::Serve { .. }) && flags.stack.is_some() {
                        continue;
                    }
                    let command = remedy.command_for(flags);
                    assert_eq!(flags.apply_to(&remedy.command(name)), command, "as an alert's");
                    for sender in [&folder, &stack] {
                        assert_eq!(flags.apply_to(&remedy.command_for(sender)), command);
                    }
                    // The parser refuses a flag that is repeated.
                    let parsed = crate::Cli::try_parse_from(shlex::split(&command).unwrap());
                    assert!(parsed.is_ok(), "{command}: {}", parsed.err().unwrap());
                }
            }
        }
    }
}
