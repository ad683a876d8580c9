//! What stands between the computer and what the settings ask for.

use std::net::TcpStream;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use client::ClientApp;
use client::install::{Contents, FileEdit, InstallEdits};
use config::{Intercept, Paths, Settings, Upstream, files};
use control::daemon;
use host::service::{Manager, system, user};
use host::trust::hosts_file;
use serde_json::Value;
use store::journal::{Edit, Entry};

use crate::step::{self, Step};
use crate::target::Target;
use crate::{GATEWAY_SERVICE, Installation, hosts, patch, sessions, supervisor};

/// Making it changes nothing, and refuses all that can be known to fail.
pub struct Plan {
    /// How each of the clients that it was made for is served.
    pub clients: Vec<Served>,
    /// `None` where hooks must start the gateway.
    pub manager: Option<Manager>,
    /// The steps in order. There are none if all is as it should be.
    pub steps: Vec<Step>,
}

pub struct Served {
    pub client: &'static dyn ClientApp,
    pub mode: Intercept,
    /// The upstream that the client's requests go on to, for the user to read.
    pub destination: String,
}

impl Plan {
    /// Plans enabling these clients, beside any others that are enabled. `entries` are the
    /// journal's.
    pub fn new(
        paths: &Paths,
        settings: &Settings,
        clients: &[&'static dyn ClientApp],
        entries: &[Entry],
    ) -> anyhow::Result<Self> {
        let (listen, program) = (settings.listen.address(), daemon::program()?);
        let earlier = Installation::load(paths);
        let mut installation = Installation {
            listen,
            program: program.clone(),
            ..earlier.clone().unwrap_or_else(|| Installation::new(listen, &program))
        };
        let redirected = entries.iter().any(step::is_redirect);
        let (mut served, mut first, mut prepare, mut last) = (vec![], vec![], vec![], vec![]);
        for &client in clients {
            let read = |path: &Path| read(paths, client, path, entries);
            let InstallEdits { mode, upstream, destination, own_files, files } =
                client.installer()?.edits(paths, settings, &program, &read)?;
            installation.add(client);
            if client.has_modes() {
                (installation.mode, installation.extra_ca) = (mode, upstream.extra_ca.clone());
                let host = client.api_host();
                let leaves = redirected && mode != Intercept::Hosts;
                first.extend(leaves.then_some(Step::LeaveHosts { host }));
            }
            if !own_files.are_written(paths)? {
                prepare.push(Step::Prepare(own_files));
            }
            for edit in files {
                last.extend(edit_step(paths, client, edit, entries)?);
            }
            if mode == Intercept::Hosts {
                last.extend(redirect(client, &upstream, &installation, redirected)?);
            }
            served.push(Served { client, mode, destination });
        }
        let manager = Some(Manager::NATIVE).filter(|it| user::is_available(*it));
        let running = daemon::running_at(paths);
        ensure!(
            running.is_none_or(|it| it == listen) || sessions::open(paths) == 0,
            "`listen` is now {listen}, and open sessions use the old address: close them first"
        );
        step::check_port(paths, listen)?;

        let mut steps = first;
        steps.extend(
            (earlier.as_ref() != Some(&installation)).then_some(Step::Record(installation)),
        );
        steps.extend(prepare);
        if let Some(manager) = manager {
            let file = user::file(manager, GATEWAY_SERVICE)?;
            let definition = supervisor::service(paths, &program).definition(manager, false);
            if files::read_text(&file)?.as_ref() != Some(&definition) {
                steps.push(Step::Service { file, definition });
            }
        }
        let answers = running == Some(listen)
            && daemon::is_supervised(paths)
            && daemon::greet(paths).is_some();
        steps.extend((!answers || earlier.is_none()).then_some(Step::Start(listen)));
        steps.extend(last);
        Ok(Self { clients: served, manager, steps })
    }
}

fn read(
    paths: &Paths,
    client: &dyn ClientApp,
    path: &Path,
    entries: &[Entry],
) -> anyhow::Result<Contents> {
    let target = Target::read(paths, client, path, entries)?;
    // Going on would send the user's key to an upstream that it was not meant for.
    if let Some(name) = target.lost.first() {
        bail!(
            "{name} in {} is from another install of pauseless, and stands for a setting that this \
             computer has no record of: put your own value there, or delete it if you have none",
            path.display()
        );
    }
    Ok(Contents { theirs: target.theirs()?, now: target.now })
}

/// `None` if the edit is in place.
fn edit_step(
    paths: &Paths,
    client: &'static dyn ClientApp,
    edit: FileEdit,
    entries: &[Entry],
) -> anyhow::Result<Option<Step>> {
    match edit {
        FileEdit::Merge { path, ours, in_place } => {
            let target = Target::read(paths, client, &path, entries)?;
            let names = drifted(&target, in_place.as_ref().unwrap_or(&ours));
            let names = names.with_context(|| patch::advice(&path))?;
            Ok((!names.is_empty()).then_some(Step::Merge { client, path, ours, names }))
        }
        FileEdit::Commands { folder, mut files } => {
            // The user may have made a file that is there their own.
            files.retain(|(name, _)| !folder.join(name).exists());
            Ok((!files.is_empty()).then_some(Step::Commands { client, folder, files }))
        }
    }
}

/// The top-level names under which a value of ours is absent, or no longer wanted.
fn drifted(target: &Target, ours: &Value) -> anyhow::Result<Vec<String>> {
    let wanted = patch::missing(&target.theirs()?, ours)?;
    let absent = patch::missing(&target.now, ours)?;
    let present = target.patches.iter().flat_map(|patch| &patch.edits);
    // A table that is still wanted stands here if the user has added to it, which is no drift.
    let is_wanted = |edit: &Edit| match edit {
        Edit::Set { at, ours: Value::Object(_), .. } => patch::get(ours, at).is_some(),
        _ => wanted.iter().any(|it| it.ours() == edit.ours()),
    };
    let obsolete = present.filter(|edit| !is_wanted(edit));
    let mut names = Vec::new();
    for edit in absent.iter().chain(obsolete) {
        let (Edit::Set { at, .. } | Edit::Append { at, .. }) = edit else { continue };
        names.extend(at.first().filter(|name| !names.contains(*name)).cloned());
    }
    Ok(names)
}

fn redirect(
    client: &'static dyn ClientApp,
    upstream: &Upstream,
    installation: &Installation,
    recorded: bool,
) -> anyhow::Result<Option<Step>> {
    let host = client.api_host();
    let instead = "use `pauseless enable --mode proxy`";
    ensure!(
        system::is_available(),
        "hosts mode needs systemd or launchd, without which a restart would leave the redirect in \
         and nothing behind it: {instead}"
    );
    ensure!(
        upstream.proxy.is_none(),
        "you use a proxy, which would bypass the hosts file or be sent in a circle by it: {instead}"
    );
    if let Some(line) = hosts_file::rival(host) {
        bail!("{} already names {host}: remove the line `{line}`, or {instead}", hosts_file::PATH);
    }
    ensure!(
        recorded || TcpStream::connect(hosts::PORT).is_err(),
        "another program listens on {}: stop it, or {instead}",
        hosts::PORT
    );
    let service = hosts::service(installation, host);
    let is_current = recorded
        && system::is_installed(Manager::NATIVE, &service)
        && hosts_file::is_redirected()
        && hosts::works(host).is_ok();
    Ok((!is_current).then_some(Step::Hosts { client, service }))
}
