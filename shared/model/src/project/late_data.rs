//! Refuses `redo_last` above an external job, which Tidegate could not run again.

use super::{
    file::Draft,
    problem::Problems,
    resolve::{Graph, JobId, PerJob},
};

pub(super) fn check(draft: &Draft, graph: &Graph, problems: &mut Problems) {
    if draft.all_job_ids().all(|id| draft.job(id).job.redo_last == 0) {
        return;
    }
    // For each job, an external job that follows from it. One walk upwards finds them all.
    let mut below = PerJob::<JobId>::new(draft);
    let externals = draft.all_job_ids().filter(|id| draft.job(*id).job.is_external());
    let mut pending: Vec<_> = externals.map(|id| (id, id)).collect();
    while let Some((id, external)) = pending.pop() {
        for edge in &graph[id] {
            if below[edge.upstream].is_empty() {
                below[edge.upstream].push(external);
                pending.push((edge.upstream, external));
            }
        }
    }
    for id in draft.all_job_ids() {
        let job = draft.job(id);
        let at = job.redo_last_at.filter(|_| job.job.redo_last > 0);
        let Some((at, external)) = at.zip(below[id].first()) else { continue };
        let pipeline = &draft.pipelines[external.pipeline].name;
        let message = format!(
            "job `{}` cannot have `redo_last`: the external job `{pipeline}.{}` follows from it, \
             and could not be redone",
            job.job.name,
            draft.job(*external).job.name
        );
        problems.error(at.mistake(message).hint("let Tidegate start that job, or remove the edge"));
    }
}
