//! Values of ours in a client's files that the journal does not account for.

use std::path::{Path, PathBuf};

use client::ClientApp;
use config::Paths;
use control::daemon;
use store::journal::{Edit, Entry, Journal, Patch, Undo};

use crate::file;
use crate::target::{self, Target};

/// Whether [`adopt`] would find any.
pub fn exist(paths: &Paths, client: &dyn ClientApp, entries: &[Entry]) -> bool {
    !survey(paths, client, entries).entries.is_empty()
}

/// Has the journal say what is ours in these clients' files as they are now, so that replaying it
/// leaves each client working. Returns what the user must be warned of.
pub fn adopt(journal: &mut Journal, clients: &[&dyn ClientApp]) -> anyhow::Result<Vec<String>> {
    let mut warnings = Vec::new();
    for client in clients {
        let survey = survey(&journal.paths, *client, journal.entries());
        for entry in survey.entries {
            if !journal.entries().contains(&entry) {
                journal.replace(entry)?;
            }
        }
        warnings.extend(survey.warnings);
    }
    Ok(warnings)
}

/// What is wrong with the files of a client that is not enabled.
pub fn problem(paths: &Paths, client: &dyn ClientApp) -> Option<String> {
    let name = client.dialect().spec().client_name;
    let remedy = format!(
        "`pauseless disable --agent {id}` takes them out, and `pauseless enable --agent {id}` renews them",
        id = client.id()
    );
    // The last file is the one that turns sessions to the gateway.
    client.installer().ok()?.files().into_iter().rev().find_map(|path| {
        let target = Target::read(paths, client, &path, &[]).ok()?;
        let edits = target.patches.iter().flat_map(|patch| &patch.edits);
        let count = edits.filter(|edit| !matches!(edit, Edit::Create { .. })).count();
        let path = path.display();
        match target.gateway {
            Some(address) if !daemon::is_gateway(address).unwrap_or(false) => Some(format!(
                "{name} cannot work: values of ours in {path} send it to {address}, where no gateway runs; {remedy}"
            )),
            // A base URL alone may have been set by hand, for a gateway that is run by hand.
            Some(_) if count == 1 || is_anothers(paths, &target) => None,
            _ if count == 0 => None,
            _ => Some(format!("{name} is not enabled, but {path} has values of ours; {remedy}")),
        }
    })
}

#[derive(Default)]
struct Survey {
    entries: Vec<Entry>,
    warnings: Vec<String>,
}

fn survey(paths: &Paths, client: &dyn ClientApp, entries: &[Entry]) -> Survey {
    let own = entries.iter().filter(|entry| entry.client.as_deref() == Some(client.id()));
    let mut files: Vec<PathBuf> = own
        .filter_map(|entry| match &entry.undo {
            Undo::Unpatch { path, .. } => Some(path.clone()),
            _ => None,
        })
        .collect();
    let mut survey = Survey::default();
    let mut unknown = client.installer().map(|it| it.files()).unwrap_or_default();
    unknown.retain(|path| !files.contains(path));
    let read = |path: &Path| Target::read(paths, client, path, entries);
    if !unknown.iter().flat_map(|path| read(path)).any(|target| is_anothers(paths, &target)) {
        files.extend(unknown);
        survey.entries.extend(whole_files(client, entries));
    }
    for path in files {
        let is_recorded = target::recorded(entries, &path).is_some();
        let patches = match read(&path) {
            Ok(target) if is_recorded || !target.patches.is_empty() => {
                survey.warnings.extend(target.lost.iter().map(|name| {
                    format!(
                        "{name} in {} was from another install of pauseless, and this computer has no \
                         record of what it replaced. If you have a value of your own for it, set that \
                         before you start {}.",
                        path.display(),
                        client.dialect().spec().client_name
                    )
                }));
                target.patches
            }
            // Undoing even an empty patch fails on this file, with the reason.
            Err(_) if !is_recorded && mentions_us(&path) => vec![Patch::default()],
            _ => continue,
        };
        survey.entries.push(target::entry(client, &path, patches));
    }
    survey
}

/// The entries for files that are wholly ours. Their folder comes first, so that it is removed
/// last.
fn whole_files(client: &dyn ClientApp, entries: &[Entry]) -> Vec<Entry> {
    let mut files = client.installer().map(|it| it.our_files()).unwrap_or_default();
    files.retain(|path| !entries.contains(&target::new_file(Some(client), path)));
    let folder = files.first().and_then(|path| path.parent());
    let all = folder.into_iter().chain(files.iter().map(PathBuf::as_path));
    all.map(|path| target::new_file(Some(client), path)).collect()
}

/// Whether the values lead to the running gateway of another `PAUSELESS_HOME`, whose they are.
fn is_anothers(paths: &Paths, target: &Target) -> bool {
    let other = target.gateway.filter(|address| Some(*address) != daemon::running_at(paths));
    other.is_some_and(|address| daemon::is_gateway(address).unwrap_or(false))
}

fn mentions_us(path: &Path) -> bool {
    let text = file::read(path).ok().flatten().unwrap_or_default();
    text.contains("PAUSELESS_") || text.contains(config::routes::PREFIX)
}
