//! The variables that a command is given, and which of their values must stay out of its output.

use std::{collections::BTreeMap, env, ffi::OsString, path::PathBuf};

use tidegate_model::{Release, environment::EnvValue, mask::Mask};

use super::Surroundings;

/// On top of this process's own, and besides those that name the attempt's files.
pub struct Variables {
    pub values: BTreeMap<String, OsString>,
    pub mask: Mask,
}

impl Variables {
    pub fn of(release: &Release, with: &Surroundings) -> Result<Self, String> {
        let mut values = BTreeMap::new();
        let mut mask = Mask::default();
        for (name, stated) in release.env.iter() {
            let value: OsString = match stated {
                EnvValue::Text(text) => text.fill(release).map_err(|error| format!("{error}, for {name}"))?.into(),
                EnvValue::Stored(secret) => {
                    let value = with.secrets.and_then(|secrets| secrets.get(name));
                    value.ok_or_else(|| format!("the secret {} was not read", secret.name))?.into()
                }
                EnvValue::Host(source) => env::var_os(source)
                    .ok_or_else(|| format!("{name} is to come from the variable {source}, which is not set where the job runs"))?,
            };
            if value.as_encoded_bytes().contains(&0) {
                return Err(format!(
                    "the value for {name} holds a NUL character, which a variable cannot"
                ));
            }
            if !matches!(stated, EnvValue::Text(_)) {
                mask.add(&value.to_string_lossy());
            }
            values.insert(name.clone(), value);
        }
        for (name, folder) in with.search_paths {
            let rest = values.remove(*name).or_else(|| env::var_os(name));
            values.insert((*name).into(), prepended(folder.clone(), rest));
        }
        if release.shard.as_ref().is_some_and(|shard| shard.contains('\0')) {
            return Err("the shard's name holds a NUL character, which a variable cannot".into());
        }
        values.extend(own(release).map(|(name, value)| (name.into(), value.into())));
        Ok(Self { values, mask })
    }
}

fn prepended(folder: PathBuf, rest: Option<OsString>) -> OsString {
    let mut list = folder.into_os_string();
    if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
        list.extend([":".into(), rest]);
    }
    list
}

/// All are always set, so that a job never sees those of a Tidegate further out.
fn own(release: &Release) -> [(&'static str, String); 11] {
    [
        ("TIDEGATE_PIPELINE", release.pipeline.to_string()),
        ("TIDEGATE_JOB", release.job.to_string()),
        ("TIDEGATE_SHARD", release.shard.as_deref().unwrap_or_default().into()),
        ("TIDEGATE_PERIOD", release.period.clone()),
        ("TIDEGATE_PERIOD_START", release.period_start.to_string()),
        ("TIDEGATE_PERIOD_END", release.period_end.to_string()),
        ("TIDEGATE_DATE", release.date().into()),
        (
            "TIDEGATE_COMPLETE_THROUGH",
            release.complete_through.map(|it| it.to_string()).unwrap_or_default(),
        ),
        ("TIDEGATE_ATTEMPT", release.attempt.to_string()),
        ("TIDEGATE_OUTPUT_ID", release.output_id.clone()),
        ("TIDEGATE_MISSING_INPUTS", release.missing_inputs.join("\n")),
    ]
}
