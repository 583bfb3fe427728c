//! The shared graph algorithms, against their definitions on random graphs.

use tidegate_model::graph::{
    Adjacency, Lists, Ties, disjoint_cycles, reachable, strongly_connected, topological_order,
};

fn leads_to(graph: &Adjacency, from: u32, to: u32) -> bool {
    reachable([from], |node| graph.of(node as usize).iter().copied()).contains(&to)
}

#[test]
fn orders_components_and_cycles_agree_with_reachability() {
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let nodes = rng.u32(1..10);
        let edges: Vec<_> =
            (0..rng.u32(..14)).map(|_| (rng.u32(..nodes), rng.u32(..nodes))).collect();
        let graph = Lists::new(nodes as usize, edges.iter().copied());
        let on_cycle = |&&(from, to): &&(u32, u32)| leads_to(&graph, to, from);

        let (_, component) = strongly_connected(&graph);
        for (a, b) in (0..nodes).flat_map(|a| (0..nodes).map(move |b| (a, b))) {
            let is_mutual = leads_to(&graph, a, b) && leads_to(&graph, b, a);
            assert_eq!(component[a as usize] == component[b as usize], is_mutual, "{edges:?}");
        }

        let follows_cycle =
            |node: &u32| edges.iter().filter(on_cycle).any(|edge| leads_to(&graph, edge.0, *node));
        for ties in [Ties::FirstReady, Ties::LowestNumber] {
            let (order, rest) = topological_order(&graph, ties);
            assert_eq!(rest, Vec::from_iter((0..nodes).filter(follows_cycle)), "{edges:?}");
            let all = [order, rest.clone()].concat();
            let position = |node| all.iter().position(|other| *other == node).unwrap();
            assert!(edges.iter().all(|&(a, b)| rest.contains(&b) || position(a) < position(b)));
        }

        let by_start = Lists::new(nodes as usize, edges.iter().map(|edge| (edge.0, *edge)));
        let cycles = disjoint_cycles(&by_start, |(_, to)| to as usize);
        assert_eq!(cycles.is_empty(), edges.iter().find(on_cycle).is_none(), "{edges:?}");
        for cycle in &cycles {
            assert!(cycle.iter().zip(cycle.iter().cycle().skip(1)).all(|(a, b)| a.1 == b.0));
        }
        let starts: Vec<_> = cycles.iter().flatten().map(|edge| edge.0).collect();
        assert_eq!(std::collections::BTreeSet::from_iter(&starts).len(), starts.len());
    }
}

#[test]
fn ties_decide_between_ready_nodes() {
    let graph = Lists::new(3, [(0, 1)].into_iter());
    assert_eq!(topological_order(&graph, Ties::FirstReady).0, [0, 2, 1]);
    assert_eq!(topological_order(&graph, Ties::LowestNumber).0, [0, 1, 2]);
}

#[test]
fn a_very_long_cycle_does_not_overflow_the_stack() {
    let nodes = 200_000;
    let graph = Lists::new(nodes as usize, (0..nodes).map(|node| (node, (node + 1) % nodes)));
    assert_eq!(strongly_connected(&graph).0, 1);
    assert_eq!(disjoint_cycles(&graph, |to| to as usize)[0].len(), nodes as usize);
    assert!(leads_to(&graph, 1, 0));
}
