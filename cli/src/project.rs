//! Loads a project from a path, and shows what is wrong with it.

pub mod files;
pub mod ignored;
mod vars;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use anyhow::{Context, Result, bail};
use tidegate_model::{
    Pipeline, Project,
    encoding::decode,
    name,
    project::{self, Parsed, Places, Problem, SHARED_FILE_NAMES, SourceFile},
    runner::Runners,
};

pub use self::{
    files::read_files,
    vars::{Vars, assignment},
};
use crate::output::{note, printable};

/// Further problems take one line each.
const MAX_SNIPPETS: usize = 50;
/// How much of a long line is shown on each side of a problem.
const CONTEXT_CHARS: usize = 100;

pub struct Loaded {
    pub project: Project,
    pub runners: Runners,
    pub places: Places,
    /// The files that the project was read from.
    pub own_files: Vec<PathBuf>,
    /// Absolute. Commands run here.
    pub folder: PathBuf,
    /// False for one file with no `tidegate.yaml`, whose folder may hold anything.
    pub has_own_folder: bool,
}

/// Prints every problem, or else every warning, on standard error.
pub fn parse(path: &Path, vars: &Vars) -> Result<Result<Parsed, Vec<Problem>>> {
    let overrides = vars.read()?;
    let mut files = read_files(path)?;
    files.retain(|file| !vars.has_file(file.path.as_ref()));
    let outcome = project::parse_with(&files, &overrides);
    files.extend(overrides.sources());
    show(&outcome, &files);
    Ok(outcome)
}

/// As [`parse`], and fails if there is a problem.
pub fn load(path: &Path, vars: &Vars) -> Result<Loaded> {
    let Parsed { project, runners, places, own_files, .. } = match parse(path, vars)? {
        Ok(parsed) => parsed,
        Err(problems) if problems.len() == 1 => bail!("the project has a mistake"),
        Err(problems) => bail!("the project has {} mistakes", problems.len()),
    };
    let folder = match path.is_dir() {
        true => path.into(),
        false => files::project_above(path)?.unwrap_or_else(|| parent(path).into()),
    };
    let folder = std::path::absolute(folder).context("cannot find the project's folder")?;
    let has_own_folder =
        path.is_dir() || SHARED_FILE_NAMES.iter().any(|name| folder.join(name).is_file());
    let own_files =
        own_files.into_iter().map(Into::into).chain(vars.files.iter().cloned()).collect();
    Ok(Loaded { project, runners, places, own_files, folder, has_own_folder })
}

/// The pipeline that a user named. The error suggests a similar name.
pub fn pipeline<'a>(project: &'a Project, typed: &str) -> Result<&'a Arc<Pipeline>> {
    let known = project.pipelines.iter().map(|pipeline| pipeline.name.as_str());
    project.pipeline(typed).with_context(|| name::unknown("pipeline", typed, known))
}

/// The folder that holds a file, which is `.` for a bare name.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn show(outcome: &Result<Parsed, Vec<Problem>>, files: &[SourceFile]) {
    let (level, word, problems) = match outcome {
        Ok(parsed) => (Level::WARNING, "warning", &parsed.warnings),
        Err(problems) => (Level::ERROR, "error", problems),
    };
    let with_snippets = &problems[..problems.len().min(MAX_SNIPPETS)];
    for problems in with_snippets.chunk_by(|a, b| a.file == b.file) {
        let file = files.iter().find(|file| file.path == problems[0].file);
        let text = file.map(text_to_show).unwrap_or_default();
        // Problems come in order, so one pass finds all their lines.
        let mut lines = (1..).zip(text.lines()).peekable();
        for problem in problems {
            while lines.next_if(|(number, _)| *number < problem.line).is_some() {}
            let line = lines.peek().map_or("", |(_, line)| line);
            note(format_args!("{}\n", render(level.clone(), problem, line)));
        }
    }
    for problem in problems.iter().skip(MAX_SNIPPETS) {
        note(format_args!("{word}: {}", printable(&problem.to_string())));
    }
}

/// The text for snippets, with the line ends that YAML counts. Invalid bytes show as `�`.
fn text_to_show(file: &SourceFile) -> String {
    let text = decode(&file.bytes).unwrap_or_else(|_| String::from_utf8_lossy(&file.bytes).into());
    text.replace("\r\n", "\n").replace('\r', "\n")
}

fn render(level: Level<'_>, problem: &Problem, line: &str) -> String {
    let column = problem.column.saturating_sub(1);
    let skipped = column.saturating_sub(CONTEXT_CHARS);
    // Each character stays one character, so that the mark lands under the right one.
    let safe =
        |c: char| if printable(c.encode_utf8(&mut [0; 4])).starts_with(c) { c } else { '\u{fffd}' };
    let mut chars = line.chars().skip(skipped).map(safe);
    let before: String = chars.by_ref().take(column - skipped).collect();
    let rest: String = chars.take(CONTEXT_CHARS).collect();
    let word = rest.find([' ', ',', ':', ']', '}']).unwrap_or(rest.len());
    let mark = AnnotationKind::Primary.span(before.len()..before.len() + word);
    let snippet = Snippet::source(before + &rest + "\n").line_start(problem.line).annotation(mark);
    let title = level.primary_title(printable(&problem.message));
    let file = printable(&problem.file);
    // The renderer takes the column from the snippet, which is right only if that starts the line.
    let report = match skipped {
        0 => title.element(snippet.path(file)),
        _ => title
            .element(Origin::path(file).line(problem.line).char_column(problem.column))
            .element(snippet),
    };
    let hint = |hint| Level::HELP.with_name("hint").message(printable(hint));
    let report = report.elements(problem.hint.as_deref().map(hint));
    let renderer =
        if console::colors_enabled_stderr() { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&[report])
}
