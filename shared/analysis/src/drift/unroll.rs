//! Lays out a system's jobs period by period.
//!
//! Across schedules, one edge per job would mislead. If an hourly job needs its own past and
//! yesterday's daily job, which needs all hours, then the cycle holds 24 hourly jobs and one daily
//! job per day. So each job gets a copy for each of its periods in a stretch of the real calendar
//! after which all the schedules repeat, and the stretch's end wraps around to its start.

use std::collections::BTreeMap;

use tidegate_model::{Calendar, Instant, Match, Millis, Period};

use super::{
    network::{Network, NetworkArc},
    solver::Edge,
};

/// Past this many edges a system is not laid out.
const MAX_EDGES: usize = 2_000_000;
/// Both are Mondays at 13:00 UTC, when the day has begun everywhere. No zone changed its clocks in
/// the week of 3 June 2024, and the quarter from 1 April 2024 has exactly 13 weeks.
const JUNE: Instant = Instant(1_717_419_600_000);
const APRIL: Instant = Instant(1_711_976_400_000);
const STRETCHES: [(Instant, Millis); 5] = [
    (JUNE, Millis::hours(1)),
    (JUNE, Millis::days(1)),
    (JUNE, Millis::days(7)),
    (APRIL, Millis::days(91)),
    (APRIL, Millis::days(365)),
];
/// A schedule repeats after a stretch whose periods have its mean length, to within this share.
const TOLERANCE: f64 = 0.005;

/// One copy of each job for each of its periods in a stretch after which all schedules repeat.
/// Where there is only one schedule, that stretch is one period.
#[derive(Default)]
pub struct Layout {
    /// The network's node behind each copy.
    pub nodes: Vec<u32>,
    /// Their `back` counts whole stretches.
    pub edges: Vec<Edge>,
    /// The network's arc behind each edge.
    pub arcs: Vec<NetworkArc>,
    /// How many periods each pipeline, by its place, has in the stretch.
    pub periods: BTreeMap<usize, u32>,
}

pub fn one_schedule(network: &Network, arc: NetworkArc) -> bool {
    network.place(arc.from) == network.place(arc.to)
        || network.pipeline(arc.from).schedule == network.pipeline(arc.to).schedule
}

/// `arcs` are those of one strongly connected component. `None` if the layout would be too large.
pub fn lay_out(network: &Network, arcs: &[NetworkArc]) -> Option<Layout> {
    let mut nodes: Vec<_> = arcs.iter().map(|arc| arc.to).collect();
    nodes.sort_unstable();
    nodes.dedup();
    let mixed = arcs.iter().any(|&arc| !one_schedule(network, arc));
    let rings = if mixed { rings(network, &nodes)? } else { BTreeMap::new() };
    let mut layout = Layout::default();
    let mut firsts = Vec::new();
    for &node in &nodes {
        let copies = rings.get(&network.place(node)).map_or(1, |ring| ring.periods.len());
        layout.periods.insert(network.place(node), copies as u32);
        firsts.push(layout.nodes.len() as u32);
        layout.nodes.extend(std::iter::repeat_n(node, copies));
        if mixed && layout.nodes.len() > MAX_EDGES {
            return None;
        }
    }
    let copies = |node: u32| {
        let count = i64::from(layout.periods[&network.place(node)]);
        Some((firsts[nodes.binary_search(&node).ok()?], count))
    };
    for &arc in arcs {
        let (from, from_count) = copies(arc.from)?;
        let (to, to_count) = copies(arc.to)?;
        let matching = network.link(arc).map(|link| link.matching);
        let matching = matching.filter(|_| !one_schedule(network, arc));
        for period in 0..to_count {
            let earlier = period - i64::from(network.back(arc));
            let turns = earlier.div_euclid(to_count);
            let own = earlier.rem_euclid(to_count);
            let inputs = matching.map_or(own..own + 1, |matching| {
                let of = rings[&network.place(arc.to)].periods[own as usize];
                rings[&network.place(arc.from)].inputs(of, matching)
            });
            for input in inputs {
                layout.arcs.push(arc);
                layout.edges.push(Edge {
                    from: from + input.rem_euclid(from_count) as u32,
                    to: to + period as u32,
                    back: -(turns + input.div_euclid(from_count)) as i32,
                });
            }
            if mixed && layout.edges.len() > MAX_EDGES {
                return None;
            }
        }
    }
    Some(layout)
}

/// A pipeline's periods that end within the stretch. There is at least one.
struct PeriodCycle {
    calendar: Calendar,
    periods: Vec<Period>,
}

impl PeriodCycle {
    fn new(calendar: Calendar, start: Instant, length: Millis) -> Option<Self> {
        let within = |period: &Period| period.end <= start + length;
        let periods: Vec<_> = calendar.overlapping(start, start + length).filter(within).collect();
        (!periods.is_empty()).then_some(Self { calendar, periods })
    }

    fn repeats_after(&self, length: Millis) -> bool {
        let mean = self.calendar.schedule().mean_period();
        let span = mean.as_seconds_f64() * self.periods.len() as f64;
        (span / length.as_seconds_f64() - 1.0).abs() <= TOLERANCE
    }

    /// The periods that `of` needs, numbered from the ring's first. They may lie outside it.
    fn inputs(&self, of: Period, matching: Match) -> std::ops::Range<i64> {
        let inputs = self.calendar.inputs(of, matching);
        let between = |from, to| self.calendar.overlapping(from, to).count() as i64;
        let first = self.periods[0];
        let last = self.periods[self.periods.len() - 1];
        let start = inputs.first().map_or(0, |input| match self.periods.binary_search(input) {
            Ok(index) => index as i64,
            Err(0) => -between(input.start, first.start),
            Err(after) => after as i64 - 1 + between(last.end, input.end),
        });
        start..start + inputs.len() as i64
    }
}

/// By pipeline, for the shortest stretch that suits them all, or else the longest.
fn rings(network: &Network, nodes: &[u32]) -> Option<BTreeMap<usize, PeriodCycle>> {
    let pipelines: BTreeMap<_, _> =
        nodes.iter().map(|&node| (network.place(node), network.pipeline(node))).collect();
    STRETCHES.iter().enumerate().find_map(|(tried, &(start, length))| {
        let periods =
            pipelines.values().map(|each| length.0 / each.schedule.mean_period().0.max(1));
        if periods.sum::<i64>() > MAX_EDGES as i64 {
            return None;
        }
        let last_resort = tried + 1 == STRETCHES.len();
        let rings = pipelines.iter().map(|(&place, pipeline)| {
            let ring = PeriodCycle::new(Calendar::new(pipeline.schedule.clone()), start, length)?;
            (last_resort || ring.repeats_after(length)).then_some((place, ring))
        });
        rings.collect()
    })
}
