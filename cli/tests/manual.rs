//! The manual's commands and links.

mod common;

use std::{fs, path::PathBuf};

use common::{Sandbox, repository};

/// These pages' commands are run as they stand. Those of the others work on files that the page
/// only describes, so they are checked for their flags, and run by their own commands' tests.
const RUN_AS_WRITTEN: [&str; 4] = ["README.md", "running.md", "continuity.md", "operating.md"];
/// These need AWS, or do not end by themselves.
const NEVER_RUN: [&str; 4] = ["worker", "serve", "ui", "wait"];
const SALES: &str =
    "pools: {warehouse: 1}\npipeline: sales\nschedule: daily\njobs: {load: {run: 'true'}}";

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.is_file()).chain([repository("README.md")]).collect()
}

/// The arguments of each `tidegate` line in a page's shell blocks.
fn commands(page: &str) -> Vec<Vec<String>> {
    let blocks = page.split("```").skip(1).step_by(2).filter(|block| block.starts_with("sh\n"));
    let text = blocks.collect::<String>().replace("\\\n", " ").replace("cargo run --", "tidegate");
    let lines = text.lines().filter_map(|line| line.strip_prefix("tidegate "));
    let own = |words: Vec<String>| {
        words.into_iter().take_while(|word| !["&&", ">", "|"].contains(&&**word)).collect()
    };
    lines.map(|line| own(shlex::split(line).unwrap())).collect()
}

#[test]
fn the_commands_in_the_manual_work() {
    let mut ran = 0;
    for page in pages() {
        let sandbox = Sandbox::with(&[("sales.yaml", SALES)]);
        let copy = std::process::Command::new("cp")
            .arg("-R")
            .arg(repository("examples"))
            .arg(sandbox.path())
            .status();
        assert!(copy.unwrap().success());
        sandbox.run(&["apply", "sales.yaml"]).success();
        for words in commands(&fs::read_to_string(&page).unwrap()) {
            let mut arguments: Vec<_> = words.iter().map(String::as_str).collect();
            if RUN_AS_WRITTEN.iter().any(|name| page.ends_with(name))
                && !NEVER_RUN.contains(&arguments[0])
            {
                ran += 1;
            } else {
                arguments.push("--help");
            }
            let outcome = sandbox.run(&arguments);
            assert_eq!(outcome.code, 0, "{}: {arguments:?}\n{outcome}", page.display());
        }
    }
    assert!(ran > 20, "only {ran} commands were found");
}

#[test]
fn the_readmes_pipeline_is_valid() {
    let readme = fs::read_to_string(repository("README.md")).unwrap();
    let yaml = readme.split("```").find_map(|block| block.strip_prefix("yaml\n")).unwrap();
    Sandbox::with(&[("sales.yaml", yaml)]).run(&["validate"]).success();
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            let found = target.exists()
                && (heading.is_empty() || fs::read_to_string(&target).is_ok_and(has_heading));
            assert!(found, "{} links to {link}", page.display());
        }
    }
}
