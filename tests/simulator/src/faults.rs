//! What can go wrong.

use fastrand::Rng;
use tidegate_engine::Safeguard;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// A function or worker dies just before or after a call.
    Crash,
    /// A call hangs until the inbox has given the same batch to a second scheduler.
    Stall,
    TwoSchedulers,
    LostCache,
    Throttle,
    /// A commit is applied, and its reply is lost or the client's own retry is refused.
    LostReply,
    /// A commit lands after its caller has given up.
    LateCommit,
    HalfVisible,
    /// A queue refuses one message of a batch.
    RefusedSend,
    Repeat,
    Delay,
    Loss,
    ClockSkew,
    /// Every clock is set forward or back at once.
    ClockStep,
    WorkerDeath,
    WorkerPause,
    /// A consumer that lost the claim reports all the same.
    Impostor,
    HandBack,
    JobFailure,
    JobHang,
    /// A service does not accept a launched job for a while.
    ServiceBusy,
    /// A start call has no reply, whether or not it took effect.
    UnclearStart,
    /// A search does not find a new run for a while.
    SlowListing,
    /// The table fails a request.
    TableError,
    /// The topic holds an event back for minutes.
    LongDelay,
    /// Other functions take all of the account's concurrency for a while.
    Crowding,
}

/// The most that each fault happens, per thousand chances, in the order above.
const WORST: [u32; 26] = [
    20, 15, 200, 400, 60, 100, 80, 400, 200, 300, 150, 30, 800, 800, 120, 120, 800, 100, 250, 150,
    800, 900, 1000, 40, 300, 1000,
];

/// Each seed leaves out some faults, since all at once would hide each other.
pub(crate) struct Rates([u32; WORST.len()]);

impl Rates {
    pub(crate) fn new(random: &mut Rng) -> Self {
        Self(WORST.map(|worst| if random.u8(..3) == 0 { 0 } else { random.u32(1..=worst) }))
    }

    pub(crate) fn strikes(&self, fault: Fault, random: &mut Rng) -> bool {
        random.u32(..1000) < self.0[fault as usize]
    }
}

/// A safeguard that is put out of action, to show that the simulator notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// The store applies a commit whatever the revision.
    RevisionCheck,
    /// The scheduler sees no lease when it judges a result.
    LeaseCheck,
    /// A message that a queue refused counts as sent.
    Resend,
    /// `stuck` alerts are not delivered.
    StuckAlert,
    /// A turn that runs out of time is begun afresh. Only the load trial has turns that long.
    KeptTurn,
    /// A worker whose renewal has no answer only asks again. Only the load trial forbids a lost lease.
    Extension,
    /// The engine goes without one of its rules.
    Rule(Safeguard),
}

impl Sabotage {
    pub const ALL: [Self; 26] = [
        Self::RevisionCheck,
        Self::LeaseCheck,
        Self::Resend,
        Self::StuckAlert,
        Self::Rule(Safeguard::EarlySuccess),
        Self::Rule(Safeguard::EarlyRun),
        Self::Rule(Safeguard::StoppingAttempt),
        Self::Rule(Safeguard::OlderThanInput),
        Self::Rule(Safeguard::ExternalRedo),
        Self::Rule(Safeguard::RevisionOrder),
        Self::Rule(Safeguard::MissedLookBack),
        Self::Rule(Safeguard::EarlierPeriod),
        Self::Rule(Safeguard::VoidSuccess),
        Self::Rule(Safeguard::AddedShard),
        Self::Rule(Safeguard::OverlapOnRedo),
        Self::Rule(Safeguard::WithdrawLaunch),
        Self::Rule(Safeguard::RevokeLease),
        Self::Rule(Safeguard::ImportExclusion),
        Self::Rule(Safeguard::UnfinishedSource),
        Self::Rule(Safeguard::StartedSource),
        Self::Rule(Safeguard::LateResult),
        Self::Rule(Safeguard::Expectation),
        Self::Rule(Safeguard::CorrectedToEmpty),
        Self::Rule(Safeguard::NewList),
        Self::Rule(Safeguard::SharedFailure),
        Self::Rule(Safeguard::FailedRedo),
    ];
}
