//! `tidegate graph`: prints the job graph as Mermaid, DOT or JSON.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use serde::Serialize;
use tidegate_model::{Job, JobIx, Link, Match, Name, Pipeline};

use super::Selection;
use crate::output::{Exit, Output};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The diagram's language
    #[arg(long, default_value = "mermaid")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Mermaid,
    Dot,
}

/// The shards of a job are one node.
#[derive(Default, Serialize)]
struct Graph {
    jobs: Vec<Node>,
    edges: Vec<Edge>,
    #[serde(skip)]
    ids: BTreeMap<String, usize>,
}

#[derive(Serialize)]
struct Node {
    pipeline: Name,
    job: Name,
    shards: usize,
    /// The job that lists its shards at run time.
    #[serde(skip_serializing_if = "Option::is_none")]
    shards_from: Option<Name>,
    external: bool,
    bi_import: bool,
}

/// From an input to the job that needs it, each as `pipeline.job`.
#[derive(Serialize)]
struct Edge {
    from: String,
    to: String,
    look_back: u16,
    #[serde(rename = "match")]
    matching: Match,
    optional: bool,
    by_shard: bool,
    /// Left out of diagrams, where `needs: all` would otherwise cross everything.
    #[serde(skip)]
    implied: bool,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let project = args.selection.load()?;
    let graph = Graph::new(&project.pipelines, args.selection.of(&project)?);
    output.finish(&graph, || match args.format {
        Format::Mermaid => graph.mermaid(),
        Format::Dot => graph.dot(),
    })
}

fn id(pipeline: &str, job: &str) -> String {
    format!("{pipeline}.{job}")
}

fn families(pipeline: &Pipeline) -> impl Iterator<Item = &[Job]> {
    pipeline.jobs.chunk_by(|a, b| a.family() == b.family())
}

fn edges_into(pipeline: &Pipeline, job: &Job) -> Vec<Edge> {
    let to = id(&pipeline.name, job.family());
    let mut needs: Vec<_> = job.needs.iter().map(|need| pipeline.job(*need)).collect();
    // Only with `by_shard` does a job need one shard of an input, and not the shard next to it.
    let lacks_a_neighbour = |need: &&JobIx| {
        let mut neighbours = [need.index().wrapping_sub(1), need.index() + 1].into_iter();
        neighbours.any(|ix| {
            let is_sibling = |it: &Job| it.family() == pipeline.job(**need).family();
            pipeline.jobs.get(ix).is_some_and(is_sibling)
                && job.needs.binary_search(&JobIx::new(ix)).is_err()
        })
    };
    let by_shard: BTreeSet<_> = job
        .needs
        .iter()
        .filter(lacks_a_neighbour)
        .map(|need| pipeline.job(*need).family())
        .collect();
    needs.dedup_by_key(|need| need.family());
    // A clean-up job runs even if its inputs failed, so an edge from it implies none of its own.
    let required = needs.iter().filter(|need| (job.bi_import || job.always) && !need.always);
    let implied: BTreeSet<_> =
        required.flat_map(|need| &need.needs).map(|ix| pipeline.job(*ix).family()).collect();
    let in_run = needs.iter().map(|need| Edge {
        from: id(&pipeline.name, need.family()),
        to: to.clone(),
        look_back: 0,
        matching: Match::Covering,
        optional: false,
        by_shard: by_shard.contains(need.family())
            || job.fan_out.as_ref().is_some_and(|it| it.by_shard.contains(&need.name)),
        implied: implied.contains(need.family()),
    });
    let linked = |link: &Link| Edge {
        from: id(&link.pipeline, &link.job),
        to: to.clone(),
        look_back: link.back,
        matching: link.matching,
        optional: link.optional_until.is_some(),
        by_shard: link.shard.is_some(),
        implied: false,
    };
    in_run.chain(job.links.iter().map(linked)).collect()
}

impl Graph {
    /// The chosen pipelines, and the jobs of others that they need.
    fn new(all: &[Arc<Pipeline>], chosen: &[Arc<Pipeline>]) -> Self {
        let mut graph = Self::default();
        let mut shown = BTreeSet::new();
        for pipeline in chosen {
            for shards in families(pipeline) {
                shown.insert(id(&pipeline.name, shards[0].family()));
                graph.edges.extend(edges_into(pipeline, &shards[0]));
            }
        }
        shown.extend(graph.edges.iter().map(|edge| edge.from.clone()));
        for pipeline in all {
            for shards in families(pipeline) {
                let job = &shards[0];
                let id = id(&pipeline.name, job.family());
                if shown.contains(&id) {
                    graph.ids.insert(id, graph.jobs.len());
                    graph.jobs.push(Node {
                        pipeline: pipeline.name.clone(),
                        job: job.family().clone(),
                        shards: shards.len(),
                        shards_from: job.list_job().cloned(),
                        external: job.is_external(),
                        bi_import: job.bi_import,
                    });
                }
            }
        }
        graph
    }

    fn pipelines(&self) -> impl Iterator<Item = &[Node]> {
        self.jobs.chunk_by(|a, b| a.pipeline == b.pipeline)
    }

    fn drawn_edges(&self) -> impl Iterator<Item = &Edge> {
        self.edges.iter().filter(|edge| !edge.implied)
    }

    /// Nodes are numbered, because a name such as `end` or `a--b` means something to Mermaid.
    fn mermaid(&self) -> String {
        let mut text = String::from("flowchart LR\n");
        for (number, nodes) in self.pipelines().enumerate() {
            text += &format!("  subgraph p{number}[\"{}\"]\n", nodes[0].pipeline);
            for node in nodes {
                let (open, close) = node.shape([("([", "])"), ("[[", "]]"), ("[", "]")]);
                let number = self.ids[&id(&node.pipeline, &node.job)];
                text += &format!("    j{number}{open}\"{}\"{close}\n", node.label());
            }
            text += "  end\n";
        }
        for edge in self.drawn_edges() {
            let arrow = if edge.is_dashed() { "-.->" } else { "-->" };
            let label = edge.label().map(|label| format!("|\"{label}\"|")).unwrap_or_default();
            text +=
                &format!("  j{} {arrow}{label} j{}\n", self.ids[&edge.from], self.ids[&edge.to]);
        }
        text
    }

    fn dot(&self) -> String {
        let mut text = String::from("digraph tidegate {\n  rankdir=LR\n");
        for nodes in self.pipelines() {
            let pipeline = &nodes[0].pipeline;
            text += &format!("  subgraph \"cluster_{pipeline}\" {{\n    label=\"{pipeline}\"\n");
            for node in nodes {
                let id = id(pipeline, &node.job);
                let label = node.label();
                let shape = node.shape(["ellipse", "box3d", "box"]);
                text += &format!("    \"{id}\" [label=\"{label}\" shape={shape}]\n");
            }
            text += "  }\n";
        }
        for edge in self.drawn_edges() {
            let style = if edge.is_dashed() { " style=dashed" } else { "" };
            let label = edge.label().map(|label| format!(" [label=\"{label}\"{style}]"));
            text +=
                &format!("  \"{}\" -> \"{}\"{}\n", edge.from, edge.to, label.unwrap_or_default());
        }
        text + "}\n"
    }
}

impl Node {
    fn label(&self) -> String {
        match self.shards {
            _ if self.shards_from.is_some() => format!("{} ×n", self.job),
            0 | 1 => self.job.to_string(),
            shards => format!("{} ×{shards}", self.job),
        }
    }

    fn shape<T>(&self, [external, bi_import, other]: [T; 3]) -> T {
        match (self.external, self.bi_import) {
            (true, _) => external,
            (_, true) => bi_import,
            _ => other,
        }
    }
}

impl Edge {
    fn is_dashed(&self) -> bool {
        self.look_back > 0 || self.optional
    }

    fn label(&self) -> Option<String> {
        let words = [
            (self.look_back > 0).then(|| format!("@-{}", self.look_back)),
            (self.matching == Match::Latest).then(|| "latest".into()),
            self.optional.then(|| "optional".into()),
            self.by_shard.then(|| "by shard".into()),
        ];
        let words: Vec<_> = words.into_iter().flatten().collect();
        (!words.is_empty()).then(|| words.join(", "))
    }
}
