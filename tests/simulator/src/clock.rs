//! The time that machines show, which can be stepped, beside the time that really passes.

use std::{cell::Cell, rc::Rc};

use tidegate_model::{Instant, Millis};

use crate::executor::Executor;

/// Any two machines' clocks differ by at most twice this.
pub(crate) const MAX_SKEW: Millis = Millis(1_200);

pub(crate) struct Clock {
    executor: Rc<Executor>,
    offset: Cell<Millis>,
    set_back: Cell<Millis>,
}

impl Clock {
    pub(crate) fn new(executor: Rc<Executor>) -> Self {
        Self { executor, offset: Cell::default(), set_back: Cell::default() }
    }

    pub(crate) fn shown(&self) -> Instant {
        self.executor.now() + self.offset.get()
    }

    /// Never goes back, and never jumps.
    pub(crate) fn real(&self) -> Instant {
        self.executor.now()
    }

    /// On every machine at once.
    pub(crate) fn step(&self, by: Millis) {
        self.offset.set(self.offset.get() + by);
        self.set_back.set(self.set_back.get() - by.min(Millis::ZERO));
    }

    /// Two stated times can be in the wrong order if they are no further apart than this.
    pub(crate) fn uncertainty(&self) -> Millis {
        MAX_SKEW * 2 + self.set_back.get()
    }
}
