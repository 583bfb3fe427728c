//! Cuts a graph into the strongly connected components that hold a cycle.

use tidegate_model::graph::{Lists, Ties, strongly_connected, topological_order};

use super::Edge;

/// An edge between two nodes of a component, by their indexes in it.
#[derive(Clone, Copy)]
pub struct Input {
    pub from: u32,
    pub to: u32,
    pub back: i32,
    /// Its index in the whole graph.
    pub edge: u32,
}

pub struct Component {
    /// In the order of one run, so that a single sweep carries a change to the run's end.
    pub nodes: Vec<u32>,
    pub inputs: Lists<Input>,
    /// Indexes into `inputs.items`, by the node that they come from.
    pub outputs: Lists<u32>,
}

pub fn split(nodes: usize, edges: &[(u32, Edge)]) -> Vec<Component> {
    let ends = |(_, edge): &(u32, Edge)| (edge.from, edge.to);
    let (count, label) = strongly_connected(&Lists::new(nodes, edges.iter().map(ends)));
    let same_period = Lists::new(nodes, edges.iter().filter(|(_, edge)| edge.back == 0).map(ends));
    let (mut order, unordered) = topological_order(&same_period, Ties::FirstReady);
    order.extend(unordered);
    let members = Lists::new(count, order.iter().map(|&node| (label[node as usize], node)));
    let mut place = vec![0; nodes];
    for component in 0..count {
        for (index, &node) in members.of(component).iter().enumerate() {
            place[node as usize] = index as u32;
        }
    }
    let inner = edges.iter().filter(|(_, e)| label[e.from as usize] == label[e.to as usize]);
    let inner = inner.map(|&(edge, Edge { from, to, back })| {
        let input = Input { from: place[from as usize], to: place[to as usize], back, edge };
        (label[to as usize], input)
    });
    let inner = Lists::new(count, inner);
    let cyclic = (0..count).filter(|&component| !inner.of(component).is_empty());
    cyclic.map(|component| assemble(members.of(component), inner.of(component))).collect()
}

fn assemble(nodes: &[u32], inputs: &[Input]) -> Component {
    let inputs = Lists::new(nodes.len(), inputs.iter().map(|input| (input.to, *input)));
    let outputs = inputs.items.iter().zip(0..).map(|(input, index)| (input.from, index));
    Component { nodes: nodes.to_vec(), outputs: Lists::new(nodes.len(), outputs), inputs }
}
