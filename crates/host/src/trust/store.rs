//! The system's trust store. The scripts are for root.

use std::io;
use std::path::{Path, PathBuf};

use super::authority::NAME;
use crate::service::Script;

pub fn add(certificate: &str) -> io::Result<Script> {
    if cfg!(target_os = "macos") {
        let trust = ["security", "add-trusted-cert", "-d", "-r", "trustRoot", "-p", "ssl", "-k"];
        let trust = trust.into_iter().chain([KEYCHAIN, MAC_FILE]);
        return Ok(remove().write(Path::new(MAC_FILE), certificate).step(trust));
    }
    let (file, update) = anchors().ok_or_else(|| {
        io::Error::other("this system has no trust store that is known: install ca-certificates")
    })?;
    Ok(Script::default().write(&file, certificate).step([update]))
}

pub fn remove() -> Script {
    let script = Script::default();
    if cfg!(target_os = "macos") {
        return script
            .attempt(["security", "remove-trusted-cert", "-d", MAC_FILE])
            .attempt(["security", "delete-certificate", "-c", NAME, KEYCHAIN])
            .remove(Path::new(MAC_FILE));
    }
    match anchors() {
        // Debian's tool leaves behind the links to a certificate that is gone.
        Some((file, update)) => script
            .remove(&file)
            .attempt(["find", "/etc/ssl/certs/", "-lname", "*pauseless.[cp][re][tm]", "-delete"])
            .step([update]),
        None => script,
    }
}

/// Our certificate's place, and the program that rebuilds the store.
fn anchors() -> Option<(PathBuf, &'static str)> {
    let (folder, update) = LINUX_STORES.into_iter().find(|(it, _)| Path::new(it).is_dir())?;
    Some((Path::new(folder).join("pauseless.crt"), update))
}

/// Fedora's, Arch's, SUSE's and Debian's.
const LINUX_STORES: [(&str, &str); 4] = [
    ("/etc/pki/ca-trust/source/anchors", "update-ca-trust"),
    ("/etc/ca-certificates/trust-source/anchors", "update-ca-trust"),
    ("/etc/pki/trust/anchors", "update-ca-certificates"),
    ("/usr/local/share/ca-certificates", "update-ca-certificates"),
];
const KEYCHAIN: &str = "/Library/Keychains/System.keychain";
const MAC_FILE: &str = "/Library/Application Support/pauseless-authority.pem";
