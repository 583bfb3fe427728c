//! What a deployment must allow for a project: IAM actions and hosts.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tidegate_aws::signed::partition;
use tidegate_model::{
    Job, Kind, Project,
    environment::stored_secrets,
    launch::{Arn, Athena, Ecs, Header, Launch, Redshift, Secret, SecretStore, Target, Warehouse},
    paging::{Heartbeat, Paging},
};

/// The stack's own region and account, or `*` where they are not known.
#[derive(Clone, Copy)]
pub struct Location<'a> {
    pub partition: &'a str,
    pub region: &'a str,
    pub account: &'a str,
}

impl<'a> Location<'a> {
    pub fn new(region: &'a str, account: &'a str) -> Self {
        Self { partition: partition(region), region, account }
    }

    /// A `name` that is an ARN already stays as it is.
    pub fn arn(self, service: &str, kind: &str, name: &str) -> String {
        let Self { partition, region, account } = self;
        let (region, account) = match service {
            "s3" => ("", ""),
            "iam" => ("", account),
            _ => (region, account),
        };
        match Arn::parse(name) {
            Some(_) => name.into(),
            None => format!("arn:{partition}:{service}:{region}:{account}:{kind}{name}"),
        }
    }
}

#[derive(Default)]
pub struct Permissions {
    /// Resources, by the actions and the condition that they share.
    grants: BTreeMap<(Vec<String>, Option<String>), BTreeSet<String>>,
    /// For the stack's `AllowedHosts`.
    pub hosts: BTreeSet<String>,
    /// What the definitions cannot tell, so that the policy leaves it out.
    pub notes: BTreeSet<String>,
}

impl Permissions {
    pub fn of(project: &Project, location: Location) -> Self {
        let mut permissions = Self::of_paging(&project.paging);
        project.jobs().for_each(|job| permissions.add(job, location));
        permissions
    }

    pub fn of_job(job: &Job, location: Location) -> Self {
        let mut permissions = Self::default();
        permissions.add(job, location);
        permissions
    }

    /// What the runner of this name, or its workers, must be allowed for their jobs' `env`.
    pub fn of_runner(project: &Project, runner: &str, location: Location) -> Self {
        let mut permissions = Self::default();
        let mut grants = Grants { permissions: &mut permissions, location };
        let jobs = project.jobs().filter(|job| job.runner_name() == runner);
        jobs.flat_map(|job| stored_secrets(&job.env)).for_each(|(_, secret)| grants.secret(secret));
        permissions
    }

    pub fn of_paging(paging: &Paging) -> Self {
        let mut permissions = Self::default();
        if let Some(Heartbeat::Url(url)) = &paging.heartbeat {
            permissions.add_host(url);
        }
        permissions
    }

    fn add(&mut self, job: &Job, location: Location) {
        let Kind::Launch(launch) = &job.kind else { return };
        let elsewhere = launch.region.as_deref().map(|it| Location::new(it, location.account));
        Grants { permissions: self, location: elsewhere.unwrap_or(location) }.launch(launch, job);
    }

    fn add_host(&mut self, url: &str) {
        if let Ok(url) = url::Url::parse(url) {
            let origin = url.origin().ascii_serialization();
            self.hosts.insert(origin.trim_start_matches("https://").into());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.grants.is_empty()
    }

    pub fn policy(&self) -> Value {
        json!({"Version": "2012-10-17", "Statement": self.statements()})
    }

    pub fn statements(&self) -> Vec<Value> {
        let statements = self.grants.iter().map(|((actions, condition), resources)| {
            let condition = condition.as_ref().and_then(|it| serde_json::from_str::<Value>(it).ok());
            let statement = json!({"Effect": "Allow", "Action": actions, "Resource": resources, "Condition": condition});
            crate::remote::pruned(statement)
        });
        statements.collect()
    }
}

struct Grants<'a> {
    permissions: &'a mut Permissions,
    location: Location<'a>,
}

impl Grants<'_> {
    fn allow_if(
        &mut self,
        service: &str,
        actions: &[&str],
        resources: &[&str],
        condition: Option<Value>,
    ) {
        let actions = actions.iter().map(|action| format!("{service}:{action}")).collect();
        let granted = self.permissions.grants.entry((actions, condition.map(|it| it.to_string())));
        granted.or_default().extend(resources.iter().map(|&resource| resource.into()));
    }

    fn allow(&mut self, service: &str, actions: &[&str], resources: &[&str]) {
        self.allow_if(service, actions, resources, None);
    }

    /// A definition without a revision runs as its latest one.
    fn revisions(&self, service: &str, kind: &str, name: &str) -> String {
        let has_revision = name.rsplit('/').next().is_some_and(|last| last.contains(':'));
        self.location.arn(service, kind, name) + if has_revision { "" } else { ":*" }
    }

    fn launch(&mut self, launch: &Launch, job: &Job) {
        match &*launch.target {
            Target::Lambda(lambda) => {
                let actions =
                    ["GetFunctionConfiguration", "GetFunctionEventInvokeConfig", "InvokeFunction"];
                let function = self.location.arn("lambda", "function:", &lambda.function);
                self.allow("lambda", &actions, &[&function]);
                // Lambda can check a request for an unqualified name against its `$LATEST`.
                if !lambda.function.rsplit("function:").next().unwrap_or_default().contains(':') {
                    self.allow("lambda", &actions, &[&format!("{function}:$LATEST")]);
                }
            }
            Target::Ecs(ecs) => self.ecs(ecs),
            Target::Glue(glue) => {
                let actions = ["BatchStopJobRun", "GetJobRun", "GetJobRuns", "StartJobRun"];
                self.allow("glue", &actions, &[&self.location.arn("glue", "job/", &glue.job)]);
            }
            Target::Batch(batch) => {
                let definition = self.revisions("batch", "job-definition/", &batch.definition);
                let queue = self.location.arn("batch", "job-queue/", &batch.queue);
                self.allow(
                    "batch",
                    &["SubmitJob"],
                    &[&definition, definition.trim_end_matches(":*"), &queue],
                );
                self.allow("batch", &["TerminateJob"], &[&self.location.arn("batch", "job/", "*")]);
                self.allow("batch", &["DescribeJobs", "ListJobs"], &["*"]);
            }
            Target::StepFunction(machine) => {
                let arn = self.location.arn("states", "stateMachine:", &machine.state_machine);
                let (place, name) = arn.split_once(":stateMachine:").unwrap_or_default();
                let bare = name.split(':').next().unwrap_or_default();
                let executions = format!("{place}:execution:{bare}:tidegate-*");
                self.allow("states", &["StartExecution"], &[&arn]);
                self.allow("states", &["DescribeExecution", "StopExecution"], &[&executions]);
            }
            Target::Athena(athena) => self.athena(athena, job.expect.contains_key("rows")),
            Target::Redshift(redshift) => self.redshift(redshift),
            Target::Http(http) => {
                self.permissions.add_host(http.origin());
                for header in http.headers.values() {
                    if let Header::Secret { secret, .. } = header {
                        self.secret(secret);
                    }
                }
            }
            Target::QuickSight(quicksight) => {
                let mut dataset = self.location.arn("quicksight", "dataset/", &quicksight.dataset);
                if let Some(account) = &quicksight.account {
                    let own = format!(":{}:dataset/", self.location.account);
                    dataset = dataset.replacen(&own, &format!(":{account}:dataset/"), 1);
                }
                let ingestions = format!("{dataset}/ingestion/*");
                let actions = ["CancelIngestion", "CreateIngestion", "DescribeIngestion"];
                self.allow("quicksight", &actions, &[&format!("{dataset}/ingestion/tidegate-*")]);
                self.allow("quicksight", &["ListIngestions"], &[&dataset, &ingestions]);
            }
            Target::PowerBi(power_bi) => self.secret(&power_bi.client_secret),
            Target::Tableau(tableau) => {
                self.permissions.add_host(&tableau.server);
                self.secret(&tableau.token_secret);
            }
            Target::Publish(publish) => {
                self.allow("sns", &["Publish"], &[&self.location.arn("sns", "", &publish.topic)])
            }
        }
    }

    fn secret(&mut self, secret: &Secret) {
        let name = &secret.name;
        match secret.vault {
            SecretStore::Ssm => {
                let arn = self.location.arn("ssm", "parameter/", name.trim_start_matches('/'));
                self.allow("ssm", &["GetParameter"], &[&arn]);
            }
            SecretStore::SecretsManager => {
                // Secrets Manager ends each ARN with six random characters.
                let ending = if name.starts_with("arn:") { "" } else { "-??????" };
                let arn = self.location.arn("secretsmanager", "secret:", name) + ending;
                self.allow("secretsmanager", &["GetSecretValue"], &[&arn]);
            }
        }
    }

    fn ecs(&mut self, ecs: &Ecs) {
        let cluster = self.location.arn("ecs", "cluster/", &ecs.cluster);
        let in_cluster = || Some(json!({"ArnLike": {"ecs:cluster": cluster}}));
        let definition = self.revisions("ecs", "task-definition/", &ecs.task_definition);
        let tasks = cluster.replacen(":cluster/", ":task/", 1) + "/*";
        self.allow_if("ecs", &["RunTask"], &[&definition], in_cluster());
        self.allow_if("ecs", &["ListTasks"], &["*"], in_cluster());
        self.allow("ecs", &["DescribeTasks", "StopTask"], &[&tasks]);
        for role in &ecs.roles {
            let to_tasks =
                json!({"StringEquals": {"iam:PassedToService": "ecs-tasks.amazonaws.com"}});
            self.allow_if(
                "iam",
                &["PassRole"],
                &[&self.location.arn("iam", "role/", role)],
                Some(to_tasks),
            );
        }
        if ecs.roles.is_empty() {
            let task = &ecs.task_definition;
            self.permissions.notes.insert(format!(
                "if the task definition {task} has roles, list them under `roles`"
            ));
        }
    }

    fn athena(&mut self, athena: &Athena, counts_rows: bool) {
        let workgroup = self.location.arn("athena", "workgroup/", &athena.workgroup);
        let actions = ["GetQueryExecution", "StartQueryExecution", "StopQueryExecution"];
        self.allow("athena", &actions, &[&workgroup]);
        if counts_rows {
            self.allow("athena", &["GetQueryResults", "GetQueryRuntimeStatistics"], &[&workgroup]);
        }
        if let Some(catalog) = &athena.catalog {
            self.allow(
                "athena",
                &["GetDataCatalog"],
                &[&self.location.arn("athena", "datacatalog/", catalog)],
            );
        }
        if let Some(database) = &athena.database {
            let catalog = self.location.arn("glue", "catalog", "");
            let tables = self.location.arn("glue", "table/", &format!("{database}/*"));
            let actions =
                ["BatchGetPartition", "GetDatabase", "GetPartition", "GetPartitions", "GetTable"];
            self.allow(
                "glue",
                &actions,
                &[&catalog, &self.location.arn("glue", "database/", database), &tables],
            );
        }
        if let Some(folder) =
            athena.output.as_deref().and_then(|output| output.strip_prefix("s3://"))
        {
            let bucket = self.location.arn("s3", "", folder.split('/').next().unwrap_or_default());
            let objects =
                self.location.arn("s3", "", &format!("{}/*", folder.trim_end_matches('/')));
            self.allow("s3", &["GetBucketLocation", "ListBucket"], &[&bucket]);
            let actions =
                ["AbortMultipartUpload", "GetObject", "ListMultipartUploadParts", "PutObject"];
            self.allow("s3", &actions, &[&objects]);
        }
        let note = "Athena queries run as the launcher: also allow the data that they read and write, \
                    and the workgroup's results folder where a job states no `output`";
        self.permissions.notes.insert(note.into());
    }

    fn redshift(&mut self, redshift: &Redshift) {
        let warehouse = match &redshift.warehouse {
            Warehouse::Cluster(name) => self.location.arn("redshift", "cluster:", name),
            Warehouse::Workgroup(arn) if arn.starts_with("arn:") => arn.clone(),
            Warehouse::Workgroup(name) => {
                let note =
                    format!("give the workgroup {name} by its ARN to allow no other workgroup");
                self.permissions.notes.insert(note);
                self.location.arn("redshift-serverless", "workgroup/", "*")
            }
        };
        self.allow("redshift-data", &["ExecuteStatement"], &[&warehouse]);
        let own =
            json!({"StringEquals": {"redshift-data:statement-owner-iam-userid": "${aws:userid}"}});
        let actions = ["CancelStatement", "DescribeStatement", "ListStatements"];
        self.allow_if("redshift-data", &actions, &["*"], Some(own));
        match (&redshift.secret_arn, &redshift.warehouse) {
            (Some(arn), _) => self.allow("secretsmanager", &["GetSecretValue"], &[arn]),
            (None, Warehouse::Workgroup(_)) => {
                self.allow("redshift-serverless", &["GetCredentials"], &[&warehouse])
            }
            (None, Warehouse::Cluster(cluster)) => {
                let database = self.location.arn(
                    "redshift",
                    "dbname:",
                    &format!("{cluster}/{}", redshift.database),
                );
                match &redshift.db_user {
                    Some(user) => {
                        let user =
                            self.location.arn("redshift", "dbuser:", &format!("{cluster}/{user}"));
                        self.allow("redshift", &["GetClusterCredentials"], &[&database, &user]);
                    }
                    None => self.allow("redshift", &["GetClusterCredentialsWithIAM"], &[&database]),
                }
            }
        }
    }
}
