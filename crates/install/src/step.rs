//! One change that `enable` makes: how it reads, how it is undone, and how it is made.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use client::ClientApp;
use client::install::OwnFiles;
use config::Paths;
use control::daemon;
use host::service::{Manager, Script, Service, system, user};
use host::trust::{Authority, hosts_file};
use serde_json::Value;
use store::journal::{Edit, Entry, Journal, Undo};

use crate::patch::{self, Format};
use crate::target::{self, Target, new_file};
use crate::{FEATURE, GATEWAY_SERVICE, Installation, file, hosts, supervisor, undo};

pub enum Step {
    /// Take out the redirect of a mode that is no longer wanted.
    LeaveHosts {
        host: &'static str,
    },
    Record(Installation),
    /// The route, the certificates and the user's earlier variables, all in our own folder.
    Prepare(Box<dyn OwnFiles>),
    Service {
        file: PathBuf,
        definition: String,
    },
    /// Nothing after this is done until the gateway has answered.
    Start(SocketAddr),
    Commands {
        client: &'static dyn ClientApp,
        folder: PathBuf,
        files: Vec<(String, String)>,
    },
    /// `names` are those of the entries that are not yet as they should be.
    Merge {
        client: &'static dyn ClientApp,
        path: PathBuf,
        ours: Value,
        names: Vec<String>,
    },
    Hosts {
        client: &'static dyn ClientApp,
        service: Service,
    },
}

impl Step {
    /// The step worded as an order, such as "start the gateway".
    pub fn summary(&self) -> String {
        match self {
            Self::LeaveHosts { host } => format!("as root, stop redirecting {host}"),
            Self::Record(it) => {
                format!("use {} mode, with {} at {}", it.mode, it.program.display(), it.listen)
            }
            Self::Prepare(_) => "save the way to your upstream".into(),
            Self::Service { file, .. } => format!("install the service {}", file.display()),
            Self::Start(address) => format!("start the gateway at {address}"),
            Self::Commands { folder, .. } => {
                format!("add the slash commands in {}", folder.display())
            }
            Self::Merge { path, names, .. } => {
                format!("set {} in {}", names.join(", "), path.display())
            }
            Self::Hosts { client, .. } => {
                let host = client.api_host();
                format!("as root, send {host} to the gateway for this whole computer")
            }
        }
    }

    /// The change in full, where the summary does not say it all.
    pub fn detail(&self, paths: &Paths, entries: &[Entry]) -> anyhow::Result<Option<String>> {
        Ok(match self {
            Self::Service { definition, .. } => Some(definition.clone()),
            Self::Merge { client, path, ours, .. } => {
                // Only our own values, since the user's beside them may be secrets.
                let theirs = Target::read(paths, *client, path, entries)?.theirs()?;
                let edits = patch::missing(&theirs, ours)?;
                let lines = edits.iter().filter_map(|edit| match edit {
                    Edit::Create { .. } | Edit::Rename { .. } => None,
                    Edit::Set { at, ours, .. } => Some(format!("{} = {ours}\n", at.join("."))),
                    Edit::Append { at, ours } => Some(format!("{} += {ours}\n", at.join("."))),
                });
                Some(lines.collect())
            }
            Self::Hosts { client, service } => Some(format!(
                "copy this program to {}\n\
                 trust a certificate authority that can vouch for {host} alone\n\
                 install the service {}, which holds port 443\n\
                 add {host} to {}, for as long as the gateway answers\n",
                system::program(Manager::NATIVE, &service.name).display(),
                system::file(Manager::NATIVE, &service.name).display(),
                hosts_file::PATH,
                host = client.api_host(),
            )),
            _ => None,
        })
    }

    pub fn take(&self, paths: &Paths, journal: &mut Journal) -> anyhow::Result<()> {
        match self {
            Self::LeaveHosts { .. } => undo::replay(journal, is_redirect, |_| {})?,
            Self::Record(installation) => {
                let undo = Undo::Remove { path: paths.installation() };
                journal.record(Entry::new(FEATURE, "the gateway's standing start", undo))?;
                installation.save(paths)?;
                supervisor::nudge(paths);
            }
            Self::Prepare(files) => files.write(paths)?,
            Self::Service { file, definition } => {
                record_folders(journal, None, file)?;
                let undo = Undo::UserService { name: GATEWAY_SERVICE.into() };
                journal.record(Entry::new(
                    FEATURE,
                    format!("the service {}", file.display()),
                    undo,
                ))?;
                let load =
                    user::load(Manager::NATIVE, GATEWAY_SERVICE, daemon::is_supervised(paths))?;
                Script::default().write(file, definition).then(load).run()?;
            }
            Self::Start(address) => start(paths, *address)?,
            Self::Commands { client, folder, files } => {
                for (name, text) in files {
                    let path = folder.join(name);
                    record_folders(journal, Some(*client), &path)?;
                    journal.record(new_file(Some(*client), &path))?;
                    file::write(&path, text)?;
                }
            }
            Self::Merge { client, path, ours, .. } => merge(journal, *client, path, ours)?,
            Self::Hosts { client, service } => {
                let host = client.api_host();
                let script =
                    hosts::script(service, &Authority::load_or_create(paths, host)?, host)?;
                let undo = Undo::SystemService { name: service.name.clone() };
                let entry = Entry::new(FEATURE, format!("the redirect of {host}"), undo);
                journal.record(entry.for_client(Some(client.id())))?;
                script.run_as_root()?;
                let is_in = || {
                    std::thread::sleep(Duration::from_millis(100));
                    hosts_file::is_redirected().then_some(())
                };
                daemon::wait_for(START_TIME, is_in).ok_or_else(|| {
                    let why = hosts::works(host)
                        .err()
                        .unwrap_or(anyhow!("{} cannot be written", hosts_file::PATH));
                    why.context("the redirect was not put in")
                })?;
            }
        }
        Ok(())
    }
}

pub(crate) fn is_redirect(entry: &Entry) -> bool {
    matches!(&entry.undo, Undo::SystemService { name } if name == hosts::SERVICE)
}

fn start(paths: &Paths, address: SocketAddr) -> anyhow::Result<()> {
    // A supervisor that was just retiring may have to be followed by another.
    let mut starts = 0..2;
    daemon::wait_for(START_TIME, || {
        if !daemon::is_supervised(paths) && starts.next().is_some() {
            _ = supervisor::start(paths);
        }
        daemon::greet(paths)
            .filter(|(client, _)| client.address == address && daemon::is_supervised(paths))
    })
    .map(drop)
    .with_context(|| format!("it gave no answer; see {}", paths.log().display()))
}

/// Fails if another program has the port.
pub fn check_port(paths: &Paths, address: SocketAddr) -> anyhow::Result<()> {
    if daemon::running_at(paths) != Some(address) && !daemon::is_supervised(paths) {
        control::port::listen(address).with_context(|| {
            format!("cannot listen on {address} (choose another port with `pauseless config set listen`)")
        })?;
    }
    Ok(())
}

/// Replaces our earlier values with `ours`, in one write.
fn merge(
    journal: &mut Journal,
    client: &dyn ClientApp,
    path: &Path,
    ours: &Value,
) -> anyhow::Result<()> {
    record_folders(journal, Some(client), path)?;
    let (entries, format) = (journal.entries().to_vec(), Format::of(path));
    loop {
        let old = Target::read(&journal.paths, client, path, &entries)?;
        let (new, patch) = format.apply(old.undone()?.as_deref(), ours)?;
        // Until the write is known to be done, the file may hold either.
        let both = old.patches.iter().chain([&patch]).cloned().collect();
        journal.replace(target::entry(client, path, both))?;
        // A running client may have saved the file in the meantime.
        if file::read(path)? == old.text {
            file::write(path, &new)?;
            return Ok(journal.replace(target::entry(client, path, vec![patch]))?);
        }
    }
}

/// Records the folders above `file` that are about to be made, the outermost first.
fn record_folders(
    journal: &mut Journal,
    client: Option<&dyn ClientApp>,
    file: &Path,
) -> anyhow::Result<()> {
    let missing: Vec<_> = file.ancestors().skip(1).take_while(|it| !it.exists()).collect();
    missing.into_iter().rev().try_for_each(|folder| Ok(journal.record(new_file(client, folder))?))
}

const START_TIME: Duration = Duration::from_secs(30);
