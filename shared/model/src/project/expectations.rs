//! Reads a job's `expect`.

use serde_json::json;

use super::{
    keys::{Key, mapping, nested, syntax},
    problem::{At, Problems, Read},
    yaml::{Entry, Node},
};
use crate::{
    excerpt::quoted,
    expect::{Bounds, Expectations},
    limits::{MAX_EXPECTED_KEYS, MAX_NAME_CHARS},
};

const EXAMPLE: &str = "write, for example, `expect: {rows: {min: 1, min_of_usual: 50%}}`";

mapping! {
    struct BoundKeys requires [] {
        /// The least value.
        min: Number,
        /// The greatest value.
        max: Number,
        /// The least share of the usual value, such as 50%.
        min_of_usual: Percent,
        /// The greatest share of the usual value, such as 300%.
        max_of_usual: Percent,
    }
}

syntax!(Number -> f64, json!({ "type": "number" }), |node, what, _| {
    let number = node.text(what).ok().and_then(|text| finite(&text.replace('_', "")));
    number.ok_or_else(|| node.expected(what, "a number"))
});

syntax!(
    Percent -> f64,
    json!({ "type": "string", "pattern": "^[0-9.]+ ?%$", "examples": ["50%"] }),
    |node, what, _| {
        // A bare 0.5 or 50 could mean either.
        let percent = node.text(what).ok().and_then(|text| finite(text.trim().strip_suffix('%')?));
        percent.filter(|it| *it >= 0.0).ok_or_else(|| node.expected(what, "a percentage such as `50%`"))
    }
);

syntax!(
    Expect -> Expectations,
    json!({ "type": "object", "additionalProperties": nested::<BoundKeys>() }),
    |node, what, problems| {
        let entries = node.entries(what).map_err(|mistake| mistake.hint(EXAMPLE))?;
        if let Some(extra) = entries.get(MAX_EXPECTED_KEYS) {
            return Err(extra.at.mistake(format!("{what} exceeds the limit of {MAX_EXPECTED_KEYS} keys")));
        }
        let read = |entry: &Entry| {
            let bounds = bounds(entry, problems);
            Some((entry.key.to_string(), problems.ok(bounds)?))
        };
        Ok(entries.iter().filter_map(read).collect())
    }
);

fn finite(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

fn bounds(entry: &Entry, problems: &mut Problems) -> Read<Bounds> {
    if !(1..=MAX_NAME_CHARS).contains(&entry.key.chars().count()) {
        return Err(entry.at.mistake(format!("a key has 1 to {MAX_NAME_CHARS} characters")));
    }
    let what = format!("the expectation of {}", quoted(&entry.key));
    let stated = entry.value.entries(&what).map_err(|mistake| mistake.hint(EXAMPLE))?;
    if stated.iter().all(|bound| bound.value.is_null()) {
        return Err(entry.at.mistake(format!("{what} states no bound")).hint(EXAMPLE));
    }
    let Some(keys) = BoundKeys::read(&entry.value, &what, entry.at, problems) else {
        return Ok(Bounds::default());
    };
    check_order(&keys.min, &keys.max, entry.at)?;
    check_order(&keys.min_of_usual, &keys.max_of_usual, entry.at)?;
    Ok(Bounds {
        min: keys.min.value,
        max: keys.max.value,
        min_of_usual: keys.min_of_usual.value,
        max_of_usual: keys.max_of_usual.value,
    })
}

fn check_order<S: super::keys::Syntax<Value = f64>>(
    low: &Key<S>,
    high: &Key<S>,
    at: At,
) -> Read<()> {
    match low.value.zip(high.value) {
        Some((least, most)) if least > most => Err(low
            .at
            .unwrap_or(at)
            .mistake(format!("`{}` is above `{}`, so no value could pass", low.name, high.name))),
        _ => Ok(()),
    }
}
