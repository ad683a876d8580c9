//! Services that run as the user, from login on.

use std::io;
use std::path::PathBuf;

use nix::unistd::{Uid, getuid};

use super::{Manager, Script, bootstrap};

/// Whether a manager runs for this user. None does in most containers.
pub fn is_available(manager: Manager) -> bool {
    let script = match manager {
        Manager::Launchd => Script::default().step(["launchctl", "print", &domain(getuid())]),
        Manager::Systemd => Script::default().step(["systemctl", "--user", "show-environment"]),
    };
    script.run().is_ok()
}

/// Where the service's definition belongs.
pub fn file(manager: Manager, name: &str) -> io::Result<PathBuf> {
    let home = std::env::home_dir().ok_or_else(|| io::Error::other("HOME is not set"))?;
    let folder = match manager {
        Manager::Launchd => "Library/LaunchAgents",
        // The manager looks here, whatever XDG_CONFIG_HOME a shell has set since.
        Manager::Systemd => ".config/systemd/user",
    };
    Ok(home.join(folder).join(manager.file_name(name)))
}

/// Starts a service whose definition is in its [`file`], now and at every login.
///
/// One that `is_running` is not disturbed. launchd then reads the file at the next login.
pub fn load(manager: Manager, name: &str, is_running: bool) -> io::Result<Script> {
    let (script, label) = (Script::default(), manager.label(name));
    Ok(match manager {
        Manager::Launchd if is_running => script,
        Manager::Launchd => {
            bootstrap(script, &domain(getuid()), &label, &file(manager, name)?.to_string_lossy())
        }
        Manager::Systemd => script.step(["systemctl", "--user", "daemon-reload"]).step([
            "systemctl",
            "--user",
            "--quiet",
            "enable",
            "--now",
            &label,
        ]),
    })
}

/// Starts a loaded service of `user`'s, unless it is running. Root may do that for anyone.
pub fn start(manager: Manager, name: &str, user: u32) -> Script {
    let (script, label, user) = (Script::default(), manager.label(name), Uid::from_raw(user));
    match manager {
        Manager::Launchd => {
            script.step(["launchctl", "kickstart", &format!("{}/{label}", domain(user))])
        }
        Manager::Systemd => {
            let machine = (user != getuid()).then(|| format!("--machine={user}@.host"));
            let words = ["systemctl", "--user"].into_iter().chain(machine.as_deref());
            script.step(words.chain(["--no-block", "start", &label]))
        }
    }
}

/// The service is not started again. If it is running, it is left to end by itself.
pub fn remove(manager: Manager, name: &str) -> io::Result<Script> {
    let (script, file) = (Script::default(), file(manager, name)?);
    Ok(match manager {
        Manager::Launchd => script.remove(&file),
        Manager::Systemd => script
            .attempt(["systemctl", "--user", "disable", &manager.label(name)])
            .remove(&file)
            .attempt(["systemctl", "--user", "daemon-reload"]),
    })
}

fn domain(user: Uid) -> String {
    format!("gui/{user}")
}
