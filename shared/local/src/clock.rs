//! The wall clock, and its steps: when it is set, or the machine wakes from sleep.

use std::time::SystemTime;

use tidegate_model::{Instant, Millis};

/// Less than this may only be the time between reading the two clocks.
const MIN_STEP: Millis = Millis::seconds(1);

/// The wall clock. The engine has none of its own.
pub fn now() -> Instant {
    SystemTime::now().into()
}

/// Finds steps by comparing the wall clock with the monotonic one, which nobody can set and which
/// stands still while the machine sleeps.
pub struct ClockSteps {
    wall: SystemTime,
    monotonic: std::time::Instant,
}

impl ClockSteps {
    #[allow(clippy::new_without_default, reason = "it reads the clocks")]
    pub fn new() -> Self {
        Self { wall: SystemTime::now(), monotonic: std::time::Instant::now() }
    }

    /// What the wall clock would show if it had not stepped since [`Self::read`] last said so.
    pub fn steady_now(&self) -> Instant {
        (self.wall + self.monotonic.elapsed()).into()
    }

    /// The wall clock, and how far it has stepped since the last step that this returned.
    pub fn read(&mut self) -> (Instant, Option<Millis>) {
        let reading = Self::new();
        let now = Instant::from(reading.wall);
        let step = now - Instant::from(self.wall + (reading.monotonic - self.monotonic));
        if step.0.abs() < MIN_STEP.0 {
            return (now, None);
        }
        *self = reading;
        (now, Some(step))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_step_either_way_is_reported_once() {
        let night = Duration::from_secs(14 * 3600);
        for (wall, hours) in [(SystemTime::now() - night, 14), (SystemTime::now() + night, -14)] {
            let mut steps = ClockSteps { wall, ..ClockSteps::new() };
            let step = steps.read().1.unwrap();
            assert!((step - Millis::hours(hours)).0.abs() < 60_000, "{step}");
            assert_eq!(steps.read().1, None);
        }
    }
}
