//! Turns a pipeline of any size into few enough boxes to read.

use std::collections::{BTreeMap, BTreeSet};

use tidegate_analysis::graph::{Graph, Node};

/// A longer chain has several of its steps in each layer.
const MAX_LAYERS: usize = 60;
/// So many layers fit side by side; more are drawn from top to bottom.
const LAYERS_ACROSS: usize = 5;
const BOXES_DOWN: usize = 20;
const BOXES_ACROSS: usize = 6;

pub struct Group {
    pub layer: usize,
    pub jobs: Vec<Node>,
    /// What their names have in common.
    pub stem: Option<String>,
}

pub struct Folded {
    pub groups: Vec<Group>,
    /// By node.
    pub group_of: Vec<usize>,
    /// Each leads to a later layer, and none is implied by the others.
    pub edges: BTreeSet<(usize, usize)>,
    pub left_to_right: bool,
}

/// `score` for `score[eu]`, and `load_part` for `load_part_017`.
fn stem(name: &str) -> &str {
    let family = tidegate_model::name::family(name);
    match family.rsplit_once(['_', '-']) {
        Some((stem, last)) if last.ends_with(|c: char| c.is_ascii_digit()) => stem,
        _ => family.trim_end_matches(|c: char| c.is_ascii_digit()),
    }
}

pub fn inputs(graph: &Graph, node: Node) -> impl Iterator<Item = Node> {
    graph.inputs(node).iter().filter(|edge| edge.back == 0).map(|edge| edge.from)
}

/// `rank` says which jobs most deserve a box of their own: those below `u8::MAX`, lowest first.
pub fn fold(graph: &Graph, rank: impl Fn(Node) -> u8) -> Folded {
    let mut depths = vec![0_usize; graph.len()];
    for &node in graph.sinks_first().iter().rev() {
        depths[node.index()] =
            inputs(graph, node).map(|input| depths[input.index()] + 1).max().unwrap_or(0);
    }
    let depth = depths.iter().max().map_or(0, |deepest| deepest + 1);
    let per_layer = depth.div_ceil(MAX_LAYERS).max(1);
    let mut layers = vec![Vec::new(); depth.div_ceil(per_layer)];
    for node in graph.nodes() {
        layers[depths[node.index()] / per_layer].push(node);
    }
    let left_to_right = layers.len() <= LAYERS_ACROSS;
    let room = if per_layer > 1 {
        1
    } else if left_to_right {
        BOXES_DOWN
    } else {
        BOXES_ACROSS
    };
    let layers = layers.into_iter().enumerate();
    let groups: Vec<_> =
        layers.flat_map(|(layer, jobs)| fold_layer(graph, layer, jobs, room, &rank)).collect();
    let mut group_of = vec![0; graph.len()];
    for (place, group) in groups.iter().enumerate() {
        for job in &group.jobs {
            group_of[job.index()] = place;
        }
    }
    Folded { edges: edges(graph, &group_of, groups.len()), groups, group_of, left_to_right }
}

/// Jobs that are named alike share a box, and if that is not enough, so do the least important.
fn fold_layer(
    graph: &Graph,
    layer: usize,
    mut jobs: Vec<Node>,
    room: usize,
    rank: impl Fn(Node) -> u8,
) -> Vec<Group> {
    if jobs.len() <= room {
        return jobs.into_iter().map(|job| Group { layer, jobs: vec![job], stem: None }).collect();
    }
    jobs.sort_by_key(|job| rank(*job));
    let mut alike = BTreeMap::<_, Vec<Node>>::new();
    for (place, job) in jobs.into_iter().enumerate() {
        let alone = (rank(job) < u8::MAX && place < room / 2).then_some(place);
        alike.entry((alone.is_none(), alone, stem(&graph.job(job).name))).or_default().push(job);
    }
    let mut groups: Vec<_> = alike.into_iter().collect();
    groups.sort_by_key(|((shared, ..), jobs)| (*shared, std::cmp::Reverse(jobs.len())));
    let group =
        |((.., stem), jobs): ((_, _, &str), _)| Group { layer, jobs, stem: Some(stem.into()) };
    let mut groups: Vec<_> = groups.into_iter().map(group).collect();
    if groups.len() > room {
        let jobs = groups.drain(room - 1..).flat_map(|group| group.jobs).collect();
        groups.push(Group { layer, jobs, stem: None });
    }
    groups
}

/// Groups are in layer order, so a group's ancestors are known before it is reached.
fn edges(graph: &Graph, group_of: &[usize], groups: usize) -> BTreeSet<(usize, usize)> {
    let mut sources = vec![BTreeSet::<usize>::new(); groups];
    for node in graph.nodes() {
        let to = group_of[node.index()];
        sources[to].extend(
            inputs(graph, node).map(|input| group_of[input.index()]).filter(|from| *from < to),
        );
    }
    let mut edges = BTreeSet::new();
    let mut ancestors = Vec::<BTreeSet<usize>>::new();
    for (to, sources) in sources.iter().enumerate() {
        let mut known = BTreeSet::<usize>::new();
        for &from in sources.iter().rev() {
            if known.insert(from) {
                edges.insert((from, to));
                known.extend(&ancestors[from]);
            }
        }
        ancestors.push(known);
    }
    edges
}
