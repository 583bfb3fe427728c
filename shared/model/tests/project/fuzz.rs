//! Seeded mutations of a sample. Each is refused at a real place, or gives a sound project.

use fastrand::Rng;
use tidegate_model::{Project, project::diff};

use crate::{parse, valid};

const SAMPLE: &str = include_str!("sample.yaml");
const SCRAPS: &[&str] = &[
    "all",
    "null",
    "~",
    "",
    " ",
    "\t",
    "\r",
    "\n",
    "---\n",
    ": ",
    "- ",
    "? ",
    "[",
    "]",
    "{",
    "}",
    ",",
    "\"",
    "'",
    "#",
    "&a ",
    "*a",
    "*careful",
    "<<: ",
    "!",
    "!!str ",
    "|",
    ">",
    "@-",
    "@-400",
    ".",
    "0",
    "-1",
    "1e999",
    "99999999999999999999",
    "9999-12-31",
    "0000-01-01",
    "106751991167d",
    "é",
    "\u{feff}",
    "\u{2028}",
    "\0",
    "true",
    "weekly",
    "'0 0 29 2 *'",
    "every 1s",
    "http",
    "ecs",
    "external",
];

fn mutate(rng: &mut Rng) -> Vec<u8> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-@./".contains(byte);
    let mut bytes = SAMPLE.as_bytes().to_vec();
    for _ in 0..rng.usize(1..4) {
        let mut pieces: Vec<&[u8]> = match rng.bool() {
            true => bytes.split_inclusive(|byte| *byte == b'\n').collect(),
            false => bytes.chunk_by(|a, b| is_word(a) && is_word(b)).collect(),
        };
        let here = rng.usize(..pieces.len());
        let there = rng.usize(..pieces.len());
        let noise = [rng.u8(..)];
        match rng.u8(..8) {
            0 | 1 => _ = pieces.remove(here),
            2 => pieces.swap(here, there),
            3 => pieces[here] = pieces[there],
            4 => pieces.insert(here, &noise),
            5 => pieces.insert(here, SCRAPS[rng.usize(..SCRAPS.len())].as_bytes()),
            _ => pieces[here] = SCRAPS[rng.usize(..SCRAPS.len())].as_bytes(),
        }
        bytes = pieces.concat();
    }
    bytes
}

/// What the engine relies on.
fn check_sound(project: &Project) {
    for pipeline in &project.pipelines {
        let mut done = vec![false; pipeline.jobs.len()];
        for _ in &pipeline.jobs {
            for (index, job) in pipeline.jobs.iter().enumerate() {
                done[index] = job.needs.iter().all(|need| done[need.index()]);
            }
        }
        assert!(!done.contains(&false), "a cycle");
        for job in &pipeline.jobs {
            assert!(job.needs.is_sorted_by(|a, b| a < b));
            assert!(job.uses.iter().all(|(pool, _)| project.pools.contains_key(pool)));
            for link in &job.links {
                let upstream = project.pipeline(&link.pipeline).unwrap();
                assert!(upstream.jobs.iter().any(|job| *job.family() == link.job));
            }
        }
    }
    let stored = serde_json::to_string(project).unwrap();
    assert_eq!(&serde_json::from_str::<Project>(&stored).unwrap(), project);
}

/// `TIDEGATE_FUZZ_SEEDS` asks for a longer run.
#[test]
fn mutated_files_are_refused_in_place_or_sound() {
    let seeds = std::env::var("TIDEGATE_FUZZ_SEEDS").map_or(2_000, |seeds| seeds.parse().unwrap());
    let original = valid(SAMPLE);
    let mut accepted = 0;
    for seed in 0..seeds {
        let bytes = mutate(&mut Rng::with_seed(seed));
        let check = || match parse(&[("p.yaml", &bytes)]) {
            Ok(parsed) => {
                check_sound(&parsed.project);
                assert_eq!(diff(&original, &parsed.project).is_empty(), original == parsed.project);
                1
            }
            Err(problems) => {
                let lines = bytes.split(|byte| b"\r\n".contains(byte)).count() + 1;
                assert!(!problems.is_empty());
                assert!(
                    problems.iter().all(|each| (1..=lines).contains(&each.line) && each.column > 0)
                );
                0
            }
        };
        accepted += std::panic::catch_unwind(std::panic::AssertUnwindSafe(check))
            .unwrap_or_else(|_| panic!("seed {seed}:\n{}", String::from_utf8_lossy(&bytes)));
    }
    assert!(accepted > seeds / 50, "only {accepted} mutations were valid");
}
