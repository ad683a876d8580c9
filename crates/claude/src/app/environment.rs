//! The variables that bring a client's requests to the gateway, in each mode.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use config::{Intercept, Paths, Settings, Upstream, files, routes};
use host::trust::Authority;
use serde_json::Value;

use crate::app::generated::write_if_changed;
use crate::app::setup::{Originals, Replaced, Setup, Source};
use crate::app::{API_HOST, env};

/// The variables for one launch. Computing them writes nothing, and [`prepare`](Self::prepare)
/// makes the files that they name.
pub struct Environment {
    /// The mode that was asked for, unless the user's setup rules it out.
    pub mode: Intercept,
    pub variables: BTreeMap<String, String>,
    /// Where the requests go from the gateway.
    pub upstream: Upstream,
    is_routed: bool,
    originals: Originals,
}

impl Environment {
    /// `gateway` is where the gateway listens.
    pub fn new(
        paths: &Paths,
        settings: &Settings,
        setup: &Setup,
        gateway: SocketAddr,
        mode: Intercept,
    ) -> anyhow::Result<Self> {
        let (upstream, own_url) = upstream(paths, settings, setup, gateway)?;
        // A client with a base URL of its own never calls the host that the other modes take over.
        // Nor can we become the proxy of one whose administrator has named another.
        let mut proxying = env::HTTPS_PROXY.into_iter().chain([env::EXTRA_CA_CERTS]);
        let is_fixed = mode == Intercept::Proxy
            && proxying.any(|name| setup.variable(name).is_some_and(|it| it.1 == Source::Managed));
        let mode = if own_url || is_fixed { Intercept::BaseUrl } else { mode };
        let is_own = upstream != settings.upstream;
        // The other API's URLs are reset, so that this route's id stays the same when only those
        // change.
        let Upstream { openai_url, chatgpt_url, .. } = Upstream::default();
        let upstream = Upstream { openai_url, chatgpt_url, ..upstream };
        let route = is_own.then(|| routes::id(&upstream)).transpose()?;
        let network = Upstream::default().with_environment(|name| setup.value(name));
        let mut ours = BTreeMap::new();
        let mut set = |names: &[&str], value: String| {
            ours.extend(names.iter().map(|name| (name.to_string(), value.clone())));
        };
        match mode {
            Intercept::BaseUrl => {
                set(&[env::BASE_URL], routes::base_url(gateway, route.as_deref()));
                if network.proxy.is_some() && network.no_proxy.as_deref() != Some("*") {
                    // The user's proxy cannot reach this computer's loopback. The gateway uses it
                    // in their stead.
                    let direct = network.no_proxy.into_iter().chain([gateway.ip().to_string()]);
                    set(&env::NO_PROXY, direct.collect::<Vec<_>>().join(","));
                }
            }
            Intercept::Proxy => {
                set(&env::HTTPS_PROXY, routes::proxy_url(gateway, route.as_deref()));
                // The gateway keeps to the user's whole list when it passes a connection on.
                let theirs = network.no_proxy.unwrap_or_default();
                let direct = theirs.split([',', ' ']).filter(|entry| !covers_api_host(entry));
                set(&env::NO_PROXY, direct.chain(LOOPBACK).collect::<Vec<_>>().join(","));
                let bundle = bundle_file(paths, setup.value(env::EXTRA_CA_CERTS).as_deref());
                set(&[env::EXTRA_CA_CERTS], bundle.to_string_lossy().into_owned());
                // A base URL that leads to the gateway itself would bypass the proxy.
                if setup.value(env::BASE_URL).is_some() {
                    set(&[env::BASE_URL], format!("https://{API_HOST}"));
                }
            }
            Intercept::Hosts => {}
        }
        let replaced = ours.iter().map(|(name, ours)| {
            let (theirs, source) = setup.variable(name).unzip();
            let in_settings = source.is_some_and(|it| it != Source::Environment);
            (name.clone(), Replaced { ours: ours.clone(), theirs, in_settings })
        });
        let originals = Originals(replaced.collect());
        ours.insert(Originals::VARIABLE.into(), originals.file(paths)?.0.to_string_lossy().into());
        ours.extend(switches(paths, setup, mode, own_url));
        let is_routed = route.is_some() && mode != Intercept::Hosts;
        Ok(Self { mode, variables: ours, upstream, is_routed, originals })
    }

    pub fn prepare(&self, paths: &Paths) -> io::Result<()> {
        if self.is_routed {
            routes::save(paths, &self.upstream)?;
        }
        if self.mode != Intercept::BaseUrl {
            Authority::load_or_create(paths, API_HOST)?;
        }
        refresh_bundle(paths, &self.originals)?;
        // On a full disk the session starts all the same.
        let (path, text) = self.originals.file(paths)?;
        _ = write_if_changed(&path, &text);
        Ok(())
    }

    /// Whether all that [`prepare`](Self::prepare) makes is there.
    pub fn is_prepared(&self, paths: &Paths) -> io::Result<bool> {
        let has_route =
            !self.is_routed || routes::load(paths, &routes::id(&self.upstream)?).is_some();
        if !has_route || self.mode != Intercept::BaseUrl && Authority::load(paths)?.is_none() {
            return Ok(false);
        }
        let mut files =
            bundle(paths, &self.originals)?.into_iter().chain([self.originals.file(paths)?]);
        Ok(files.all(|(path, text)| fs_err::read_to_string(path).is_ok_and(|it| it == text)))
    }
}

/// Keeps our copy of the user's certificates in step with theirs.
pub fn refresh_bundle(paths: &Paths, originals: &Originals) -> io::Result<()> {
    bundle(paths, originals)?.map_or(Ok(()), |(path, text)| write_if_changed(&path, &text))
}

/// Writes a file of certificates that has the local authority's and those of `theirs`.
pub fn trust_authority(paths: &Paths, theirs: Option<&str>) -> io::Result<PathBuf> {
    let path = bundle_file(paths, theirs);
    write_if_changed(&path, &bundle_text(Authority::load_or_create(paths, API_HOST)?, theirs))?;
    Ok(path)
}

fn bundle(paths: &Paths, originals: &Originals) -> io::Result<Option<(PathBuf, String)>> {
    let Some(Replaced { ours, theirs, .. }) = originals.0.get(env::EXTRA_CA_CERTS) else {
        return Ok(None);
    };
    let path = bundle_file(paths, theirs.as_deref());
    let authority = Authority::load(paths)?.filter(|_| path == Path::new(ours));
    Ok(authority.map(|authority| (path, bundle_text(authority, theirs.as_deref()))))
}

/// The client takes one file of certificates, so ours holds the user's too.
fn bundle_text(authority: Authority, theirs: Option<&str>) -> String {
    // The client goes on without a file that it cannot read.
    let theirs = theirs.and_then(|path| files::read_text(path.as_ref()).ok()?);
    authority.certificate + &theirs.unwrap_or_default()
}

fn bundle_file(paths: &Paths, theirs: Option<&str>) -> PathBuf {
    paths.routes().join(format!("{}.pem", routes::name(theirs.unwrap_or_default().as_bytes())))
}

/// Whether [`bundle_file`] has named it, on any computer.
pub fn is_bundle_file(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".pem"));
    name.is_some_and(routes::is_name) && path.parent().is_some_and(|it| it.ends_with("routes"))
}

/// The session's upstream, and whether that is a base URL of the user's own.
fn upstream(
    paths: &Paths,
    settings: &Settings,
    setup: &Setup,
    gateway: SocketAddr,
) -> anyhow::Result<(Upstream, bool)> {
    let usual = settings.upstream.clone().with_environment(|name| setup.value(name));
    let Some(own) = setup.value(env::BASE_URL) else { return Ok((usual, false)) };
    let url =
        Upstream::parse_url(&own).map_err(|problem| anyhow!("{} is {problem}", env::BASE_URL))?;
    let own = Upstream { url, ..usual.clone() };
    Ok(match routes::split(own.url.path()).map(|(id, _)| routes::load(paths, id)) {
        // A session inside a session keeps the route that it has.
        Some(Some(route)) => (route, true),
        None if own.is_at(gateway) => (usual, false),
        _ => {
            let is_foreign = own.url != Upstream::default().url;
            (own, is_foreign)
        }
    })
}

/// The further variables that the client and our hooks need.
fn switches(paths: &Paths, setup: &Setup, mode: Intercept, own_url: bool) -> Vec<(String, String)> {
    let mut switches = Vec::new();
    let mut set = |name: &str, value: &str| switches.push((name.to_owned(), value.to_owned()));
    for (name, ours) in SWITCHES.into_iter().filter(|_| mode == Intercept::BaseUrl) {
        // An inherited value may be our own, set by a session around this process.
        let is_free =
            setup.variable(name).is_none_or(|it| it == (ours.into(), Source::Environment));
        // With a base URL of the user's own, tool streaming was off already, and that server may
        // refuse it.
        let is_wanted = name != env::TOOL_STREAMING || !own_url;
        if name == env::HINT_HEADERS || is_free && is_wanted {
            set(name, ours);
        }
    }
    if env::folder(env::HOME).is_some() {
        set(env::HOME, &paths.data.to_string_lossy());
    }
    for (setting, name) in [
        ("idleCompaction", env::USER_IDLE_COMPACTION_OFF),
        ("autoCompactEnabled", env::USER_AUTO_COMPACT_OFF),
    ] {
        if setup.setting(setting) == Some(&Value::Bool(false))
            && setup.value(name).is_none_or(|it| it != "0")
        {
            set(name, "1");
        }
    }
    for (name, value) in setup.limit_variables() {
        set(name, &value);
    }
    switches
}

/// Whether an entry of `NO_PROXY` would take the API's requests away from the proxy.
fn covers_api_host(entry: &str) -> bool {
    let name = entry.trim().trim_end_matches(":443").trim_start_matches(['*', '.']).to_lowercase();
    API_HOST.ends_with(&name)
}

/// The variables that turn on again what the client turns off under a base URL.
pub const SWITCHES: [(&str, &str); 3] =
    [(env::HINT_HEADERS, "1"), (env::TOOL_SEARCH, "true"), (env::TOOL_STREAMING, "1")];
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
