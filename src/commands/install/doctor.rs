//! `pauseless doctor`.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use client::start::Setup;
use config::{Intercept, Paths, Settings};
use control::{Status, daemon};
use host::trust::hosts_file;
use install::Installation;
use serde_json::Value;

use crate::CLIENT;
use crate::commands::status;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    /// Repair what can be repaired
    #[arg(long)]
    fix: bool,
    /// Try a summary, a swap and a keep-warm read on your own account, for a few cents
    #[arg(long, conflicts_with = "fix")]
    live: bool,
    /// The model for --live
    #[arg(long, default_value = "sonnet", requires = "live")]
    model: String,
    /// Do not ask before spending, or before a step that needs root
    #[arg(long, short)]
    yes: bool,
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<ExitCode> {
    if args.live {
        return super::live::run(paths, &args.model, args.yes);
    }
    let mut report = Report::default();
    match Settings::load(paths) {
        Ok(settings) => {
            if args.fix {
                fix(paths, &settings, args.yes).unwrap_or_else(|it| eprintln!("error: {it:#}"));
            }
            examine(paths, &settings, &mut report)?;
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

#[derive(Default)]
pub struct Report {
    pub problems: usize,
}

impl Report {
    /// Prints what was found.
    pub fn add(&mut self, finding: anyhow::Result<String>) -> std::io::Result<()> {
        self.problems += usize::from(finding.is_err());
        say(finding
            .map_or_else(|error| format!("PROBLEM  {error:#}"), |it| format!("ok       {it}")))
    }
}

fn fix(paths: &Paths, settings: &Settings, yes: bool) -> anyhow::Result<()> {
    for (path, mode) in exposed(paths) {
        eprintln!("- close {} to other users", path.display());
        fs_err::set_permissions(path, PermissionsExt::from_mode(mode & 0o700))?;
    }
    if Installation::load(paths).is_some() {
        super::enable::carry_out(paths, settings, yes)?;
    }
    Ok(())
}

fn examine(paths: &Paths, settings: &Settings, report: &mut Report) -> anyhow::Result<()> {
    let installation = Installation::load(paths);
    let setup = CLIENT.read_setup(&std::env::current_dir()?, &[])?;
    report.add(Ok(format!("the settings in {} are valid", paths.settings.display())))?;
    report.add(client_version())?;
    report.add(this_folder(&*setup, installation.as_ref()))?;
    for (path, _) in exposed(paths) {
        let fix = "`pauseless doctor --fix` closes it";
        report.add(Err(anyhow::anyhow!("other users can read {}: {fix}", path.display())))?;
    }
    if hosts_file::is_redirected() && installation.is_none_or(|it| it.mode != Intercept::Hosts) {
        report.add(Err(anyhow::anyhow!(
            "{} sends {} to another install of pauseless: run `pauseless disable` as its user",
            hosts_file::PATH,
            CLIENT.spec().api_host
        )))?;
    }
    let gateway = daemon::greet(paths).map(|(client, _)| client);
    let status: Option<Status> = gateway.as_ref().map(|it| it.get("/status")).transpose()?;
    report.add(match &gateway {
        Some(gateway) => upstream(paths, settings, &*setup, gateway.address),
        None => no_gateway(paths, settings),
    })?;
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

pub fn client_version() -> anyhow::Result<String> {
    let (program, name) = (CLIENT.spec().program, CLIENT.dialect().spec().client_name);
    let output = Command::new(program).arg("--version").output();
    let output =
        output.ok().with_context(|| format!("`{program}` is not on PATH: install {name}"))?;
    ensure!(output.status.success(), "`{program} --version` fails: install {name} again");
    Ok(format!("{program} is {}", String::from_utf8_lossy(&output.stdout).trim()))
}

fn this_folder(setup: &dyn Setup, installation: Option<&Installation>) -> anyhow::Result<String> {
    if let Some(reason) = setup.bypass_reason() {
        bail!("{reason}; sessions here run without pauseless until that changes");
    }
    if let Some(name) = setup.hooks_stopper() {
        bail!(
            "{}'s `{name}` turns our hooks off, and with them notices, commands and idle work: \
             remove that setting",
            CLIENT.dialect().spec().client_name
        );
    }
    if installation.is_some()
        && let Some(name) = setup.overriding_setting()
    {
        bail!("this folder's settings set {name}, which wins over ours: use `pauseless run` here");
    }
    Ok("nothing keeps sessions in this folder from the gateway".into())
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
    if setup.bypass_reason().is_some() {
        return Ok("the upstream was not tried from this folder".into());
    }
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
