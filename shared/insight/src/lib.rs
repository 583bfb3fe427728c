//! Everything that only reads Tidegate's state: answers to questions, forecasts, and monitoring.

pub mod baselines;
pub mod drift;
pub mod simulate;
pub mod view;

pub use baselines::monitor::Monitor;
pub use view::Reader;
