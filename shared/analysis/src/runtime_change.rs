//! A change to a job's runtime, to be tried in a what-if.

use std::str::FromStr;

use tidegate_model::{Millis, ValueError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RuntimeChange {
    Takes(Millis),
    LongerBy(Millis),
    Times(f64),
}

impl RuntimeChange {
    pub fn apply(self, runtime: Millis) -> Millis {
        match self {
            Self::Takes(length) => length,
            Self::LongerBy(length) => runtime + length,
            Self::Times(factor) => Millis::from_seconds_f64(runtime.as_seconds_f64() * factor),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuntimeChangeError {
    #[error("a percentage is a number from 0 to 1000000")]
    Percentage,
    #[error(transparent)]
    Duration(#[from] ValueError),
}

/// Reads `45m`, `+20m`, `150%` or `+50%`.
impl FromStr for RuntimeChange {
    type Err = RuntimeChangeError;

    fn from_str(text: &str) -> Result<Self, RuntimeChangeError> {
        match (text.strip_prefix('+'), text.strip_suffix('%')) {
            (plus, Some(percent)) => {
                let share =
                    percent.trim().parse::<f64>().ok().filter(|it| (0.0..=1e6).contains(it));
                let share = share.ok_or(RuntimeChangeError::Percentage)? / 100.0;
                Ok(Self::Times(share + if plus.is_some() { 1.0 } else { 0.0 }))
            }
            (Some(more), None) => Ok(Self::LongerBy(more.parse()?)),
            (None, None) => Ok(Self::Takes(text.parse()?)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plus_adds_to_the_runtime() {
        let tried = |text: &str| {
            text.parse::<RuntimeChange>().map(|it| it.apply(Millis::hours(1)).0 / 60_000)
        };
        assert_eq!(["20m", "+20m", "50%", "+50%"].map(tried), [20, 80, 30, 90].map(Ok));
        assert!(["-20m", "-50%", "20", "+"].into_iter().all(|text| tried(text).is_err()));
    }
}
