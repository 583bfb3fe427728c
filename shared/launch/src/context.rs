//! What every attempt shares: the deployment's settings, clients and sign-ins.

use std::{
    collections::BTreeMap,
    sync::{Mutex, OnceLock, PoisonError},
};

use aws_config::Region;
use tidegate_aws::{SdkConfig, signed::SignedClient};
use tokio::sync::OnceCell;

use crate::{Hosts, service::Fault, web::Sessions};

/// What the deployment decides, and no definition can change.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where `http` and `tableau` jobs may go.
    pub hosts: Hosts,
    /// The topic that a Lambda destination can report to. A laptop has none.
    pub events_topic_arn: Option<String>,
    pub power_bi_api: String,
    pub power_bi_login: String,
}

impl Options {
    /// Allows no host, unless `TIDEGATE_ALLOWED_HOSTS` names some.
    pub fn from_env() -> Self {
        let variable = |name, default: &str| {
            std::env::var(name).ok().filter(|it| !it.is_empty()).unwrap_or_else(|| default.into())
        };
        Self {
            hosts: Hosts::listed(&variable("TIDEGATE_ALLOWED_HOSTS", "")),
            events_topic_arn: None,
            power_bi_api: variable("TIDEGATE_POWER_BI_API", "https://api.powerbi.com"),
            power_bi_login: variable(
                "TIDEGATE_POWER_BI_LOGIN",
                "https://login.microsoftonline.com",
            ),
        }
    }
}

pub struct Context {
    pub(crate) options: Options,
    config: SdkConfig,
    clients: Mutex<BTreeMap<Option<String>, SignedClient>>,
    web: OnceLock<Result<reqwest::Client, String>>,
    pub(crate) account: OnceCell<String>,
    pub(crate) sessions: Sessions,
}

impl Context {
    pub fn new(config: SdkConfig, options: Options) -> Self {
        let (clients, web, sessions) = Default::default();
        let topic =
            options.events_topic_arn.as_deref().and_then(tidegate_model::launch::Arn::parse);
        let account = OnceCell::new_with(topic.map(|topic| topic.account.to_owned()));
        Self { options, config, clients, web, account, sessions }
    }

    pub(crate) fn client(&self, region: Option<&str>) -> SignedClient {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        let client = clients.entry(region.map(Into::into)).or_insert_with(|| match region {
            Some(region) => {
                let builder = self.config.to_builder().region(Region::new(region.to_owned()));
                SignedClient::new(&builder.build())
            }
            None => SignedClient::new(&self.config),
        });
        client.clone()
    }

    /// Follows no redirect by itself, since each must be checked against the allowed hosts.
    pub(crate) fn web(&self) -> Result<&reqwest::Client, Fault> {
        let client = self.web.get_or_init(|| {
            reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(std::time::Duration::from_secs(5))
                .user_agent(concat!("tidegate/", env!("CARGO_PKG_VERSION")))
                .build()
                .map_err(|error| format!("cannot set up HTTPS: {error}"))
        });
        client.as_ref().map_err(|why| Fault::Refused(why.clone()))
    }
}
