//! Where `run` jobs run on a stack, and the code that they are given there.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Millis, Name};

pub const DEFAULT_RUNNER: &str = "default";
/// The timeout of a `lambda` runner's function, which is the most that Lambda allows.
pub const LAMBDA_TIME_LIMIT: Millis = Millis::minutes(15);
/// How long a serverless runner may take to start, on top of the job's timeout.
pub const START_ALLOWANCE: Millis = Millis::minutes(10);

/// The settings of `runners:`. They belong to the deployment, and to no version.
pub type Runners = BTreeMap<Name, Runner>;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Runner {
    pub compute: Compute,
    /// The ARNs of managed policies for its role, or the names of AWS's own.
    pub managed_policies: Vec<String>,
    /// IAM statements for its role.
    pub statements: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Compute {
    Lambda(LambdaRunner),
    Fargate(FargateRunner),
    Workers,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LambdaRunner {
    pub memory_mb: u32,
    pub storage_mb: u32,
    /// Such as `3.13`.
    pub python: String,
    /// A path from the project's folder. Its packages travel with each version.
    #[serde(skip)]
    pub requirements: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FargateRunner {
    /// 1,024 to a vCPU.
    pub cpu_units: u32,
    pub memory_mb: u32,
    pub storage_mb: Option<u32>,
    pub image: String,
    /// An image with the AWS CLI, which copies Tidegate's runner into the task.
    pub aws_cli_image: Option<String>,
    /// If there are none, the stack's.
    pub subnets: Vec<String>,
    pub security_groups: Vec<String>,
    pub public_ip: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunnerKind {
    Lambda,
    Fargate,
    Workers,
}

impl Runner {
    pub fn kind(&self) -> RunnerKind {
        match self.compute {
            Compute::Lambda(_) => RunnerKind::Lambda,
            Compute::Fargate(_) => RunnerKind::Fargate,
            Compute::Workers => RunnerKind::Workers,
        }
    }

    /// `None` for the default runner's workers, which need nothing deployed: they share the stack's
    /// work queue.
    pub fn placement(&self, name: &Name) -> Option<Placement> {
        let kind = self.kind();
        (kind != RunnerKind::Workers || name != DEFAULT_RUNNER)
            .then(|| Placement { name: name.clone(), kind })
    }
}

/// The runner of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Placement {
    pub name: Name,
    pub kind: RunnerKind,
}

impl Placement {
    /// Whether the launcher starts something for each attempt.
    pub fn is_serverless(&self) -> bool {
        self.kind != RunnerKind::Workers
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, format!("{:?}", self.kind).to_lowercase())
    }
}

/// A version's code, as zip files that are named by their digests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bundles {
    /// The project's folder.
    pub project: String,
    /// By runner, what its `requirements` install.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub packages: BTreeMap<Name, Packages>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Packages {
    pub digest: String,
    /// What they were installed for.
    pub python: String,
    pub architecture: String,
}

impl Packages {
    pub fn fit(&self, python: &str, architecture: &str) -> bool {
        self.python == python && self.architecture == architecture
    }
}

impl Bundles {
    pub fn digests(&self) -> impl Iterator<Item = &String> {
        [&self.project].into_iter().chain(self.packages.values().map(|packages| &packages.digest))
    }
}
