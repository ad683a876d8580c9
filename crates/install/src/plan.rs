//! What stands between the machine and what the settings ask for.

use std::net::TcpStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use client::ClientApp;
use client::install::{FileEdit, InstallEdits};
use config::{Intercept, Paths, Settings, Upstream, files};
use control::daemon;
use host::service::{Manager, system, user};
use host::trust::hosts_file;
use serde_json::Value;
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
    pub fn new(
        paths: &Paths,
        settings: &Settings,
        client: &dyn ClientApp,
        entries: &[Entry],
    ) -> anyhow::Result<Self> {
        let (listen, program) = (settings.listen.address(), daemon::program()?);
        let read_original = |path: &Path| Ok(Target::read(path.to_owned(), entries)?.theirs);
        let InstallEdits { mode, upstream, own_files, files } =
            client.install_edits(paths, settings, &program, &read_original)?;
        let edits = files.into_iter().filter_map(|edit| edit_step(edit, entries).transpose());
        let edits = edits.collect::<anyhow::Result<Vec<_>>>()?;
        let (host, earlier) = (client.spec().api_host, Installation::load(paths));
        let installation = Installation {
            mode,
            listen,
            program,
            extra_ca: upstream.extra_ca.clone(),
            search_path: (earlier.as_ref())
                .map_or_else(|| std::env::var("PATH").ok(), |it| it.search_path.clone()),
        };
        let manager = Some(Manager::NATIVE).filter(|it| user::is_available(*it));
        let redirected = entries.iter().any(step::is_redirect);
        let running = daemon::running_at(paths);
        ensure!(
            running.is_none_or(|it| it == listen) || sessions::open(paths) == 0,
            "`listen` is now {listen}, and open sessions use the old address: close them first"
        );
        step::check_port(paths, listen)?;

        let mut steps = Vec::new();
        steps.extend((redirected && mode != Intercept::Hosts).then_some(Step::LeaveHosts { host }));
        steps.extend(
            (earlier.as_ref() != Some(&installation)).then(|| Step::Record(installation.clone())),
        );
        let redirect = match mode {
            Intercept::Hosts => redirect(host, &upstream, &installation, redirected)?,
            _ => None,
        };
        if !own_files.are_written(paths)? {
            steps.push(Step::Prepare(own_files));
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
        steps.extend(edits);
        steps.extend(redirect);
        Ok(Self { mode, upstream: upstream.origin(), manager, steps })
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

/// `None` if the edit is in place.
fn edit_step(edit: FileEdit, entries: &[Entry]) -> anyhow::Result<Option<Step>> {
    match edit {
        FileEdit::Json { path, ours } => Target::read(path, entries)?.step(ours),
        FileEdit::Commands { folder, mut files } => {
            // The user may have made a file that is there their own.
            files.retain(|(name, _)| !folder.join(name).exists());
            Ok((!files.is_empty()).then_some(Step::Commands { folder, files }))
        }
    }
}

fn redirect(
    host: &'static str,
    upstream: &Upstream,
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
    Ok((!is_current).then_some(Step::Hosts { service, host }))
}
