//! Reads `--what-if`.

use tidegate_analysis::drift::WhatIf;

const FORMS: &str =
    "write JOB=45m, JOB=+20m, JOB=50%, 'drop-edge=UPSTREAM->JOB' or allow-overlap=PIPELINE";

#[derive(Clone)]
pub struct Typed {
    pub text: String,
    pub change: WhatIf,
}

pub fn parse(text: &str) -> Result<Typed, String> {
    let (left, right) = text.split_once('=').ok_or(FORMS)?;
    let change = match (left.trim(), right.trim()) {
        ("", _) | (_, "") => return Err(FORMS.into()),
        ("drop-edge", edge) => drop_edge(edge)?,
        ("allow-overlap", pipeline) => WhatIf::AllowOverlap { pipeline: pipeline.into() },
        (job, runtime) => WhatIf::Runtime {
            job: job.into(),
            runtime: runtime.parse().map_err(|error| format!("{error}; {FORMS}"))?,
        },
    };
    Ok(Typed { text: text.into(), change })
}

fn drop_edge(edge: &str) -> Result<WhatIf, String> {
    // Unquoted, the shell takes `>` for a redirection and leaves only `UPSTREAM-`.
    let (from, to) = (edge.split_once("->").or(edge.split_once('→')))
        .ok_or("write 'drop-edge=UPSTREAM->JOB', in quotes")?;
    let (from, back) = match from.split_once("@-") {
        Some((from, back)) => {
            (from, Some(back.trim().parse().map_err(|_| "a look-back is written `@-1`")?))
        }
        None => (from, None),
    };
    Ok(WhatIf::DropEdge { from: from.trim().into(), back, to: to.trim().into() })
}

/// `10` or `10%`.
pub fn percent(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').unwrap_or(text).trim().parse::<f64>().ok();
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or_else(|| "a percentage is a number of zero or more".into())
}
