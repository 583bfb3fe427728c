//! The processes that run jobs: the [`local`] host behind `run` and `serve`, and a stack's
//! [`worker`]. Both run attempts with [`tidegate_local::runner`]. Other commands reach a scheduler
//! through [`client`].
//!
//! Nothing here prints. What a user should see goes to [`local::Progress`] or is a [`worker::Event`].

pub mod client;
mod error;
pub mod local;
pub mod paging;
pub mod worker;

pub use error::Error;
