//! Reads a job's `shards`, and checks the edges of jobs that have them.

use indexmap::IndexSet;
use serde_json::json;

use super::{JobDraft, Names};
use crate::{
    Name,
    project::{
        keys::{mapping, nested, syntax},
        needs::{Need, Reference},
        problem::{At, Problems, Read},
        values::Identifier,
        yaml::{Node, Value},
    },
};

pub(in crate::project) enum Shards {
    Named(IndexSet<Name>),
    /// The job that lists them at run time.
    From(Need),
}

mapping! {
    struct ListKeys requires ["from": "list_files"] {
        /// The job of this pipeline whose output is a JSON list of the names.
        from: Reference,
    }
}

syntax!(
    /// Gives `None` after a mistake.
    ShardList -> Option<Shards>,
    json!({ "anyOf": [
        { "type": "array", "items": Identifier::schema(), "minItems": 1 },
        nested::<ListKeys>(),
    ] }),
    |node, what, problems| match &node.value {
        Value::Map(_) => {
            let from = ListKeys::read(node, what, node.at, problems).and_then(|keys| keys.from.value);
            match from {
                Some(Some(need)) if need.back == 0 => Ok(Some(Shards::From(need))),
                Some(_) => Err(node.at.mistake("`from` must name one job of the same run")),
                None => Ok(None),
            }
        }
        Value::List(items) if !items.is_empty() => {
            let names = Names::read(node, what, problems)?.into_iter().map(|(name, _)| name);
            Ok(Some(Shards::Named(names.collect())))
        }
        _ => {
            let hint = "write, for example, `shards: [eu, us]`, `shards: [0, 1, 2]` or `shards: {from: list_files}`";
            Err(node.at.mistake("`shards` must list at least one name").hint(hint))
        }
    }
);

/// `list` is the job that `job` takes its shards from.
pub(in crate::project) fn check_list(
    job: &JobDraft,
    list: &JobDraft,
    is_in_run: bool,
    at: At,
) -> Read<()> {
    let name = &list.job.name;
    let (message, hint) = if !is_in_run {
        let hint = "add a job to this pipeline that needs it, and puts the list out again";
        ("`from` must name one job of the same run".into(), hint)
    } else if list.is_sharded() {
        (format!("`{name}` has shards, so it has no one list"), "let one job collect their names")
    } else if job.job.is_external() {
        let hint = "its reports could come before the names are known";
        ("an external job cannot take its shards from a list".into(), hint)
    } else if !list.job.expect.is_empty() {
        let hint = "put `expect` on the jobs that load what it lists";
        (format!("`{name}` puts out a list, which has no keys for its `expect`"), hint)
    } else if list.job.coalesces() {
        (
            format!("`{name}` is coalesced, so it has no list for each period"),
            "give it `coalesce: false`",
        )
    } else {
        return Ok(());
    };
    Err(at.mistake(message).hint(hint))
}

/// With `by_shard`, both jobs must have the same shards.
pub(in crate::project) fn check_partners(
    job: &JobDraft,
    input: &JobDraft,
    is_in_run: bool,
    at: At,
) -> Read<()> {
    let same = "give both jobs the same `shards`, such as one variable";
    if let Some(plain) = [job, input].into_iter().find(|it| !it.is_sharded()) {
        let name = &plain.job.name;
        return Err(
            at.mistake(format!("`by_shard` joins shard to shard, but `{name}` has no `shards`"))
        );
    }
    let [own_list, input_list] = [job, input].map(|it| it.list.as_ref().map(|need| &need.job));
    if own_list.or(input_list).is_some() && !is_in_run {
        let message = "shards from a list can be joined only to a required input of the same run";
        return Err(at.mistake(message).hint("each run has a list of its own; remove `by_shard`"));
    }
    if own_list != input_list {
        let (name, other) = (&job.job.name, &input.job.name);
        let message = format!("`{name}` and `{other}` do not take their shards from the same list");
        return Err(at.mistake(message).hint(same));
    }
    for (one, other) in [(job, input), (input, job)] {
        if let Some(alone) = one.shards.difference(&other.shards).next() {
            let (name, other) = (&one.job.name, &other.job.name);
            let message =
                format!("`{name}[{alone}]` has no partner: `{other}` has no shard `{alone}`");
            return Err(at.mistake(message).hint(same));
        }
    }
    Ok(())
}
