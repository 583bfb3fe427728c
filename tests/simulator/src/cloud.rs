//! The stack around the engine: the clock, the inbox, the scheduler function and the queues.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, VecDeque},
    rc::Rc,
};

use fastrand::Rng;
use tidegate_engine::{
    Envelope, Error, Host, Input, Reader, Releases, Scheduler,
    memory::at_once,
    ports::{Capacity, Outbox, Outgoing},
};
use tidegate_model::{Instant, Millis};

use crate::{
    Options, Sabotage, Totals,
    executor::Executor,
    faults::{Fault, Rates},
    oracle::Facts,
    project::Plan,
    store::{Disk, SimulatedStore},
    workers,
};

/// 2026-06-01T00:00:00Z.
pub(crate) const EPOCH: Instant = Instant(1_780_272_000_000);
/// Any two clocks differ by at most twice this.
pub(crate) const MAX_SKEW: Millis = Millis(1_200);
const VISIBILITY: Millis = Millis::seconds(8);

#[derive(Default)]
struct Inbox {
    messages: VecDeque<(u64, Envelope)>,
    added: u64,
    /// The one message group is in flight until then.
    locked_until: Instant,
    /// Function instances that are not running now, with their caches.
    idle: Vec<Scheduler>,
    wakes: BTreeSet<Instant>,
}

impl Inbox {
    /// Deletes a batch that was handled. Returns when to send a wake, if one is needed.
    fn acknowledge(
        &mut self,
        ids: &[u64],
        lock: Instant,
        deadline: Option<Instant>,
        now: Instant,
    ) -> Option<Instant> {
        self.messages.retain(|(id, _)| !ids.contains(id));
        if self.locked_until == lock {
            self.locked_until = now;
        }
        let soon = deadline.filter(|at| *at < now + Millis::minutes(1))?;
        // Delayed messages count whole seconds.
        Some(Instant(soon.max(now).0 / 1000 * 1000 + 1000)).filter(|at| self.wakes.insert(*at))
    }
}

pub(crate) struct Cloud {
    pub executor: Rc<Executor>,
    pub options: Options,
    pub plan: Plan,
    pub disk: Disk,
    pub facts: RefCell<Facts>,
    pub totals: RefCell<Totals>,
    pub faulty: Cell<bool>,
    pub finished: Cell<bool>,
    pub violation: Cell<Option<String>>,
    random: RefCell<Rng>,
    rates: Rates,
    inbox: RefCell<Inbox>,
}

impl Cloud {
    pub(crate) fn new(seed: u64, options: Options) -> Self {
        let mut random = Rng::with_seed(seed);
        // Small transactions make small projects use the journal.
        let items = if random.u8(..4) == 0 { random.usize(3..10) } else { 100 };
        Self {
            executor: Rc::new(Executor::new(EPOCH)),
            options,
            plan: Plan::new(&mut random),
            disk: Disk::new(Capacity { items, ..Capacity::DYNAMODB }),
            facts: RefCell::default(),
            totals: RefCell::default(),
            faulty: Cell::new(true),
            finished: Cell::new(false),
            violation: Cell::new(None),
            rates: Rates::new(&mut random),
            random: RefCell::new(random),
            inbox: RefCell::default(),
        }
    }

    /// Another namespace on the same clock.
    #[cfg(test)]
    pub(crate) fn beside(&self, disk: Disk) -> Self {
        Self {
            executor: self.executor.clone(),
            disk,
            faulty: self.faulty.clone(),
            ..Self::new(0, self.options)
        }
    }

    pub(crate) fn now(&self) -> Instant {
        self.executor.now()
    }

    /// How far some machine's clock is off.
    pub(crate) fn skew(&self) -> Millis {
        if self.strikes(Fault::ClockSkew) {
            self.up_to(MAX_SKEW.0 * 2) - MAX_SKEW
        } else {
            Millis::ZERO
        }
    }

    pub(crate) fn below(&self, bound: usize) -> usize {
        self.random.borrow_mut().usize(..bound)
    }

    pub(crate) fn one_in(&self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub(crate) fn up_to(&self, most_ms: i64) -> Millis {
        Millis(self.random.borrow_mut().i64(0..=most_ms))
    }

    pub(crate) fn strikes(&self, fault: Fault) -> bool {
        let struck = self.faulty.get() && self.rates.strikes(fault, &mut self.random.borrow_mut());
        self.totals.borrow_mut().faults += u64::from(struck);
        struck
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.executor.spawn(self.now(), Box::pin(task));
    }

    pub(crate) async fn sleep(&self, span: Millis) {
        self.executor.sleep(span).await;
    }

    pub(crate) async fn sleep_up_to(&self, most_ms: i64) {
        self.sleep(self.up_to(most_ms)).await;
    }

    /// One leg of a network call.
    pub(crate) async fn call(&self) {
        self.sleep_up_to(if self.strikes(Fault::Stall) { VISIBILITY.0 * 2 } else { 20 }).await;
        if self.strikes(Fault::Crash) {
            self.executor.crash().await;
        }
    }

    pub(crate) fn violate(&self, violation: String) {
        self.violation.set(self.violation.take().or(Some(violation)));
    }

    pub(crate) fn trace(&self, line: impl FnOnce() -> String) {
        if self.options.trace {
            println!("{} {}", self.now(), line());
        }
    }

    /// The committed state, read with no faults and no time passing.
    pub(crate) fn reader(&self) -> Result<Reader, Error> {
        at_once(Reader::open(&self.disk.truth, "default", true, self.now()))
    }

    pub(crate) fn inbox_is_empty(&self) -> bool {
        self.inbox.borrow().messages.is_empty()
    }

    /// When a queue or topic delivers one message: never, once or several times.
    pub(crate) fn deliveries(&self, may_be_lost: bool) -> Vec<Millis> {
        if may_be_lost && self.strikes(Fault::Loss) {
            return Vec::new();
        }
        let copies = if self.strikes(Fault::Repeat) { 2 + self.below(2) } else { 1 };
        (0..copies)
            .map(|_| self.up_to(if self.strikes(Fault::Delay) { 60_000 } else { 100 }))
            .collect()
    }
}

/// Puts an input in the inbox now.
pub(crate) fn enqueue(cloud: &Rc<Cloud>, envelope: Envelope) {
    cloud.trace(|| format!("in: {}", serde_json::to_string(&envelope).unwrap_or_default()));
    cloud.facts.borrow_mut().entered_inbox(&envelope, cloud.now());
    let mut inbox = cloud.inbox.borrow_mut();
    inbox.added += 1;
    let id = inbox.added;
    inbox.messages.push_back((id, envelope));
    drop(inbox);
    poll_inbox(cloud);
}

/// Sends an input by a route that may delay, repeat and reorder it.
pub(crate) fn publish(cloud: &Rc<Cloud>, input: Input, may_be_lost: bool) {
    let envelope = Envelope::new(input, cloud.now() + cloud.skew());
    for delay in cloud.deliveries(may_be_lost) {
        let (later, envelope) = (cloud.clone(), envelope.clone());
        cloud.facts.borrow_mut().in_transit += 1;
        cloud.spawn(async move {
            later.sleep(delay).await;
            later.facts.borrow_mut().in_transit -= 1;
            enqueue(&later, envelope);
        });
    }
}

pub(crate) async fn tick(cloud: Rc<Cloud>) {
    loop {
        cloud.sleep(Millis::seconds(55) + cloud.up_to(10_000)).await;
        enqueue(&cloud, Envelope::new(Input::Tick, cloud.now() + cloud.skew()));
    }
}

/// Hands the oldest messages to a function instance, unless one has them already.
fn poll_inbox(cloud: &Rc<Cloud>) {
    let mut inbox = cloud.inbox.borrow_mut();
    let locked = inbox.locked_until > cloud.now() && !cloud.strikes(Fault::TwoSchedulers);
    if inbox.messages.is_empty() || locked {
        return;
    }
    inbox.locked_until = cloud.now() + VISIBILITY;
    let batch = inbox.messages.iter().take(1 + cloud.below(10)).cloned().collect();
    let warm = inbox.idle.len();
    let cached = (warm > 0).then(|| inbox.idle.swap_remove(cloud.below(warm)));
    let scheduler = cached.filter(|_| !cloud.strikes(Fault::LostCache)).unwrap_or_else(|| {
        let entropy = [cloud.below(256) as u8; 32];
        Scheduler::new(Host { leases: true, releases: Releases::All, ..Host::passive(entropy) })
    });
    cloud.spawn(invoke(cloud.clone(), scheduler, batch, inbox.locked_until));
    let later = cloud.clone();
    cloud.spawn(async move {
        later.sleep(VISIBILITY).await;
        poll_inbox(&later);
    });
}

async fn invoke(
    cloud: Rc<Cloud>,
    mut scheduler: Scheduler,
    batch: Vec<(u64, Envelope)>,
    lock: Instant,
) {
    let (ids, inputs): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
    let judging = !inputs.iter().any(|envelope| envelope.input == Input::Tick);
    let hides_leases = judging && cloud.options.sabotage == Some(Sabotage::LeaseCheck);
    let store = SimulatedStore { hides_leases, ..SimulatedStore::new(&cloud) };
    let turn =
        scheduler.turn(&store, &Queues(cloud.clone()), &inputs, cloud.now() + cloud.skew()).await;
    cloud.trace(|| {
        format!(
            "turn {ids:?}: {:?}",
            turn.as_ref().map(|turn| (&turn.replies, &turn.rejected, &turn.troubles))
        )
    });
    cloud.call().await;
    cloud.inbox.borrow_mut().idle.push(scheduler);
    let turn = match turn {
        Ok(turn) => turn,
        Err(Error::Store(_) | Error::Moved) => return,
        Err(error) => return cloud.violate(error.to_string()),
    };
    let wake = cloud.inbox.borrow_mut().acknowledge(&ids, lock, turn.next_deadline, cloud.now());
    poll_inbox(&cloud);
    if let Some(at) = wake {
        cloud.sleep(at - cloud.now()).await;
        enqueue(&cloud, Envelope::new(Input::Tick, cloud.now()));
    }
}

struct Queues(Rc<Cloud>);

impl Outbox for Queues {
    async fn send(&self, messages: &[Outgoing]) -> Vec<Result<(), String>> {
        let (cloud, mut answers) = (&self.0, Vec::new());
        for message in messages {
            cloud.call().await;
            if cloud.strikes(Fault::RefusedSend) {
                let hidden = cloud.options.sabotage == Some(Sabotage::Resend);
                answers.push(if hidden { Ok(()) } else { Err("refused".into()) });
                continue;
            }
            cloud.trace(|| format!("out: {}", serde_json::to_string(message).unwrap_or_default()));
            if let Outgoing::Release { release, .. } = message {
                cloud.facts.borrow_mut().sent(release);
                for delay in cloud.deliveries(true) {
                    cloud.spawn(workers::consume(cloud.clone(), release.clone(), delay));
                }
            }
            answers.push(if cloud.strikes(Fault::LostReply) {
                Err("reply lost".into())
            } else {
                Ok(())
            });
        }
        cloud.call().await;
        answers
    }
}
