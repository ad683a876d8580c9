//! Services that run as root. Each runs a root-owned copy of the program, never the user's file.

use std::path::{Path, PathBuf};

use super::script::joined;
use super::{Manager, Script, Service, bootstrap};

/// Whether a manager runs that would start a service at boot.
pub fn is_available() -> bool {
    Manager::NATIVE == Manager::Launchd || Path::new("/run/systemd/system").is_dir()
}

/// Copies `service.program` to [`program`], and starts the service from there, or starts it anew.
pub fn install(manager: Manager, service: &Service) -> Script {
    copy(manager, service).then(load(manager, service))
}

/// The first half of [`install`].
pub fn copy(manager: Manager, service: &Service) -> Script {
    let target = program(manager, &service.name).to_string_lossy().into_owned();
    let (source, draft) = (service.program.to_string_lossy(), format!("{target}.new"));
    Script::default()
        .step(["mkdir", "-p", programs(manager)])
        .step(["install", "-o", "0", "-g", "0", "-m", "755", &source, &draft])
        .step(["mv", "-f", &draft, &target])
}

/// The second half of [`install`].
pub fn load(manager: Manager, service: &Service) -> Script {
    let (label, file) = (manager.label(&service.name), file(manager, &service.name));
    let script = Script::default().write(&file, &definition(manager, service));
    match manager {
        Manager::Launchd => bootstrap(script, "system", &label, &file.to_string_lossy()),
        Manager::Systemd => script
            .step(["systemctl", "daemon-reload"])
            .step(["systemctl", "--quiet", "enable", &label])
            .step(["systemctl", "restart", &label]),
    }
}

/// Stops the service, has its copy run `root-NAME undo`, and removes both.
pub fn remove(manager: Manager, name: &str) -> Script {
    let (label, copy) = (manager.label(name), program(manager, name));
    let script = match manager {
        Manager::Launchd => {
            let job = format!("system/{label}");
            let gone = ["sh", "-c", "! launchctl print \"$0\" >/dev/null", &job];
            Script::default().attempt(["launchctl", "bootout", &job]).insist(gone)
        }
        Manager::Systemd => Script::default().attempt(["systemctl", "disable", "--now", &label]),
    };
    let undo = [copy.to_string_lossy().into_owned(), format!("root-{name}"), "undo".into()];
    let (exists, undo) = (joined(&undo[..1]), joined(&undo));
    let script = script
        .line(format!("if [ -x {exists} ]; then {undo}; fi"))
        .remove(&file(manager, name))
        .remove(&copy);
    match manager {
        Manager::Launchd => script,
        Manager::Systemd => {
            script.attempt(["rmdir", programs(manager)]).attempt(["systemctl", "daemon-reload"])
        }
    }
}

/// Whether the service is installed just as [`install`] would leave its definition.
pub fn is_installed(manager: Manager, service: &Service) -> bool {
    let text = fs_err::read_to_string(file(manager, &service.name));
    program(manager, &service.name).exists()
        && text.is_ok_and(|text| text == definition(manager, service))
}

/// The root-owned copy.
pub fn program(manager: Manager, name: &str) -> PathBuf {
    Path::new(programs(manager)).join(format!("pauseless-{name}"))
}

pub fn file(manager: Manager, name: &str) -> PathBuf {
    let folder = match manager {
        Manager::Launchd => "/Library/LaunchDaemons",
        Manager::Systemd => "/etc/systemd/system",
    };
    Path::new(folder).join(manager.file_name(name))
}

fn definition(manager: Manager, service: &Service) -> String {
    let program = program(manager, &service.name);
    Service { program, ..service.clone() }.definition(manager, true)
}

/// Not under `/usr/local`, which Homebrew and Debian's `staff` group open to users.
fn programs(manager: Manager) -> &'static str {
    match manager {
        Manager::Launchd => "/Library/PrivilegedHelperTools",
        Manager::Systemd => "/opt/pauseless",
    }
}
