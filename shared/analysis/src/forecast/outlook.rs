//! When a target will probably finish: many plays, with runtimes drawn from history.

use tidegate_model::{Instant, Millis};

use super::{Phase, Play, Player, Scope, SharedFactor, Step, TaskIx, Workload};

/// With fewer plays the median is worse than the typical play.
const MIN_PLAYS: usize = 8;
const NOTABLE_SLOWDOWN: f64 = 1.2;

/// Tasks with a committed time: what is left of one baseline in one period.
#[derive(Clone, Debug)]
pub struct Target {
    pub tasks: Vec<TaskIx>,
    pub due: Instant,
}

/// A bound on the work of one forecast. Large workloads get fewer plays.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    plays: usize,
    tasks: usize,
    /// Of all scopes together.
    scopes: usize,
}

impl Effort {
    /// For the scheduler, which has events to get back to.
    pub const QUICK: Self = Self { plays: 100, tasks: 30_000, scopes: 500_000 };
    /// For someone who asked.
    pub const THOROUGH: Self = Self { plays: 400, tasks: 500_000, scopes: usize::MAX };
}

#[derive(Debug)]
pub struct Outlook {
    /// The median finish. `None` if it cannot finish until someone acts.
    pub expected: Option<Instant>,
    pub p90: Option<Instant>,
    /// Of finishing by the committed time, from 0 to 1.
    pub chance: f64,
    /// From the typical play. It may pass through work outside the scope that holds a slot.
    pub key_path: Vec<Step>,
    pub scope: Scope,
    /// How many times their cost the jobs on the key path are expected to take because tonight's
    /// jobs have been slow, if that is notable.
    pub slowdown: Option<f64>,
}

#[derive(Debug)]
pub struct Forecast {
    pub typical: Play,
    /// One per target, as far as the effort allows, and always for the first.
    pub outlooks: Vec<Outlook>,
    /// 1 if nothing is known to vary, or the workload is too large for more.
    pub plays: usize,
}

impl Forecast {
    pub fn new(player: &Player, targets: &[Target], effort: Effort) -> Self {
        let workload = player.workload;
        let typical = player.typical();
        let varies = workload.tasks().any(|(_, task)| task.varies());
        let affordable = effort.plays.min(effort.tasks / player.size().max(1));
        let mut finishes = vec![Vec::new(); targets.len()];
        let mut record = |play: &Play| {
            for (finishes, target) in finishes.iter_mut().zip(targets) {
                finishes.extend(play.finish(&target.tasks, workload.now));
            }
        };
        let plays = if varies && affordable >= MIN_PLAYS { affordable } else { 1 };
        match plays {
            1 => record(&typical),
            _ => (0..plays as u64).for_each(|number| record(&player.possible(number))),
        }
        let outlook = |(target, mut finishes): (&Target, Vec<Instant>)| {
            finishes.sort_unstable();
            let scope = Scope::new(player, &target.tasks);
            let in_time = finishes.partition_point(|finish| *finish <= target.due);
            let key_path = typical.key_path(workload, &target.tasks);
            let factors = key_path.iter().filter_map(|step| workload[step.task].factor);
            let slowdown = factors.map(SharedFactor::expected).reduce(f64::max);
            Outlook {
                expected: finishes.get(plays / 2).copied(),
                p90: finishes.get(plays * 9 / 10).copied(),
                chance: in_time as f64 / plays as f64 * scope.survival(workload),
                key_path,
                scope,
                slowdown: slowdown.filter(|it| *it >= NOTABLE_SLOWDOWN),
            }
        };
        let mut outlooks = Vec::new();
        let mut scopes = 0;
        for outlook in targets.iter().zip(finishes).map(outlook) {
            scopes += outlook.scope.tasks().len();
            outlooks.push(outlook);
            if scopes > effort.scopes {
                break;
            }
        }
        Self { typical, outlooks, plays }
    }
}

impl Outlook {
    /// The key path without the work that only competes for slots.
    pub fn own_path(&self) -> impl Iterator<Item = &Step> {
        self.key_path.iter().filter(|step| step.is_ancestor)
    }
}

impl Target {
    /// The last moment at which `task` can start afresh and the target still be met, counting slots
    /// and competing work. Whatever else is stuck is taken to be repaired at the same moment.
    pub fn last_start(&self, workload: &Workload, scope: &Scope, task: TaskIx) -> Option<Instant> {
        const HALVINGS: usize = 8;
        let stuck = |ix: &TaskIx| matches!(workload[*ix].phase, Phase::Failed | Phase::Stalled);
        let restarted: Vec<_> = scope.tasks().filter(stuck).chain([task]).collect();
        let mut trial = workload.clone();
        trial.held_pools.clear();
        let mut makes_it = |start: Instant| {
            for &ix in &restarted {
                trial[ix].phase = Phase::Waiting;
                trial[ix].not_before = workload[ix].not_before.max(start);
            }
            let finish = Player::new(&trial).typical().finish(&self.tasks, workload.now);
            finish.is_some_and(|finish| finish <= self.due)
        };
        let mut early = workload.now;
        let mut late = scope.latest(workload, task, self.due)?.start;
        if late < early || makes_it(late) {
            return (late >= early).then_some(late);
        }
        if !makes_it(early) {
            return None;
        }
        for _ in 0..HALVINGS {
            let middle = early + Millis((late - early).0 / 2);
            *(if makes_it(middle) { &mut early } else { &mut late }) = middle;
        }
        Some(early)
    }
}
