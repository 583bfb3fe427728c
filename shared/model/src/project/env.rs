//! Reads a job's `env` and `dir`.

use serde_json::json;

use super::{
    json,
    keys::{mapping, nested, syntax},
    problem::{At, Problems, Read},
    values::{SCALAR, Text},
    yaml::{Entry, Node, Value},
};
use crate::{
    environment::{EnvValue, OWN_VARIABLES, is_variable_name},
    excerpt::quoted,
    launch::{Secret, Template, template},
};

const MAX_DIR_BYTES: usize = 1 << 10;
const SECRET_HINT: &str = "write text, or for a secret `{ssm: /its/name}`, `{secrets_manager: its-name}` or `{env: NAME}`";

mapping! {
    pub(super) struct HostVariableKeys requires ["env": "NAME"] {
        /// The variable of Tidegate's own environment that holds the value.
        env: VariableName,
    }
}

impl HostVariableKeys {
    /// `None` after a mistake that has been reported.
    pub fn name(node: &Node, what: &str, problems: &mut Problems) -> Option<String> {
        Self::read(node, what, node.at, problems)?.env.value
    }
}

syntax!(VariableName -> String, Text::schema(), |node, what, _| {
    let name = node.text(what)?;
    let message = format!("{what} must be the name of a variable, with no `$`");
    if is_variable_name(name) { Ok(name.into()) } else { Err(node.at.mistake(message)) }
});

syntax!(Env -> Vec<(String, EnvValue, At)>, env_schema(), |node, what, problems| {
    let hint = "write, for example, `env: {DAY: \"{date}\"}`";
    let entries = node.entries(what).map_err(|mistake| mistake.hint(hint))?;
    // A variable with no value switches its default off.
    let stated = entries.iter().filter(|entry| !entry.value.is_null());
    let read = |entry: &Entry| {
        problems.ok(check_name(entry))?;
        Some((entry.key.to_string(), value(entry, problems)?, entry.value.at))
    };
    Ok(stated.filter_map(read).collect())
});

fn env_schema() -> serde_json::Value {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let stored = json!({
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "ssm": text("The name or ARN of a parameter in Parameter Store."),
            "secrets_manager": text("The name or ARN of a secret in Secrets Manager."),
            "key": text("The secret is a JSON object, and the value is under this key."),
        },
    });
    let plain = json!({ "type": ([&SCALAR[..], &["array", "null"]].concat()) });
    json!({
        "type": "object",
        "propertyNames": { "pattern": "^[A-Za-z_][A-Za-z0-9_]*$" },
        "additionalProperties": { "anyOf": [plain, stored, nested::<HostVariableKeys>()] },
    })
}

fn check_name(Entry { key, at, .. }: &Entry) -> Read<()> {
    if !is_variable_name(key) {
        let mistake = at.mistake(format!("{} cannot be the name of a variable", quoted(key)));
        Err(mistake.hint("it is letters (A to Z), digits and `_`, and starts with no digit"))
    } else if OWN_VARIABLES.contains(&&**key) {
        Err(at.mistake(format!("Tidegate sets `{key}` itself")).hint("choose another name"))
    } else {
        Ok(())
    }
}

fn value(Entry { key, at, value: node }: &Entry, problems: &mut Problems) -> Option<EnvValue> {
    let what = format!("`{key}`");
    let text = match &node.value {
        Value::Scalar { text, .. } => node.template.as_ref().unwrap_or(text).to_string(),
        Value::List(_) => problems.ok(list_text(node, &what))?,
        Value::Map(_) if node.entry("env").is_some() => {
            return HostVariableKeys::name(node, &what, problems).map(EnvValue::Host);
        }
        Value::Map(_) if node.entry("ssm").or(node.entry("secrets_manager")).is_some() => {
            let report = |error| problems.error(json::locate(error, node, *at));
            let secret = Secret::parse(key, json::convert(node));
            return secret.map_err(|it| it.into_iter().for_each(report)).ok().map(EnvValue::Stored);
        }
        Value::Map(entries) => {
            let mistake = match &entries[..] {
                [Entry { key, .. }] if template::is_parameter(key) => {
                    node.at.invalid(template::unquoted(key))
                }
                _ => node.expected(&what, "text or the place of a secret").hint(SECRET_HINT),
            };
            problems.error(mistake);
            return None;
        }
    };
    if text.contains('\0') {
        problems.error(node.at.mistake("a variable cannot hold a NUL character"));
    }
    problems.ok(node.at.parsed(template::check(&text)))?;
    Some(EnvValue::Text(Template(text)))
}

fn list_text(list: &Node, what: &str) -> Read<String> {
    let json = json::convert(list).to_string();
    match template::names(&json).find(|name| template::is_parameter(name)) {
        Some(name) => Err(list
            .at
            .mistake(format!("{what} is a list, in which `{{{name}}}` would not be filled in"))
            .hint("give that value a variable of its own")),
        None => Ok(template::escaped(&json)),
    }
}

syntax!(Folder -> String, json!({ "type": SCALAR }), |node, what, _| {
    let folder = node.text(what)?;
    if folder.starts_with(['/', '~']) || folder.contains('\0') || folder.len() > MAX_DIR_BYTES {
        let mistake = node.expected(what, "a path from the project's folder");
        return Err(mistake.hint("for a folder elsewhere, begin the command with `cd`"));
    }
    if let Some(name) = template::names(folder).find(|name| template::is_parameter(name)) {
        let mistake = node.at.mistake(format!("{what} cannot hold the parameter `{{{name}}}`"));
        return Err(mistake.hint("pass it in `env`, and `cd` in the command"));
    }
    Ok(folder.into())
});
