//! Reads secrets, and keeps them out of everything that is reported or logged.

use std::collections::{BTreeMap, btree_map::Entry};

use serde_json::{Value, json};
use tidegate_aws::signed::{Request, Service, SignedClient};
use tidegate_model::{
    environment::{Environment, SecretValues, stored_secrets},
    launch::{Secret, SecretStore},
};

use crate::{
    attempt::Attempt,
    aws::{is_denied, send_once},
    remote::{Answer, text},
};

const SECRETS_MANAGER: Service = Service::new("Secrets Manager", "secretsmanager");

fn request(Secret { vault, name, .. }: &Secret) -> Request {
    match vault {
        SecretStore::Ssm => {
            let body = json!({"Name": name, "WithDecryption": true});
            Request::target(Service::SSM, "AmazonSSM.GetParameter", &body)
        }
        SecretStore::SecretsManager => {
            let body = json!({"SecretId": name});
            Request::target(SECRETS_MANAGER, "secretsmanager.GetSecretValue", &body)
        }
    }
}

fn value_in(reply: &Value, Secret { name, key, .. }: &Secret) -> Result<String, String> {
    let whole = reply["Parameter"]["Value"].as_str().unwrap_or(text(&reply["SecretString"]));
    let object: Value = serde_json::from_str(whole).unwrap_or_default();
    let value = match key.as_ref().map(|key| &object[key]) {
        None => whole.into(),
        Some(Value::String(text)) => text.clone(),
        Some(Value::Null) => String::new(),
        Some(other) => other.to_string(),
    };
    let place = key.as_ref().map_or(String::new(), |key| format!(" under `{key}`"));
    let is_empty = value.trim().is_empty();
    if is_empty { Err(format!("the secret {name} holds no text{place}")) } else { Ok(value) }
}

/// The secrets in a `run` job's `env` that AWS keeps. Each is read once, so that a user and a
/// password under two of its keys belong together.
pub async fn read_for_command(
    client: &SignedClient,
    env: &Environment,
) -> Result<SecretValues, String> {
    let mut replies = BTreeMap::new();
    let mut values = SecretValues::new();
    for (variable, secret) in stored_secrets(env) {
        let reply = match replies.entry((secret.vault, &secret.name)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let client =
                    secret.region().map_or_else(|| client.clone(), |it| client.in_region(it));
                let doing = format!("read the secret {}", secret.name);
                let reply = client.send_retrying(&request(secret), &doing).await;
                new.insert(reply.map_err(|error| explain(&error, variable))?.json())
            }
        };
        values.insert(variable.clone(), value_in(reply, secret)?);
    }
    Ok(values)
}

fn explain(error: &tidegate_aws::Error, variable: &str) -> String {
    let advice = " (`tidegate deploy` allows it for a runner; `tidegate policy --runner NAME` prints \
                  what a worker needs)";
    format!("for {variable}, {error}{}", if is_denied(error) { advice } else { "" })
}

impl Attempt {
    pub(crate) async fn secret(&self, secret: &Secret) -> Answer<String> {
        let client = self.context.client(secret.region().or(self.launch.region.as_deref()));
        let doing = format!("read the secret {}", secret.name);
        let value = value_in(&send_once(&client, &request(secret), &doing).await?.json(), secret)?;
        self.hide(&value);
        // A secret stored from a file or by `echo` ends in a line break, which no header can hold.
        Ok(value.trim().into())
    }

    /// Servers echo what they were sent.
    pub(crate) fn hide(&self, secret: &str) {
        self.secrets.borrow_mut().add(secret);
    }

    pub(crate) fn scrub(&self, text: &str) -> String {
        self.secrets.borrow().text(text)
    }
}
