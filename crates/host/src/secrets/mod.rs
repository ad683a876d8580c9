//! Named secrets in the system's keychain: the login keychain on macOS, the Secret Service on Linux.
//!
//! Where there is none, as on a server, the user can make the folder [`Paths::secrets`], and
//! secrets are then files in it. Nothing falls back to files unasked. Every call blocks, and may be
//! made from any thread.

#[cfg(not(target_os = "macos"))]
mod linux;
#[cfg(any(target_os = "macos", test))]
mod macos;

use std::io;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use config::Paths;
#[cfg(not(target_os = "macos"))]
use linux::carry_out;
#[cfg(target_os = "macos")]
use macos::carry_out;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot use the system's keychain: {cause}. Unlock it (on Linux, start a Secret Service \
         such as GNOME Keyring), or create the folder {} to keep secrets there, in files that \
         only you can read",
        folder.display()
    )]
    Keychain { cause: String, folder: PathBuf },
    #[error(transparent)]
    File(#[from] io::Error),
}

pub fn get(paths: &Paths, name: &str) -> Result<Option<String>, Error> {
    match file(paths, name) {
        // An editor adds a line end.
        Some(file) => Ok(config::files::read_text(&file)?
            .map(|text| text.trim_end_matches(['\r', '\n']).to_owned())),
        None => in_keychain(paths, name, Action::Get),
    }
}

pub fn set(paths: &Paths, name: &str, secret: &str) -> Result<(), Error> {
    match file(paths, name) {
        Some(file) => Ok(config::files::write_private(&file, secret.as_bytes())?),
        None => in_keychain(paths, name, Action::Set(secret.into())).map(drop),
    }
}

/// Returns whether there was such a secret.
pub fn delete(paths: &Paths, name: &str) -> Result<bool, Error> {
    match file(paths, name).map(fs_err::remove_file) {
        Some(Ok(())) => Ok(true),
        Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Some(Err(error)) => Err(error.into()),
        None => Ok(in_keychain(paths, name, Action::Delete)?.is_some()),
    }
}

fn file(paths: &Paths, name: &str) -> Option<PathBuf> {
    let name: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
    Some(paths.secrets()).filter(|folder| folder.is_dir()).map(|folder| folder.join(name))
}

enum Action {
    Get,
    Set(String),
    Delete,
}

/// `None` if there is no such secret. It has a thread of its own, because a locked keychain waits
/// for a person who may not be there.
fn in_keychain(paths: &Paths, name: &str, action: Action) -> Result<Option<String>, Error> {
    let (name, (done, outcome)) = (name.to_owned(), mpsc::channel());
    std::thread::spawn(move || _ = done.send(carry_out(&name, action)));
    let outcome = outcome.recv_timeout(PATIENCE).unwrap_or(Err("it did not answer".into()));
    outcome.map_err(|cause| Error::Keychain { cause, folder: paths.secrets() })
}

const SERVICE: &str = "pauseless";
/// Long enough to type the password that unlocks it.
const PATIENCE: Duration = Duration::from_secs(60);

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_folder_holds_private_files_whatever_their_names() {
        let home = tempfile::tempdir().unwrap();
        let paths = Paths::under(home.path());
        std::fs::create_dir(paths.secrets()).unwrap();
        let name = "../https://a.test/v1";
        set(&paths, name, " pass word ").unwrap();
        let file = std::fs::read_dir(paths.secrets()).unwrap().next().unwrap().unwrap();
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(get(&paths, name).unwrap().as_deref(), Some(" pass word "));
        std::fs::write(file.path(), "\u{feff}edited\r\n").unwrap();
        assert_eq!(get(&paths, name).unwrap().as_deref(), Some("edited"));
        assert!(delete(&paths, name).unwrap());
        assert!(!delete(&paths, name).unwrap());
        assert_eq!(get(&paths, name).unwrap(), None);
    }
}
