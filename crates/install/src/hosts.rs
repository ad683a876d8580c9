//! The root side of `hosts` mode: one service that holds port 443 and owns the redirect.
//!
//! It only copies encrypted bytes to the gateway. It puts the redirect in when a request through
//! the port succeeds as a client's would, and takes it out when that has failed for too long.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use host::service::{Manager, Script, Service, system, user};
use host::trust::{self, Authority, hosts_file};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};

use crate::{GATEWAY_SERVICE, Installation};

pub const SERVICE: &str = "hosts";
/// The gateway answers this path of the API's host by itself, if it can find the real one.
pub const PROBE_PATH: &str = "/pauseless/probe";
pub(crate) const PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 443);

pub(crate) fn service(installation: &Installation, host: &str) -> Service {
    let words = |words: &[&str]| words.iter().map(|it| it.to_string()).collect();
    let (gateway, user) = (installation.listen.to_string(), nix::unistd::getuid().to_string());
    Service {
        name: SERVICE.into(),
        description: format!("pauseless redirect of {host}"),
        program: installation.program.clone(),
        args: words(&["root-hosts", "serve", &gateway, &user]),
        after_end: words(&["root-hosts", "release"]),
        ..Service::default()
    }
}

/// The one root step.
pub(crate) fn script(
    service: &Service,
    authority: &Authority,
    host: &str,
) -> anyhow::Result<Script> {
    let trust = trust::store::add(&authority.fresh_certificate(host)?)?;
    // The copy comes first, since it is what undoes the rest.
    Ok(system::copy(Manager::NATIVE, service)
        .then(trust)
        .then(system::load(Manager::NATIVE, service)))
}

/// Whether a request to the API's host through our port is trusted and answered.
pub(crate) fn works(host: &str) -> anyhow::Result<()> {
    host::runtime()?.block_on(async { probe(&prober(host)?, host).await })
}

/// Takes the redirect out.
pub fn release() -> anyhow::Result<()> {
    Ok(hosts_file::release()?)
}

pub fn undo() -> anyhow::Result<()> {
    release()?;
    Ok(trust::store::remove().run_as_root()?)
}

/// Serves until it is told to end. However it returns, the redirect is out.
pub fn serve(gateway: SocketAddr, user: u32, host: &str) -> anyhow::Result<()> {
    let served = host::runtime()?.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let listener =
            TcpListener::bind(PORT).await.with_context(|| format!("cannot listen on {PORT}"))?;
        let mut addresses = Vec::new();
        // Without an entry of its own, a client could find the real host by IPv6.
        let second = TcpListener::bind((Ipv6Addr::LOCALHOST, PORT.port())).await;
        for listener in [listener].into_iter().chain(second) {
            addresses.push(listener.local_addr()?.ip());
            tokio::spawn(forward(listener, gateway));
        }
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = watch(&addresses, user, host) => {}
        }
        release()
    });
    served.or_else(|error| release().and(Err(error)))
}

async fn forward(listener: TcpListener, gateway: SocketAddr) {
    loop {
        let Ok((mut client, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        tokio::spawn(async move {
            let mut gateway = TcpStream::connect(gateway).await?;
            client.set_nodelay(true)?;
            gateway.set_nodelay(true)?;
            tokio::io::copy_bidirectional_with_sizes(&mut client, &mut gateway, BUFFER, BUFFER)
                .await
        });
    }
}

async fn watch(addresses: &[IpAddr], user: u32, host: &str) {
    let mut worked: Option<Instant> = None;
    let mut repaired: Option<Instant> = None;
    let mut client: Option<(reqwest::Client, Instant)> = None;
    let within = |at: Option<Instant>, time| at.is_some_and(|at| at.elapsed() < time);
    loop {
        // Reading the trust store takes a while, and it seldom changes.
        client = client.filter(|(_, made)| made.elapsed() < TRUST_TIME);
        client = client.or_else(|| Some((prober(host).ok()?, Instant::now())));
        let outcome = match &client {
            Some((client, _)) => probe(client, host).await,
            None => Err(anyhow::anyhow!("the trust store cannot be read")),
        };
        if outcome.is_ok() {
            worked = Some(Instant::now());
        } else if !within(repaired, GRACE) && is_logged_in(user) {
            (repaired, client) = (Some(Instant::now()), None);
            let start = user::start(Manager::NATIVE, GATEWAY_SERVICE, user);
            // A manager that hangs must not hold up the watch.
            std::thread::spawn(move || start.run_as_root());
        }
        let wanted = if within(worked, GRACE) { addresses } else { &[] };
        match (hosts_file::redirect(host, wanted), outcome) {
            (Ok(false), _) => {}
            (Ok(true), Err(why)) if wanted.is_empty() => eprintln!("the redirect is out: {why:#}"),
            (Ok(true), _) => eprintln!("the redirect is in"),
            (Err(error), _) => eprintln!("{error}"),
        }
        tokio::time::sleep(ROUND).await;
    }
}

/// systemd would log a user in to start their service. launchd only refuses.
fn is_logged_in(user: u32) -> bool {
    Manager::NATIVE == Manager::Launchd
        || std::path::Path::new(&format!("/run/user/{user}")).exists()
}

/// An HTTP client for the probe, which trusts the certificates that the system trusts.
fn prober(host: &str) -> reqwest::Result<reqwest::Client> {
    let builder = reqwest::Client::builder().no_proxy().resolve(host, PORT);
    let builder = builder.redirect(reqwest::redirect::Policy::none());
    builder.pool_max_idle_per_host(0).timeout(PROBE_TIME).build()
}

async fn probe(client: &reqwest::Client, host: &str) -> anyhow::Result<()> {
    let response = client.get(format!("https://{host}{PROBE_PATH}")).send().await?;
    if !response.status().is_success() {
        let error: serde_json::Value = response.json().await?;
        bail!("{}", error["error"]["message"]);
    }
    Ok(())
}

const ROUND: Duration = Duration::from_secs(2);
const PROBE_TIME: Duration = Duration::from_secs(6);
/// With a round and a probe on top, the redirect is out within 20 s of the last answer.
const GRACE: Duration = Duration::from_secs(12);
const TRUST_TIME: Duration = Duration::from_secs(60);
const BUFFER: usize = 64 << 10;
