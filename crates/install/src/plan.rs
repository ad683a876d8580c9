//! What stands between the machine and what the settings ask for.

use std::net::TcpStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use client::environment::Environment;
use client::launch;
use client::setup::{self, Setup};
use client::{additions, slash};
use config::{Intercept, Paths, Settings, env, files};
use control::daemon;
use host::service::{Manager, system, user};
use host::trust::{API_HOST, hosts_file};
use serde_json::{Value, json};
use store::journal::{Edit, Entry};

use crate::step::{self, Step};
use crate::{Installation, file, hosts, json, sessions, supervisor};

/// Making it changes nothing, and refuses all that can be known to fail.
pub struct Plan {
    pub mode: Intercept,
    /// Its origin.
    pub upstream: String,
    /// `None` where hooks must start the gateway.
    pub manager: Option<Manager>,
    /// In order. There are none if all is as it should be.
    pub steps: Vec<Step>,
}

impl Plan {
    /// `entries` are the journal's.
    pub fn new(paths: &Paths, settings: &Settings, entries: &[Entry]) -> anyhow::Result<Self> {
        let homeless = "cannot find Claude Code's settings: set HOME or CLAUDE_CONFIG_DIR";
        let user_settings = Target::read(setup::settings_file().context(homeless)?, entries)?;
        let state = Target::read(setup::state_file().context(homeless)?, entries)?;
        let setup = Setup::everywhere(user_settings.theirs.clone())?;
        if let Some(reason) = launch::bypass(&setup) {
            bail!("{reason}");
        }
        let (listen, program) = (settings.listen.address(), daemon::program()?);
        let environment = Environment::new(paths, settings, &setup, listen, settings.intercept)?;
        let (mode, earlier) = (environment.mode, Installation::load(paths));
        let installation = Installation {
            mode,
            listen,
            program,
            extra_ca: environment.upstream.extra_ca.clone(),
            search_path: (earlier.as_ref())
                .map_or_else(|| std::env::var("PATH").ok(), |it| it.search_path.clone()),
        };
        let ours = our_settings(settings, &setup, &environment, &installation.program)?;
        let manager = Some(Manager::NATIVE).filter(|it| user::is_available(*it));
        let redirected = entries.iter().any(step::is_redirect);
        let running = daemon::running_at(paths);
        ensure!(
            running.is_none_or(|it| it == listen) || sessions::open(paths) == 0,
            "`listen` is now {listen}, and open sessions use the old address: close them first"
        );
        step::check_port(paths, listen)?;

        let (upstream, mut steps) = (environment.upstream.origin(), Vec::new());
        steps.extend((redirected && mode != Intercept::Hosts).then_some(Step::LeaveHosts));
        steps.extend(
            (earlier.as_ref() != Some(&installation)).then(|| Step::Record(installation.clone())),
        );
        let redirect = match mode {
            Intercept::Hosts => redirect(&environment, &installation, redirected)?,
            _ => None,
        };
        if !environment.is_prepared(paths)? {
            steps.push(Step::Prepare(environment.into()));
        }
        if let Some(manager) = manager {
            let file = user::file(manager, supervisor::SERVICE)?;
            let definition =
                supervisor::service(paths, &installation.program).definition(manager, false);
            if files::read_text(&file)?.as_ref() != Some(&definition) {
                steps.push(Step::Service { file, definition });
            }
        }
        let answers = running == Some(listen)
            && daemon::is_supervised(paths)
            && daemon::greet(paths).is_some();
        steps.extend((!answers || earlier.is_none()).then_some(Step::Start(listen)));
        steps.extend(commands(&setup::config_dir().context(homeless)?));
        steps.extend(state.step(additions::mcp_servers(&installation.program))?);
        steps.extend(user_settings.step(ours)?);
        steps.extend(redirect);
        Ok(Self { mode, upstream, manager, steps })
    }
}

/// A JSON file of the client's.
struct Target<'a> {
    path: PathBuf,
    now: Value,
    /// What it would hold without our entries.
    theirs: Value,
    recorded: Vec<&'a Edit>,
}

impl<'a> Target<'a> {
    fn read(path: PathBuf, entries: &'a [Entry]) -> anyhow::Result<Self> {
        let (text, patches) = (file::read(&path)?, step::patches(entries, &path));
        let now = json::parse(text.as_deref()).with_context(|| json::advice(&path))?;
        let theirs = json::parse(json::undo(text.as_deref(), patches)?.as_deref())?;
        Ok(Self { path, now, theirs, recorded: patches.iter().flat_map(|it| &it.edits).collect() })
    }

    fn step(self, ours: Value) -> anyhow::Result<Option<Step>> {
        let advice = || json::advice(&self.path);
        let wanted = json::missing(&self.theirs, &ours).with_context(advice)?;
        let absent = json::missing(&self.now, &ours).with_context(advice)?;
        let obsolete = self
            .recorded
            .into_iter()
            .filter(|edit| wanted.iter().all(|it| it.ours() != edit.ours()));
        let mut names = Vec::new();
        for edit in absent.iter().chain(obsolete) {
            let (Edit::Set { at, .. } | Edit::Append { at, .. }) = edit else { continue };
            names.extend(at.first().filter(|name| !names.contains(*name)).cloned());
        }
        Ok((!names.is_empty()).then_some(Step::Json { path: self.path, ours, names }))
    }
}

fn our_settings(
    settings: &Settings,
    setup: &Setup,
    environment: &Environment,
    program: &Path,
) -> anyhow::Result<Value> {
    let mut ours = json!({ "env": environment.variables });
    // From now on the client's own setting says what we set, and no longer what the user wants.
    let is_off = setup.setting("idleCompaction") == Some(&Value::Bool(false));
    ours["env"][env::USER_IDLE_COMPACTION_OFF] = if is_off { "1" } else { "0" }.into();
    additions::merge(&mut ours, additions::settings(program, |event| setup.has_our_hook(event))?);
    if settings.compaction.status_line && setup.setting("statusLine").is_none() {
        ours["statusLine"] = additions::status_line(program)?;
    }
    Ok(ours)
}

/// A file that is there already stays as it is: the user may have made it their own.
fn commands(config_dir: &Path) -> Option<Step> {
    let folder = slash::folder(config_dir);
    let files: Vec<_> = slash::files().filter(|(name, _)| !folder.join(name).exists()).collect();
    (!files.is_empty()).then_some(Step::Commands { folder, files })
}

fn redirect(
    environment: &Environment,
    installation: &Installation,
    recorded: bool,
) -> anyhow::Result<Option<Step>> {
    let instead = "use `pauseless enable --mode proxy`";
    ensure!(
        system::is_available(),
        "hosts mode needs systemd or launchd, without which a restart would leave the redirect in \
         and nothing behind it: {instead}"
    );
    ensure!(
        environment.upstream.proxy.is_none(),
        "you use a proxy, which would bypass the hosts file or be sent in a circle by it: {instead}"
    );
    if let Some(line) = hosts_file::rival() {
        bail!(
            "{} already names {API_HOST}: remove the line `{line}`, or {instead}",
            hosts_file::PATH
        );
    }
    ensure!(
        recorded || TcpStream::connect(hosts::PORT).is_err(),
        "another program listens on {}: stop it, or {instead}",
        hosts::PORT
    );
    let service = hosts::service(installation);
    let is_current = recorded
        && system::is_installed(Manager::NATIVE, &service)
        && hosts_file::is_redirected()
        && hosts::works().is_ok();
    Ok((!is_current).then_some(Step::Hosts(service)))
}
