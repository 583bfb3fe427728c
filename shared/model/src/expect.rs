//! A job's expectations of the numbers in its output.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::message::cut;

const MAX_QUOTED_BYTES: usize = 60;

/// By the key of the output. A dot leads into a nested object.
pub type Expectations = BTreeMap<String, Bounds>;

/// Each bound is inclusive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bounds {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// In percent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_of_usual: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_of_usual: Option<f64>,
}

/// How one key of one result compared with its bounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub key: String,
    /// `None` if the output has no number there.
    pub value: Option<f64>,
    /// `None` with too few earlier values.
    pub usual: Option<f64>,
    /// A sentence, if the expectation was not met.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breach: Option<String>,
    /// For a breach: the last few earlier values, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<PeriodValue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PeriodValue {
    pub period: String,
    pub value: f64,
}

impl Bounds {
    pub fn is_relative(&self) -> bool {
        self.min_of_usual.is_some() || self.max_of_usual.is_some()
    }

    /// What is wrong with `value`, as the rest of a sentence that has stated it.
    pub fn breach(&self, value: f64, usual: Option<f64>) -> Option<String> {
        if let Some(min) = self.min.filter(|min| value < *min) {
            return Some(format!("below the minimum of {}", number(min)));
        }
        if let Some(max) = self.max.filter(|max| value > *max) {
            return Some(format!("above the maximum of {}", number(max)));
        }
        let usual = usual?;
        // Without a division, so that a value exactly on its bound is within it.
        let (scaled, size) = (value * usual.signum() * 100.0, usual.abs());
        let low = self.min_of_usual.filter(|percent| scaled < percent * size).zip(Some("below"));
        let high = self.max_of_usual.filter(|percent| scaled > percent * size).zip(Some("above"));
        let (percent, side) = low.or(high)?;
        Some(format!("{side} {}% of the usual {}", number(percent), number(usual)))
    }

    /// Whether `value` lies between a breach that someone has `accepted` and the values that pass.
    pub fn is_no_worse(&self, value: f64, accepted: f64, usual: Option<f64>) -> bool {
        let passing = [usual, self.min, self.max]
            .into_iter()
            .flatten()
            .find(|it| self.breach(*it, usual).is_none());
        let passing = passing.unwrap_or(accepted);
        (accepted.min(passing)..=accepted.max(passing)).contains(&value)
    }

    pub fn check(&self, key: &str, output: Option<&Value>, usual: Option<f64>) -> Check {
        let found = output.and_then(|output| find(output, key));
        let value = found.and_then(as_number);
        let breach = match (output, found, value) {
            (None, ..) => Some(format!("`{key}` is expected, but the job had no output")),
            (Some(other), ..) if !other.is_object() => Some(format!(
                "`{key}` is expected, but the output is not a JSON object: {}",
                cut(&other.to_string(), MAX_QUOTED_BYTES)
            )),
            (_, None, _) => Some(format!("`{key}` is expected, but the output has no such key")),
            (_, Some(other), None) => Some(format!(
                "`{key}` is {}, which is not a number",
                cut(&other.to_string(), MAX_QUOTED_BYTES)
            )),
            (.., Some(value)) => {
                self.breach(value, usual).map(|how| format!("{key} is {}, {how}", number(value)))
            }
        };
        Check { key: key.into(), value, usual, breach, recent: Vec::new() }
    }
}

impl std::fmt::Display for Bounds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let bounds = [
            ("min", self.min, ""),
            ("max", self.max, ""),
            ("min_of_usual", self.min_of_usual, "%"),
            ("max_of_usual", self.max_of_usual, "%"),
        ];
        let stated =
            bounds.iter().filter_map(|(key, at, unit)| Some(format!("{key}: {}{unit}", (*at)?)));
        write!(f, "{{{}}}", stated.collect::<Vec<_>>().join(", "))
    }
}

impl Check {
    /// `rows 1200 (usual 1150)`
    pub fn summary(&self) -> String {
        let value = self.value.map_or("missing".into(), number);
        let usual = self.usual.map(|usual| format!(" (usual {})", number(usual)));
        format!("{} {value}{}", self.key, usual.unwrap_or_default())
    }

    /// A sentence with the usual value and the last few. `None` if there are none.
    pub fn history(&self) -> Option<String> {
        let recent = self.recent.iter().map(|it| format!("{} ({})", number(it.value), it.period));
        let recent = recent.reduce(|all, next| format!("{all}, {next}"))?;
        let usual = self.usual.map(|usual| format!(" The usual value is {}.", number(usual)));
        Some(format!("Earlier values of {}: {recent}.{}", self.key, usual.unwrap_or_default()))
    }
}

/// The number under `key`.
pub fn value_of(output: &Value, key: &str) -> Option<f64> {
    as_number(find(output, key)?)
}

fn find<'a>(output: &'a Value, key: &str) -> Option<&'a Value> {
    output.get(key).or_else(|| key.split('.').try_fold(output, |value, key| value.get(key)))
}

/// Shell scripts and SQL clients often write a number as text.
fn as_number(value: &Value) -> Option<f64> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    number.filter(|number: &f64| number.is_finite())
}

/// Without the noise of binary fractions.
pub fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.14e}").parse().unwrap_or(value);
    if (1e-6..1e18).contains(&rounded.abs()) || rounded == 0.0 {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}
