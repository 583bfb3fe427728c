//! Howard's algorithm against two that share nothing with it.

use fastrand::Rng;
use tidegate_analysis::drift::solver::{Deadlock, Edge, MAX_COST, Policy, Ratio, Solver};

struct Graph {
    costs: Vec<i64>,
    edges: Vec<Edge>,
}

/// Edges within a run go from lower to higher rank, so every cycle looks back.
fn random_graph(random: &mut Rng, most_nodes: u32) -> Graph {
    let nodes = random.u32(1..=most_nodes);
    let mut rank: Vec<_> = (0..nodes).collect();
    random.shuffle(&mut rank);
    // Small costs give ties and zeros.
    let largest = [0, 1, 3, 1000, MAX_COST][random.usize(..5)];
    let islands = random.u32(1..=3);
    let deepest = random.i32(1..=4);
    let mut edges = Vec::new();
    for _ in 0..random.u32(0..=nodes * 4) {
        let from = random.u32(..nodes);
        let to = random.u32(..nodes);
        let forward = rank[from as usize] < rank[to as usize];
        let back = if forward && random.u8(..4) > 0 { 0 } else { random.i32(1..=deepest) };
        if from % islands <= to % islands {
            edges.push(Edge { from, to, back });
        }
    }
    Graph { costs: (0..nodes).map(|_| random.i64(0..=largest)).collect(), edges }
}

/// Also checks that each cycle it names exists and has the ratio that it claims.
fn howard(graph: &Graph, policy: &mut Policy) -> Option<Ratio> {
    let solver = Solver::new(graph.costs.len(), &graph.edges, |_| true);
    let cycles = solver.solve(&graph.costs, policy).unwrap();
    for cycle in &cycles {
        let edges: Vec<_> = cycle.edges.iter().map(|&edge| graph.edges[edge as usize]).collect();
        assert!(edges.iter().zip(edges.iter().cycle().skip(1)).all(|(a, b)| a.to == b.from));
        let cost = edges.iter().map(|edge| i128::from(graph.costs[edge.to as usize])).sum();
        let periods = edges.iter().map(|edge| i128::from(edge.back)).sum();
        assert_eq!(cycle.ratio, Ratio { cost, periods });
    }
    cycles.iter().map(|cycle| cycle.ratio).max()
}

/// Karp's theorem on the graph whose every step is exactly one period: a state is a node and how
/// many periods ago it ended.
fn karp(graph: &Graph) -> Option<Ratio> {
    let nodes = graph.costs.len();
    let depth = graph.edges.iter().map(|edge| edge.back as usize).max()?.max(1);
    let states = nodes * depth;
    let mut walks = vec![vec![Some(0_i128); states]];
    for step in 0..states {
        let before = &walks[step];
        let mut ends: Vec<Option<i128>> = vec![None; nodes];
        loop {
            let known = ends.clone();
            for &Edge { from, to, back } in &graph.edges {
                let start = match back as usize {
                    0 => ends[from as usize],
                    back => before[(back - 1) * nodes + from as usize],
                };
                let end = start.map(|start| start + i128::from(graph.costs[to as usize]));
                ends[to as usize] = ends[to as usize].max(end);
            }
            if ends == known {
                break;
            }
        }
        ends.extend_from_slice(&before[..states - nodes]);
        walks.push(ends);
    }
    let bound = |state: usize| {
        let longest = walks[states][state]?;
        let mean = |k: usize| {
            Some(Ratio { cost: longest - walks[k][state]?, periods: (states - k) as i128 })
        };
        (0..states).filter_map(mean).min()
    };
    (0..states).filter_map(bound).max()
}

/// Tries every simple cycle, from its lowest node.
fn brute_force(graph: &Graph) -> Option<Ratio> {
    fn extend(graph: &Graph, path: &mut Vec<u32>, so_far: Ratio) -> Option<Ratio> {
        let first = path[0];
        let last = path[path.len() - 1];
        let mut best = None;
        for edge in graph.edges.iter().filter(|edge| edge.from == last) {
            let cost = so_far.cost + i128::from(graph.costs[edge.to as usize]);
            let ratio = Ratio { cost, periods: so_far.periods + i128::from(edge.back) };
            if edge.to == first {
                best = best.max(Some(ratio));
            } else if edge.to > first && !path.contains(&edge.to) {
                path.push(edge.to);
                best = best.max(extend(graph, path, ratio));
                path.pop();
            }
        }
        best
    }
    let from = |node| extend(graph, &mut vec![node], Ratio { cost: 0, periods: 0 });
    (0..graph.costs.len() as u32).filter_map(from).max()
}

#[test]
fn howard_karp_and_brute_force_agree() {
    let mut cyclic = 0;
    let mut fractional = 0;
    let mut several = 0;
    for seed in 0..3000 {
        let graph = random_graph(&mut Rng::with_seed(seed), 7);
        let lambda = howard(&graph, &mut Policy::default());
        assert_eq!(lambda, karp(&graph), "seed {seed}");
        assert_eq!(lambda, brute_force(&graph), "seed {seed}");
        cyclic += usize::from(lambda.is_some());
        fractional += usize::from(lambda.is_some_and(|ratio| ratio.cost % ratio.periods != 0));
        let solver = Solver::new(graph.costs.len(), &graph.edges, |_| true);
        several += usize::from(solver.components().count() > 1);
    }
    assert!((1000..2900).contains(&cyclic) && fractional > 200 && several > 200);
}

#[test]
fn a_warm_start_changes_no_answer() {
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let mut graph = random_graph(&mut random, 40);
        let mut policy = Policy::default();
        for _ in 0..3 {
            assert_eq!(howard(&graph, &mut policy), karp(&graph), "seed {seed}");
            let node = random.usize(..graph.costs.len());
            graph.costs[node] = random.i64(0..2000);
            graph.edges.retain(|_| random.u8(..10) > 0);
        }
    }
}

/// Renumbering a node's periods makes some edges look ahead, and changes no cycle.
#[test]
fn edges_may_look_ahead_where_cycles_look_back() {
    for seed in 0..500 {
        let mut random = Rng::with_seed(seed);
        let mut graph = random_graph(&mut random, 12);
        let expected = karp(&graph);
        let shifts: Vec<_> = graph.costs.iter().map(|_| random.i32(-3..=3)).collect();
        for edge in &mut graph.edges {
            edge.back += shifts[edge.to as usize] - shifts[edge.from as usize];
        }
        assert_eq!(howard(&graph, &mut Policy::default()), expected, "seed {seed}");
    }
}

#[test]
fn a_chain_of_20_000_needs_no_stack_and_cannot_overflow() {
    let forward = (1..20_000).map(|to| Edge { from: to - 1, to, back: 0 });
    let backward = (1..20_000).map(|from| Edge { from, to: from - 1, back: 400 });
    let ring = Edge { from: 19_999, to: 0, back: 3 };
    let edges = forward.chain(backward).chain([ring]).collect();
    let graph = Graph { costs: vec![MAX_COST; 20_000], edges };
    let expected = Ratio { cost: i128::from(MAX_COST) * 20_000, periods: 3 };
    assert_eq!(howard(&graph, &mut Policy::default()), Some(expected));
}

#[test]
fn a_cycle_that_does_not_look_back_is_a_deadlock() {
    let edges = [(0, 1, 1), (1, 0, 1), (1, 0, -1)].map(|(from, to, back)| Edge { from, to, back });
    let solved = Solver::new(2, &edges, |_| true).solve(&[1, 1], &mut Policy::default());
    assert_eq!(solved, Err(Deadlock));
}
