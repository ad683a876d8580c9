//! Deleting all of pauseless's own files.

use config::Paths;

use crate::terminal::say;

pub fn run(paths: &Paths) -> anyhow::Result<()> {
    // PAUSELESS_HOME may name any folder, with other files in it. The platform's is ours alone.
    let is_shared = config::env::folder(config::env::HOME).is_some();
    for entry in fs_err::read_dir(&paths.data).into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name();
        if !is_shared || Paths::owns(&name.to_string_lossy()) {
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
