//! Switches with which the fault simulator disables one rule at a time, to show that it detects the
//! resulting errors. Without the `sabotage` feature every check here is a constant.

/// A rule that keeps a job from being released on partial data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    /// An external success from before its period ended does not count.
    EarlySuccess,
    /// A run that was opened early is done again.
    EarlyRun,
    /// Dependants wait until a stale or cancelled attempt has stopped.
    StoppingAttempt,
    /// An external success that is older than an input does not count.
    OlderThanInput,
    /// A newer start or failure withdraws an external success.
    ExternalRedo,
    /// Of two revisions, the one that finished later counts.
    RevisionOrder,
    /// A look-back waits for a missed period that is still to be opened.
    MissedLookBack,
    /// A job that looks back to a period is rerun when that period is run after it.
    EarlierPeriod,
    /// A new version does not make a success valid that was not.
    VoidSuccess,
    /// A new shard makes the jobs of other runs that need all shards wait for it.
    AddedShard,
    /// `overlap: false` also applies to reruns.
    OverlapOnRedo,
    /// A stale launched attempt that has not begun is withdrawn.
    WithdrawLaunch,
    /// An unclaimed attempt's lease is revoked before its slots are freed.
    RevokeLease,
    /// A BI import never runs beside one of its sources.
    ImportExclusion,
    /// A BI import waits while a source's last attempt was left unfinished.
    UnfinishedSource,
    /// A BI import waits for an external source that has reported its start.
    StartedSource,
    /// A success that a tick overtook does not count once an input has changed.
    LateResult,
    /// A success that breaches the job's `expect` is a failure.
    Expectation,
    /// A job that has run is run again when its inputs are corrected to empty.
    CorrectedToEmpty,
    /// A list job's new result replaces the shards of its old one.
    NewList,
    /// The failure of a coalesced attempt is one for every period that it serves.
    SharedFailure,
    /// `redo_last` holds `complete_through` only while the redo goes well.
    FailedRedo,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Safeguards {
    #[cfg(feature = "sabotage")]
    without: Option<Safeguard>,
}

#[cfg(feature = "sabotage")]
impl Safeguards {
    pub fn without(safeguard: Safeguard) -> Self {
        Self { without: Some(safeguard) }
    }

    pub(crate) fn has(self, safeguard: Safeguard) -> bool {
        self.without != Some(safeguard)
    }
}

#[cfg(not(feature = "sabotage"))]
impl Safeguards {
    pub(crate) fn has(self, _: Safeguard) -> bool {
        true
    }
}
