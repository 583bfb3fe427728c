//! Calls a project's `heartbeat` URL. No error holds more of the URL than its host.

use std::time::Duration;

use reqwest::{Client, redirect::Policy};
use url::Url;

use crate::{Hosts, web::NoReply};

/// For a stack, which reaches only the hosts that its deployment allows.
pub async fn call_if_allowed(
    client: &Client,
    hosts: &Hosts,
    url: &str,
    timeout: Duration,
) -> Result<(), String> {
    let url = parse(url)?;
    hosts.check(&url)?;
    call(client, url, timeout).await
}

/// For one machine, where whoever wrote the URL may run any command anyway.
pub fn call_and_wait(url: &str, timeout: Duration) -> Result<(), String> {
    let url = parse(url)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| error.to_string())?.block_on(async {
        let client = Client::builder().redirect(Policy::none()).build();
        call(&client.map_err(|error| NoReply::from(error).why)?, url, timeout).await
    })
}

fn parse(url: &str) -> Result<Url, String> {
    let url = Url::parse(url.trim()).map_err(|error| format!("its URL cannot be read: {error}"))?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        _ => Err("its URL must start with https:// or http://".into()),
    }
}

async fn call(client: &Client, url: Url, timeout: Duration) -> Result<(), String> {
    let origin = url.origin().ascii_serialization();
    let reply = client.get(url).timeout(timeout).send().await;
    match reply.map_err(|error| NoReply::from(error).why)?.status() {
        status if status.is_success() => Ok(()),
        status => Err(format!("{origin} answered HTTP {}", status.as_u16())),
    }
}
