//! A hook that is a URL, with the limits that the client puts on those.

use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, ensure};
use client::user_hooks::{MAX_OUTPUT_BYTES, Output};
use regex::{Captures, Regex};
use reqwest::redirect::Policy;

use crate::app::setup::{Handler, Setup};

pub(super) async fn post(
    setup: &Setup,
    handler: &Handler,
    input: &str,
    limit: Duration,
) -> anyhow::Result<Output> {
    let allowed = setup.merged_list("allowedHttpHookUrls");
    let matches = |pattern: &&str| {
        let pattern = format!("^{}$", regex::escape(pattern).replace(r"\*", ".*"));
        Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(&handler.url))
    };
    ensure!(
        allowed.is_none_or(|list| list.iter().any(matches)),
        "allowedHttpHookUrls does not list it"
    );

    let url = reqwest::Url::parse(&handler.url)?;
    let mut client = reqwest::Client::builder().redirect(Policy::none()).timeout(limit);
    // A name that does not resolve here is left to the user's proxy.
    if let Ok(addresses) = url.socket_addrs(|| None) {
        ensure!(
            !addresses.iter().any(|address| is_private(address.ip())),
            "its address is private"
        );
        client = client.resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses);
        if addresses.iter().all(|address| address.ip().is_loopback()) {
            client = client.no_proxy();
        }
    }
    let mut request = client.build()?.post(url).header("content-type", "application/json");
    for (name, value) in &handler.headers {
        request = request.header(name, with_variables(setup, handler, value));
    }
    let sent =
        request.body(input.to_owned()).send().await.and_then(|reply| reply.error_for_status());
    let mut reply = sent.map_err(reqwest::Error::without_url)?;
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await? {
        body.extend(chunk);
        ensure!(body.len() <= MAX_OUTPUT_BYTES, "its reply is over {MAX_OUTPUT_BYTES} bytes");
    }
    let stdout = String::from_utf8_lossy(body.trim_ascii()).into_owned();
    if !stdout.is_empty() {
        serde_json::from_str::<serde_json::Map<_, _>>(&stdout)
            .context("its reply is no JSON object")?;
    }
    Ok(Output { code: Some(0), stdout, stderr: String::new() })
}

/// Fills in `$NAME` and `${NAME}`. A variable that is not allowed is empty.
fn with_variables(setup: &Setup, handler: &Handler, text: &str) -> String {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{(\w+)\}|\$(\w+)").unwrap());
    let policy = setup.merged_list("httpHookAllowedEnvVars");
    let value = |found: &Captures| {
        let (_, [name]) = found.extract();
        let is_allowed = handler.allowed_env_vars.iter().any(|allowed| allowed == name)
            && policy.as_ref().is_none_or(|list| list.contains(&name));
        if is_allowed { std::env::var(name).unwrap_or_default() } else { String::new() }
    };
    VARIABLE.replace_all(text, value).replace(['\r', '\n', '\0'], "")
}

/// The client lets a hook reach loopback, and no other address of a local network.
fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_shared = matches!(address.octets(), [0, ..] | [100, 64..=127, ..]);
            address.is_private() || address.is_link_local() || is_shared
        }
        IpAddr::V6(address) => {
            address.is_unspecified() || address.is_unique_local() || address.is_unicast_link_local()
        }
    }
}
