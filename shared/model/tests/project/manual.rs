//! The manual's page on pipeline files.

use serde_json::Value;
use tidegate_model::project::schema;

use crate::{parse, parsed};

fn page() -> String {
    std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/pipeline-file.md"))
        .unwrap()
}

#[test]
fn its_examples_form_a_valid_project() {
    let page = page();
    let blocks: Vec<_> =
        page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert_eq!(parsed(blocks[0]).warnings, [], "the first stands alone");
    let files: Vec<_> = blocks.iter().map(|block| ("example.yaml", block.as_bytes())).collect();
    let parsed = parse(&files).unwrap();
    assert_eq!((parsed.project.pipelines.len(), parsed.warnings), (blocks.len() - 1, vec![]));
}

#[test]
fn it_names_every_key() {
    let page = page();
    let mut pending = vec![schema::pipeline(), schema::shared()];
    while let Some(schema) = pending.pop() {
        for key in schema["properties"].as_object().into_iter().flat_map(|keys| keys.keys()) {
            assert!(page.contains(&format!("`{key}`")), "`{key}` is not described");
        }
        match schema {
            Value::Object(parts) => pending.extend(parts.into_iter().map(|(_, part)| part)),
            Value::Array(parts) => pending.extend(parts),
            _ => {}
        }
    }
}
