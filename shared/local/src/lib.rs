//! Tidegate on one machine: the state folder, its SQLite store, and the runner of shell jobs.

mod folder;
mod locks;
pub mod runner;
mod store;

pub use folder::{FolderIdentity, StateFolder};
pub use locks::{HostLock, LockHolder, WakePipe, WriterLock};
pub use store::SqliteStore;

/// The wall clock. The engine has none of its own.
pub fn now() -> tidegate_model::Instant {
    std::time::SystemTime::now().into()
}
