//! Reads what pipelines share: pools, runners and settings. Several files may state one, if they agree.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use serde_json::json;

use super::{
    defaults::{DefaultList, Defaults},
    env::HostVariableKeys,
    keys::{Key, OneOrMore, Syntax, mapping, nested, syntax},
    problem::{At, Problems, Read},
    runners::{RunnerDrafts, RunnerList},
    timing::Holiday,
    values::{
        Duration, Entries, PositiveDuration, ShellLine, Slots, Text, by_name_schema, declared_name,
    },
    vars::VarList,
    yaml::{Node, Value},
};
use crate::{
    Name, Pool, Settings, Shell, limits,
    paging::{AlertCommand, Heartbeat, Paging},
};

const MAX_COMMAND_BYTES: usize = 16 << 10;
const MAX_URL_BYTES: usize = 2 << 10;
const URL_HINT: &str = "write the URL, or `{env: NAME}` for one in an environment variable";

mapping! {
    /// The keys of `tidegate.yaml`.
    #[schemars(title = "Tidegate shared settings", transform = super::keys::allow_variables)]
    pub struct SharedKeys requires [] {
        /// Values that "{vars.NAME}" stands for. --var and --vars override them.
        vars: VarList,
        /// Keys for every job that can take them, unless it or its pipeline says otherwise.
        defaults: DefaultList,
        /// Dates that are not business days, besides weekends.
        business_holidays: OneOrMore<Holiday>,
        /// Pools of slots, by name.
        pools: Pools,
        /// Where `run` jobs run on a stack, by name. Without a `default`, that is on workers.
        runners: RunnerList,
        /// The program and flags that run the text of `run`. The default is bash -e -o pipefail.
        shell: ShellLine,
        /// How long a run is kept after its last change.
        retention: PositiveDuration,
        /// After corrected data, runs opened within this time are redone.
        redo_window: Duration,
        /// How long a job may wait for a worker before an alert.
        unclaimed_after: PositiveDuration,
        /// A job is not called slow before it has run this long.
        slow_after: Duration,
        /// How far over its mean a job must be to be called slow.
        slow_by: Duration,
        /// How long a run may be unable to move before an alert.
        stuck_after: PositiveDuration,
        /// A command that `run` and `serve` give each alert's JSON, on standard input.
        on_alert: CommandText,
        /// A URL that is called once a minute while the scheduler works.
        heartbeat: HeartbeatUrl,
    }
}

mapping! {
    struct PoolKeys requires ["slots": "4"] {
        /// The pool's size.
        slots: Slots,
        /// At most this many starts in any second.
        starts_per_second: Slots,
    }
}

syntax!(
    Pools -> Entries,
    by_name_schema(json!({ "anyOf": [Slots::schema(), nested::<PoolKeys>()] })),
    |node, what, _| Ok(node.entries(what)?.into())
);

// The command and the URL may hold secrets, so no message about them repeats the value.
syntax!(CommandText -> String, Text::schema(), |node, what, _| {
    let text = node.text(what)?;
    if text.contains('\0') || text.len() > MAX_COMMAND_BYTES {
        let message = format!("{what} must be a command of at most {MAX_COMMAND_BYTES} bytes of text");
        return Err(node.at.mistake(message));
    }
    Ok(text.into())
});

syntax!(
    /// `None` after a mistake that has been reported.
    HeartbeatUrl -> Option<Heartbeat>,
    json!({ "anyOf": [Text::schema(), nested::<HostVariableKeys>()] }),
    |node, what, problems| {
        if matches!(node.value, Value::Map(_)) {
            return Ok(HostVariableKeys::name(node, what, problems).map(Heartbeat::Env));
        }
        let url = node.text(what)?.trim();
        let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"));
        let has_host = rest.is_some_and(|it| it.starts_with(|c: char| !"/?#:".contains(c)));
        let is_odd = |c: char| c.is_whitespace() || c.is_control();
        if !has_host || url.contains(is_odd) || url.len() > MAX_URL_BYTES {
            let message = format!("{what} must be one URL that starts with https:// or http://");
            return Err(node.at.mistake(message).hint(URL_HINT));
        }
        if url.contains("${") || url.contains("/$") {
            let message = format!("{what} is not read by a shell, so it cannot use a variable");
            return Err(node.at.mistake(message).hint(URL_HINT));
        }
        Ok(Some(Heartbeat::Url(url.into())))
    }
);

#[derive(Default)]
pub(super) struct Shared {
    /// A pool that could not be read is known by name only.
    pools: BTreeMap<Name, Option<Pool>>,
    pub runners: RunnerDrafts,
    pub shell: Option<Shell>,
    pub defaults: Defaults,
    pub business_holidays: BTreeSet<Date>,
    pub settings: Settings,
    on_alert: Option<String>,
    heartbeat: Option<Heartbeat>,
    /// The keys that some file has given a value.
    stated: BTreeSet<&'static str>,
}

impl Shared {
    pub fn read(&mut self, document: &Node, problems: &mut Problems) {
        let Some(keys) = SharedKeys::read(document, "the shared settings", document.at, problems)
        else {
            return;
        };
        self.add_pools(keys.pools, problems);
        self.runners.add(keys.runners, problems);
        self.business_holidays.extend(keys.business_holidays.items());
        let Self { shell, defaults, settings, on_alert, heartbeat, stated, .. } = self;
        merge(defaults, keys.defaults, stated, problems);
        merge(shell, keys.shell, stated, problems);
        merge(&mut settings.retention, keys.retention, stated, problems);
        merge(&mut settings.redo_window, keys.redo_window, stated, problems);
        merge(&mut settings.unclaimed_after, keys.unclaimed_after, stated, problems);
        merge(&mut settings.slow_after, keys.slow_after, stated, problems);
        merge(&mut settings.slow_by, keys.slow_by, stated, problems);
        merge(&mut settings.stuck_after, keys.stuck_after, stated, problems);
        merge(on_alert, keys.on_alert, stated, problems);
        merge(heartbeat, keys.heartbeat, stated, problems);
    }

    pub fn paging(&self) -> Paging {
        let command = |text| AlertCommand { text, shell: self.shell.clone() };
        Paging { on_alert: self.on_alert.clone().map(command), heartbeat: self.heartbeat.clone() }
    }

    pub fn add_pools(&mut self, pools: Key<Pools>, problems: &mut Problems) {
        for entry in &*pools.value.unwrap_or_default() {
            let name = declared_name(entry, problems);
            let pool = read_pool(&entry.value, problems);
            if let (Some(Some(earlier)), Some(pool)) = (self.pools.insert(name.clone(), pool), pool)
                && earlier != pool
            {
                let message = format!("pool `{name}` already has another size in this project");
                let hint = "pools are shared: state each once, in tidegate.yaml";
                problems.error(entry.at.mistake(message).hint(hint));
            }
        }
    }

    pub fn pools(&self) -> BTreeMap<Name, Pool> {
        let sized = |slots| Pool { slots, starts_per_second: None };
        let default = (limits::DEFAULT_POOL.into(), sized(limits::DEFAULT_SLOTS));
        let stated =
            self.pools.iter().map(|(name, pool)| (name.clone(), pool.unwrap_or(sized(u32::MAX))));
        [default].into_iter().chain(stated).collect()
    }
}

fn merge<S: Syntax, T: From<S::Value> + PartialEq>(
    setting: &mut T,
    key: Key<S>,
    stated: &mut BTreeSet<&str>,
    problems: &mut Problems,
) {
    let Some((value, at)) = key.value.map(T::from).zip(key.at) else { return };
    if !stated.insert(key.name) && *setting != value {
        let message = format!("`{}` already has another value in this project", key.name);
        problems.error(at.mistake(message).hint("state it once, in tidegate.yaml"));
    }
    *setting = value;
}

fn read_pool(node: &Node, problems: &mut Problems) -> Option<Pool> {
    if !matches!(node.value, Value::Map(_)) {
        let slots = Slots::read(node, "a pool's size", problems);
        return Some(Pool { slots: problems.ok(slots)?, starts_per_second: None });
    }
    let keys = PoolKeys::read(node, "a pool", node.at, problems)?;
    Some(Pool { slots: keys.slots.value?, starts_per_second: keys.starts_per_second.value })
}
