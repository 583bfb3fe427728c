//! Sources that have not been migrated.

use serde_json::json;

use crate::{check::commit, common::Sandbox};

const DAG: &str = r#"from airflow import DAG
from airflow.operators.bash import BashOperator

with DAG("features", schedule="@hourly") as dag:
    build = BashOperator(
        task_id="build",
        bash_command="./build.sh",
        wait_for_downstream=True,
    )
    train = BashOperator(task_id="train", bash_command="./train.sh")
    build >> train
"#;

#[test]
fn a_dag_file_is_analyzed_and_cited_at_its_own_lines() {
    let sandbox = Sandbox::with(&[("dags/ml/features.py", DAG)]);
    for path in ["dags", "dags/ml/features.py", "."] {
        let report =
            &sandbox.json(&["analyze", path, "--assume-duration", "2000s"])["pipelines"][0];
        assert_eq!(
            (&report["lambda_s"], &report["cycle"][0]["source"]),
            (&json!(4000.0), &json!("assumed"))
        );
        let cited = [0, 1].map(|step| &report["cycle"][step]["edge"]);
        let cited =
            cited.map(|edge| format!("{}:{}", edge["file"].as_str().unwrap(), edge["line"]));
        assert_eq!(cited, ["dags/ml/features.py:8", "dags/ml/features.py:11"]);
    }
}

#[test]
fn what_could_not_be_read_is_said() {
    let dag = format!("{DAG}    for task in load_tasks():\n        train >> task\n");
    let sandbox = Sandbox::with(&[("dags/features.py", &dag)]);
    sandbox.run(&["analyze", "dags"]).success().says("λ may be too low: dags/features.py:1");
}

#[test]
fn the_gate_works_on_dag_files() {
    let sandbox = Sandbox::with(&[("dags/ml/features.py", &DAG.replace("=True", "=False"))]);
    commit(&sandbox);
    for path in ["dags", "dags/ml/features.py"] {
        sandbox.run(&["check", path, "--against", "HEAD"]).success().says("No change");
    }
    sandbox.write("dags/ml/features.py", DAG);
    for path in ["dags", "dags/ml/features.py"] {
        let refused = sandbox.run(&["check", path, "--against", "HEAD"]).exits(3);
        refused.says("Before: no cycle").says("`build needs train@-1` (dags/ml/features.py:8)");
    }
}
