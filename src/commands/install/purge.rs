//! Deleting all of pauseless's own files.

use config::Paths;

use crate::terminal::say;

pub fn run(paths: &Paths) -> anyhow::Result<()> {
    let settings = config::Settings::load(paths).unwrap_or_default();
    if let Some(secondary) = settings.overflow.secondary().filter(|it| it.key_env.is_none()) {
        // There may be no keychain at all.
        _ = host::secrets::delete(paths, &secondary.keychain_name());
    }
    // PAUSELESS_HOME may name any folder, with other files in it. The platform's is ours alone.
    let is_shared = std::env::var_os(config::env::HOME).is_some_and(|home| !home.is_empty());
    for entry in fs_err::read_dir(&paths.data).into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name();
        if !is_shared || is_ours(&name.to_string_lossy()) {
            match entry.file_type()?.is_dir() {
                true => fs_err::remove_dir_all(entry.path())?,
                false => fs_err::remove_file(entry.path())?,
            }
        }
    }
    if paths.settings.symlink_metadata().is_ok() {
        fs_err::remove_file(&paths.settings)?;
    }
    for folder in [paths.settings.parent(), Some(&*paths.data)].into_iter().flatten() {
        _ = fs_err::remove_dir(folder);
    }
    Ok(say(match paths.data.exists() {
        true => format!("Deleted its data. The other files in {} stay.", paths.data.display()),
        false => format!("Deleted {}.", paths.data.display()),
    })?)
}

fn is_ours(name: &str) -> bool {
    NAMES.split_whitespace().any(|ours| match ours.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == ours,
    })
}

/// Databases and the log have companions, which start with their names.
const NAMES: &str = "api-addresses.json archive.db* authority.key authority.lock clients \
    config.lock dashboard.html enabled.json gateway.lock gateway.log* handoffs.db* introduced \
    keeper.lock ledger.db* limits.json pauseless.db* plugin routes secrets token undo.json undo.lock";
