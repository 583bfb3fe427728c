//! A change to a job's runtime, to be tried in a what-if.

use std::str::FromStr;

use tidegate_model::Millis;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    Takes(Millis),
    LongerBy(Millis),
    Times(f64),
}

impl Pace {
    pub fn apply(self, runtime: Millis) -> Millis {
        match self {
            Self::Takes(length) => length,
            Self::LongerBy(length) => runtime + length,
            Self::Times(factor) => Millis::from_seconds_f64(runtime.as_seconds_f64() * factor),
        }
    }
}

/// Reads `45m`, `+20m`, `150%` or `+50%`.
impl FromStr for Pace {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let length = |text: &str| text.parse::<Millis>().map_err(|error| error.to_string());
        match (text.strip_prefix('+'), text.strip_suffix('%')) {
            (plus, Some(percent)) => {
                let share =
                    percent.trim().parse::<f64>().ok().filter(|it| (0.0..=1e6).contains(it));
                let share = share.ok_or("a percentage is a number from 0 to 1000000")? / 100.0;
                Ok(Self::Times(share + if plus.is_some() { 1.0 } else { 0.0 }))
            }
            (Some(more), None) => length(more).map(Self::LongerBy),
            (None, None) => length(text).map(Self::Takes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plus_adds_to_the_runtime() {
        let tried =
            |text: &str| text.parse::<Pace>().map(|it| it.apply(Millis::hours(1)).0 / 60_000);
        assert_eq!(["20m", "+20m", "50%", "+50%"].map(tried), [20, 80, 30, 90].map(Ok));
        assert!(["-20m", "-50%", "20", "+"].into_iter().all(|text| tried(text).is_err()));
    }
}
