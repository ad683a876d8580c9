//! `pauseless doctor`.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use client::start::Setup;
use config::{Intercept, Paths, Settings, routes};
use control::{Status, daemon};
use host::trust::hosts_file;
use install::{Installation, leftovers};
use serde_json::Value;

use super::agents::{self, Client};
use super::findings::Report;
use crate::CLIENTS;
use crate::commands::agent::Agent;
use crate::commands::status;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    agent: Agent,
    /// Repair what can be repaired
    #[arg(long)]
    fix: bool,
    /// Try a summary, a swap and a keep-warm read on your own account, for a few cents
    #[arg(long, conflicts_with = "fix")]
    live: bool,
    /// The model for --live
    #[arg(long, requires = "live")]
    model: Option<String>,
    /// Do not ask before spending, or before a step that needs root
    #[arg(long, short)]
    yes: bool,
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<ExitCode> {
    let in_use = || agents::in_use(Installation::load(paths).as_ref());
    let clients = args.agent.named.map_or_else(in_use, |client| vec![client]);
    if args.live {
        return super::live::run(paths, clients[0], args.model.as_deref(), args.yes);
    }
    let mut report = Report::default();
    match Settings::load(paths) {
        Ok(settings) => {
            if args.fix {
                fix(paths, &settings, args.yes).unwrap_or_else(|it| eprintln!("error: {it:#}"));
            }
            examine(paths, &settings, &clients, &mut report)?;
        }
        Err(error) => report.add(Err(error.into()))?,
    }
    say(match report.problems {
        0 => "\nNo problems found.".into(),
        1 => "\n1 problem.".into(),
        count => format!("\n{count} problems."),
    })?;
    Ok(if report.problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn fix(paths: &Paths, settings: &Settings, yes: bool) -> anyhow::Result<()> {
    for (path, mode) in exposed(paths) {
        eprintln!("- close {} to other users", path.display());
        fs_err::set_permissions(path, PermissionsExt::from_mode(mode & 0o700))?;
    }
    let installation = Installation::load(paths);
    let mut stale = CLIENTS.all.to_vec();
    stale.retain(|client| {
        installation.as_ref().is_none_or(|it| !it.has(*client))
            && leftovers::problem(paths, *client).is_some()
    });
    if !stale.is_empty() {
        super::uninstall::take_out(paths, &stale)?;
    }
    if installation.is_some() {
        super::enable::carry_out(paths, settings, &agents::enabled(installation.as_ref()), yes)?;
    }
    Ok(())
}

fn examine(
    paths: &Paths,
    settings: &Settings,
    clients: &[Client],
    report: &mut Report,
) -> anyhow::Result<()> {
    let installation = Installation::load(paths);
    report.add(Ok(format!("the settings in {} are valid", paths.settings.display())))?;
    let mut setups = Vec::new();
    for (nth, &client) in clients.iter().enumerate() {
        report.add(agents::version(client))?;
        let is_enabled = installation.as_ref().is_some_and(|it| it.has(client));
        let setup = client.read_setup(&std::env::current_dir()?, &[]);
        let finding = setup.and_then(|setup| {
            let finding = this_folder(client, &*setup, is_enabled);
            setups.push((client, setup));
            finding
        });
        // A second agent may be on the computer with no wish to use it through pauseless.
        let is_wanted = is_enabled || nth == 0;
        report.add(
            finding.or_else(|error| if is_wanted { Err(error) } else { Ok(format!("{error:#}")) }),
        )?;
    }
    for (path, _) in exposed(paths) {
        let fix = "`pauseless doctor --fix` closes it";
        report.add(Err(anyhow::anyhow!("other users can read {}: {fix}", path.display())))?;
    }
    if hosts_file::is_redirected()
        && installation.as_ref().is_none_or(|it| it.mode != Intercept::Hosts)
    {
        report.add(Err(anyhow::anyhow!(
            "{} sends {} to another install of pauseless: run `pauseless disable` as its user",
            hosts_file::PATH,
            CLIENTS.intercepted().api_host()
        )))?;
    }
    let gateway = daemon::greet(paths).map(|(client, _)| client);
    let status: Option<Status> = gateway.as_ref().map(|it| it.get("/status")).transpose()?;
    if gateway.is_none() {
        report.add(no_gateway(paths, settings))?;
    }
    for (client, setup) in setups.iter().filter(|(_, setup)| setup.bypass_reason().is_none()) {
        let is_enabled = installation.as_ref().is_some_and(|it| it.has(*client));
        // What is ours in its files is reported below.
        if !is_enabled && leftovers::problem(paths, *client).is_some() {
            continue;
        }
        match (&gateway, dead_server(*client, &**setup)) {
            (_, Some(problem)) => report.add(Err(problem))?,
            (Some(gateway), _) => {
                report.add(upstream(paths, settings, &**setup, gateway.address))?
            }
            (None, None) => {}
        }
    }
    crate::commands::overflow::key_findings(paths, settings)
        .into_iter()
        .try_for_each(|it| report.add(it))?;
    for (_, section) in status::sections(paths, status.as_ref())? {
        for (label, text) in &section.lines {
            say(format!("         {}: {text}", label.to_lowercase()))?;
        }
        for problem in section.problems {
            report.add(Err(anyhow::Error::msg(problem)))?;
        }
    }
    Ok(())
}

fn this_folder(client: Client, setup: &dyn Setup, is_enabled: bool) -> anyhow::Result<String> {
    if let Some(reason) = setup.bypass_reason() {
        bail!("{reason}; sessions here run without pauseless until that changes");
    }
    if let Some(name) = setup.hooks_stopper() {
        bail!(
            "{}'s `{name}` turns our hooks off, and with them notices, commands and idle work: \
             remove that setting",
            client.name()
        );
    }
    if is_enabled && let Some(name) = setup.overriding_setting() {
        bail!("this folder's settings set {name}, which wins over ours: use `pauseless run` here");
    }
    Ok(format!("nothing keeps {}'s sessions in this folder from the gateway", client.name()))
}

/// A base URL or a proxy on this computer, with nothing behind it.
fn dead_server(client: Client, setup: &dyn Setup) -> Option<anyhow::Error> {
    let (address, _) = routes::read_url(&setup.own_server()?)?;
    TcpStream::connect_timeout(&address, Duration::from_secs(2)).is_err().then(|| {
        anyhow::anyhow!(
            "{}'s own base URL or proxy is {address}, where nothing listens: start what belongs \
             there, or take it out of the agent's settings and your shell",
            client.name()
        )
    })
}

fn no_gateway(paths: &Paths, settings: &Settings) -> anyhow::Result<String> {
    if let Some(address) = daemon::running_at(paths) {
        bail!("the gateway at {address} does not answer: see {}", paths.log().display());
    }
    install::check_port(paths, settings.listen.address())?;
    Ok(format!("{} is free for the gateway", settings.listen))
}

/// Has the gateway pass on a request that carries no credential, as a session here would.
fn upstream(
    paths: &Paths,
    settings: &Settings,
    setup: &dyn Setup,
    gateway: std::net::SocketAddr,
) -> anyhow::Result<String> {
    let probe = setup.probe(paths, settings, gateway)?;
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let client = client
        .redirect(reqwest::redirect::Policy::none())
        .timeout(Duration::from_secs(20))
        .build()?;
    let remedy = "check the network, and the `upstream` settings";
    let body = async { client.get(&probe.url).send().await?.bytes().await };
    let body = host::runtime()?.block_on(body).context(remedy)?;
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    match answer["error"]["message"].as_str().filter(|it| it.starts_with("pauseless")) {
        Some(complaint) => bail!("{complaint}; {remedy}"),
        None => Ok(format!("{} answers", probe.upstream)),
    }
}

/// Secrets that other users could read, with their modes.
fn exposed(paths: &Paths) -> impl Iterator<Item = (PathBuf, u32)> {
    [paths.token(), paths.authority(), paths.routes()].into_iter().filter_map(|path| {
        let mode = path.metadata().ok()?.permissions().mode();
        (mode & 0o077 != 0).then_some((path, mode))
    })
}
