//! Instants and lengths of time, in whole milliseconds. Arithmetic saturates.

mod parse;

use std::{fmt, iter, ops};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub(crate) use parse::parse_clock;
pub use parse::parse_time_of_day;

/// A length of time, which may be negative. Displays as `1h30m`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Millis(pub i64);

impl Millis {
    pub const ZERO: Self = Self(0);

    pub const fn seconds(n: i64) -> Self {
        Self(n.saturating_mul(1000))
    }

    pub const fn minutes(n: i64) -> Self {
        Self(n.saturating_mul(60_000))
    }

    pub const fn hours(n: i64) -> Self {
        Self(n.saturating_mul(3_600_000))
    }

    pub const fn days(n: i64) -> Self {
        Self(n.saturating_mul(86_400_000))
    }

    pub fn from_seconds_f64(seconds: f64) -> Self {
        Self((seconds * 1000.0).round() as i64)
    }

    pub fn as_seconds_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// A coarser value for people, of about two units: `1h30m` for `1h30m12.345s`.
    #[must_use]
    pub fn rounded(self) -> Self {
        let step = match self.0.unsigned_abs() {
            0..1000 => 1,
            1000..10_000 => 100,
            10_000..3_600_000 => 1000,
            3_600_000..86_400_000 => 60_000,
            _ => 3_600_000,
        };
        Self(self.0.saturating_add(self.0.signum() * (step / 2)) / step * step)
    }

    /// Negative lengths become zero.
    pub fn to_std(self) -> std::time::Duration {
        std::time::Duration::from_millis(self.0.max(0).unsigned_abs())
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::from(if self.0 < 0 { "-" } else { "" });
        let mut left = self.0.unsigned_abs();
        if (1..1000).contains(&left) {
            return f.pad(&format!("{text}{left}ms"));
        }
        for (unit, size) in [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000)] {
            if left >= size {
                text += &format!("{}{unit}", left / size);
                left %= size;
            }
        }
        if left > 0 || self.0 == 0 {
            text += &format!("{}s", left as f64 / 1000.0);
        }
        f.pad(&text)
    }
}

/// A moment, counted from the Unix epoch. It is RFC 3339 in JSON and on display.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, schemars::JsonSchema)]
#[schemars(with = "String", extend("format" = "date-time"))]
pub struct Instant(pub i64);

impl Instant {
    #[must_use]
    pub fn whole_second(self) -> Self {
        Self(self.0.div_euclid(1000).saturating_mul(1000))
    }

    /// The same moment for `jiff`, clamped to the range that it supports.
    pub fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(if self.0 < 0 {
            jiff::Timestamp::MIN
        } else {
            jiff::Timestamp::MAX
        })
    }
}

impl From<jiff::Timestamp> for Instant {
    fn from(timestamp: jiff::Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

impl From<std::time::SystemTime> for Instant {
    fn from(time: std::time::SystemTime) -> Self {
        let since_epoch = time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
        Self(i64::try_from(since_epoch.as_millis()).unwrap_or(i64::MAX))
    }
}

impl std::str::FromStr for Instant {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<jiff::Timestamp>().map(Self::from)
    }
}

impl fmt::Display for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.timestamp().to_string())
    }
}

impl fmt::Debug for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Instant {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_i64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Instant {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            i64::deserialize(deserializer).map(Self)
        }
    }
}

macro_rules! saturating {
    ($trait:ident $method:ident $op:ident: $left:ident, $right:ident => $out:ident) => {
        impl ops::$trait<$right> for $left {
            type Output = $out;

            fn $method(self, other: $right) -> $out {
                $out(self.0.$op(other.0))
            }
        }
    };
}

saturating!(Add add saturating_add: Instant, Millis => Instant);
saturating!(Sub sub saturating_sub: Instant, Millis => Instant);
saturating!(Sub sub saturating_sub: Instant, Instant => Millis);
saturating!(Add add saturating_add: Millis, Millis => Millis);
saturating!(Sub sub saturating_sub: Millis, Millis => Millis);

impl ops::Mul<i64> for Millis {
    type Output = Self;

    fn mul(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl ops::AddAssign for Millis {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl iter::Sum for Millis {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::ZERO, ops::Add::add)
    }
}

/// `06:00`, or with seconds where it has them, for a time that is counted from 00:00.
pub(crate) fn time_of_day(time: Millis) -> String {
    let clock = Instant(time.0).timestamp().strftime("%T").to_string();
    clock.strip_suffix(":00").unwrap_or(&clock).into()
}
