//! Where each row is stored. A cold start reads the `live` partition and what that names;
//! everything else is read only when needed, so a turn does not grow with history.

use tidegate_model::Instant;

use crate::{ports::Key, state::run::RunId};

pub(crate) const DEFINITIONS: &str = "definitions";
pub(crate) const INPUTS: &str = "inputs";
pub(crate) const JOURNAL: &str = "journal";
pub(crate) const LAUNCH: &str = "launch";
pub(crate) const LEASES: &str = "lease";
/// Never stored. Asking for a key here revokes the lease of that name, unless it has been claimed.
pub(crate) const REVOCATIONS: &str = "revocation";
pub(crate) const REDO: &str = "redo";
pub(crate) const LIVE: &str = "live";
pub(crate) const LOG: &str = "log";
pub(crate) const VERSIONS: &str = "version";

pub(crate) const ATTEMPTS_PREFIX: &str = "attempts#";
pub(crate) const LEDGER_PREFIX: &str = "pipeline#";
pub(crate) const MEANS_PREFIX: &str = "costs#";
pub(crate) const OUTBOX_PREFIX: &str = "outbox#";
pub(crate) const SOURCE_PREFIX: &str = "job#";

pub(crate) fn head() -> Key {
    Key::new("head", "head")
}

pub(crate) fn journal(name: &str) -> Key {
    Key::new(JOURNAL, name)
}

pub(crate) fn redo(revision: u64) -> Key {
    Key::new(REDO, format!("{revision:020}"))
}

pub(crate) fn active_version() -> Key {
    Key::new(LIVE, "version")
}

pub(crate) fn controls() -> Key {
    Key::new(LIVE, "controls")
}

pub(crate) fn live_attempts(page: usize) -> Key {
    Key::new(LIVE, format!("{ATTEMPTS_PREFIX}{page}"))
}

pub(crate) fn ledger(pipeline: &str) -> Key {
    Key::new(LIVE, format!("{LEDGER_PREFIX}{pipeline}"))
}

pub(crate) fn means(pipeline: &str) -> Key {
    Key::new(LIVE, format!("{MEANS_PREFIX}{pipeline}"))
}

pub(crate) fn outbox(sequence: u64) -> Key {
    Key::new(LIVE, format!("{OUTBOX_PREFIX}{sequence}"))
}

pub(crate) fn source(pipeline: &str, job: &str) -> Key {
    Key::new(LIVE, format!("{SOURCE_PREFIX}{pipeline}#{job}"))
}

pub(crate) fn set_aside(number: u64) -> Key {
    Key::new("set_aside", format!("{number:020}"))
}

pub(crate) fn inputs(output_id: &str, page: u32) -> Key {
    Key::new(INPUTS, format!("{output_id}#{page}"))
}

pub(crate) fn definition(digest: &str) -> Key {
    Key::new(DEFINITIONS, digest)
}

pub(crate) fn version(number: u32) -> Key {
    Key::new(VERSIONS, format!("{number:010}"))
}

pub(crate) fn runtimes(pipeline: &str) -> Key {
    Key::new("runtimes", pipeline)
}

pub(crate) fn firsts(pipeline: &str) -> Key {
    Key::new("firsts", pipeline)
}

pub(crate) fn runs(pipeline: &str) -> String {
    format!("run#{pipeline}")
}

/// Periods start on whole seconds, so their RFC 3339 texts sort by time.
pub(crate) fn run(run: &RunId) -> Key {
    Key::new(runs(&run.pipeline), run.start.to_string())
}

pub(crate) fn page(run: &RunId, page: usize) -> Key {
    Key::new(format!("page#{}", run.pipeline), format!("{}#{page}", run.start))
}

pub(crate) fn attempts(pipeline: &str) -> String {
    format!("attempt#{pipeline}")
}

pub(crate) fn attempt(run: &RunId, job: &str, number: u32) -> Key {
    Key::new(attempts(&run.pipeline), format!("{}#{job}#{number:06}", run.start))
}

pub(crate) fn external(run: &RunId, job: &str) -> Key {
    Key::new(format!("external#{}", run.pipeline), format!("{}#{job}", run.start))
}

pub(crate) fn lease(name: &str) -> Key {
    Key::new(LEASES, name)
}

pub(crate) fn reply(request: &str) -> Key {
    Key::new("reply", crate::codec::digest(request.as_bytes()))
}

pub(crate) fn log(at: Instant, name: &str) -> Key {
    Key::new(LOG, format!("{:015}#{name}", at.0.max(0)))
}
