//! What the translation of a task needs to know about its DAG and the other DAGs.

use std::collections::BTreeMap;

use super::{
    dag::{Dag, History},
    schedule::Timing,
};
use crate::Options;

/// A DAG with the names and periods that it has in Tidegate.
pub struct Named<'a> {
    pub dag: &'a Dag,
    pub pipeline: String,
    /// By task id.
    pub jobs: BTreeMap<&'a str, String>,
    pub timing: Timing,
}

/// What translating one task needs to know of the whole deployment.
pub struct Context<'a> {
    /// By DAG id.
    pub dags: BTreeMap<&'a str, Named<'a>>,
    pub history: &'a History,
    pub options: &'a Options,
}
