//! Writes drafts as a project's files, and checks them with the real parser.

use tidegate_model::{
    Project, limits,
    project::{self, Problem},
};

use crate::{
    Options,
    draft::{self, Work},
    names::Names,
    origins::Origins,
    place::{Error, Note, Place, Result},
    yaml::Document,
};

/// An imported project, in memory.
#[derive(Debug)]
pub struct Import {
    /// In name order, as they would be read from a folder.
    pub files: Vec<File>,
    /// What the parser makes of `files`.
    pub project: Project,
    pub origins: Origins,
    /// Whatever was not translated, in the source's order.
    pub notes: Vec<Note>,
}

#[derive(Debug, PartialEq)]
pub struct File {
    pub name: String,
    pub text: String,
}

pub(crate) fn finish(
    mut draft: draft::Project,
    options: &Options,
    whole: &Place,
) -> Result<Import> {
    check_size(&draft, whole)?;
    draft.pipelines.iter_mut().for_each(|pipeline| apply_options(pipeline, options));
    let written = write(&draft, options);
    let sources: Vec<_> = (written.iter())
        .map(|file| project::SourceFile {
            path: file.name.clone(),
            bytes: file.document.text.clone().into(),
        })
        .collect();
    let parsed =
        project::parse(&sources).map_err(|problems| refusal(&problems, &written, whole))?;

    let of_pipelines = draft.pipelines.iter().flat_map(draft::Pipeline::all_notes);
    let mut notes: Vec<_> = draft.notes.iter().chain(of_pipelines).cloned().collect();
    notes.sort();
    notes.dedup();
    let file = |file: Written| File { name: file.name, text: file.document.text };
    let files = written.into_iter().map(file).collect();
    Ok(Import { files, project: parsed.project, origins: Origins::of(&draft.pipelines), notes })
}

fn check_size(draft: &draft::Project, whole: &Place) -> Result<()> {
    let over = |what: &str, limit: usize| format!("has more than the limit of {limit} {what}");
    if draft.pipelines.is_empty() {
        let causes = draft.notes.iter().take(5).map(|note| format!("\n  {note}"));
        return Err(whole.error(format!("holds nothing to import{}", causes.collect::<String>())));
    }
    if draft.pipelines.len() > limits::MAX_PIPELINES {
        return Err(whole.error(over("pipelines", limits::MAX_PIPELINES)));
    }
    for pipeline in &draft.pipelines {
        if pipeline.jobs.len() > limits::MAX_JOBS_PER_PIPELINE {
            return Err(pipeline.place.error(over("jobs", limits::MAX_JOBS_PER_PIPELINE)));
        }
    }
    Ok(())
}

fn apply_options(pipeline: &mut draft::Pipeline, options: &Options) {
    for job in &mut pipeline.jobs {
        job.estimate = job.estimate.or(options.assume_duration);
        if options.shadow {
            job.work = Work::External;
        }
    }
    let hold = options.hold_incomplete && !options.shadow && !pipeline.manual;
    if hold && pipeline.all_notes().any(|note| note.incomplete) {
        pipeline.manual = true;
        pipeline.notes.push(pipeline.place.note(format!(
            "`{}` may not match its source, so it is `manual`; remove that after a review",
            pipeline.name
        )));
    }
    pipeline.normalize();
}

struct Written<'a> {
    name: String,
    document: Document,
    pipeline: Option<&'a draft::Pipeline>,
}

fn write<'a>(draft: &'a draft::Project, options: &Options) -> Vec<Written<'a>> {
    // In lower case, because some file systems cannot tell `Sales` from `sales`.
    let mut stems = Names::default();
    let shared = format!("{}.yaml", stems.claim("tidegate"));
    let mut written: Vec<_> = (draft.pipelines.iter())
        .map(|pipeline| Written {
            name: stems.claim(pipeline.name.to_lowercase().trim_start_matches(['-', '_']))
                + ".yaml",
            document: Document::of_pipeline(pipeline),
            pipeline: Some(pipeline),
        })
        .collect();
    if !draft.pools.is_empty() && !options.shadow {
        let document = Document::of_pools(&draft.pools);
        written.push(Written { name: shared, document, pipeline: None });
    }
    written.sort_by(|a, b| a.name.cmp(&b.name));
    written
}

/// The parser's first error, at the place in the source that caused it.
fn refusal(problems: &[Problem], written: &[Written], whole: &Place) -> Error {
    let Some(problem) = problems.first() else { return whole.error("cannot be translated") };
    let origin = written.iter().find(|file| file.name == problem.file).and_then(|file| {
        let pipeline = file.pipeline?;
        let job = file.document.job_lines.iter().rposition(|line| *line <= problem.line);
        Some(job.map_or(&pipeline.place, |job| &pipeline.jobs[job].place))
    });
    origin.unwrap_or(whole).error(format!("would not be a valid project: {}", problem.message))
}
