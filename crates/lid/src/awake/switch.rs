//! Turning it on and off.

use anyhow::{Result, ensure};
use config::Paths;
use config::awake::Mode;
use control::lid::{AwakeOn, Outcome};
use engine::awake::Terms;
use host::power::{Power, app_nap, daemon};
use host::service::{Manager, Script, Service, system};
use host::stand_in::is_macos;
use serde_json::json;
use store::journal::{Entry, Undo};

use crate::{load_settings, record, set, undo};

/// Nothing has changed unless the outcome is `Done`.
pub async fn turn_on(paths: &Paths, options: AwakeOn) -> Result<Outcome> {
    let power = Power::connect().await?;
    let reading = power.read(false).await?;
    power.holder().await?;
    let stored = load_settings(paths).await?.awake;
    if options.mode.unwrap_or(stored.mode) == Mode::Always {
        ensure!(reading.battery.is_some(), "this computer has no battery: use the mode `ac`");
        if !options.confirmed {
            let floor = options.battery_floor.unwrap_or(stored.battery_floor).0;
            let text = format!(
                "In the mode `always` the computer runs on battery with its lid shut, and in a bag it \
                 runs hot. It is let go only at {floor}%, or once it is overheating."
            );
            return Ok(Outcome::Confirm { text });
        }
    }
    let mut changes = json!({
        "mode": options.mode,
        "while": options.during,
        "limit": options.limit,
        "battery_floor": options.battery_floor,
    });
    let mut text = "Lid-closed work is on.".to_owned();
    if is_macos() {
        if daemon_is_absent().await {
            let text = "Only root can keep a Mac awake with its lid shut, so this installs a \
                        small daemon, once.";
            let given =
                changes.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
            let flags = given.map(|(name, value)| format!(" --{} {value}", name.replace('_', "-")));
            let command = format!("pauseless awake on{}", flags.collect::<String>());
            return Ok(Outcome::NeedsRoot { text: text.into(), command });
        }
        for terminal in app_nap::napping_terminals().await {
            let what = format!("App Nap for {}", terminal.id);
            record(paths, Entry::new(FEATURE, &what, Undo::Run { command: terminal.undo() }))
                .await?;
            terminal.stop_napping().await?;
            text += &format!("\n{what} is off from its next launch.");
        }
    }
    changes["enabled"] = true.into();
    set(paths, FEATURE, changes).await?;
    Ok(Outcome::Done { text })
}

/// The daemon stays, idle, so that the next `on` needs no password.
pub async fn turn_off(paths: &Paths) -> Result<Outcome> {
    // Broken settings must not keep the computer from being restored.
    let stored = set(paths, FEATURE, json!({ "enabled": false })).await;
    let undone = undo(paths, |entry| entry.feature == FEATURE).await;
    // Last, since it may put the Mac to sleep.
    if is_macos() && daemon::has_record() {
        match daemon::ask(Some(Terms::default())).await {
            Err(error) if error.is::<daemon::Absent>() => {
                let text = "The lid daemon has died while holding the Mac awake. Restoring the \
                            setting, and removing the daemon, needs root.";
                let command = "pauseless awake off".into();
                return Ok(Outcome::NeedsRoot { text: text.into(), command });
            }
            outcome => outcome?,
        }
    }
    stored?;
    undone.map(|()| Outcome::Done { text: "Lid-closed work is off.".into() })
}

/// What [`install_daemon`] runs as root.
pub fn daemon_script() -> Result<Script> {
    let user = nix::unistd::getuid().to_string();
    let service = Service {
        name: DAEMON.into(),
        program: control::daemon::program()?,
        args: vec![format!("root-{DAEMON}"), "serve".into(), user],
        ..Service::default()
    };
    Ok(system::install(Manager::Launchd, &service))
}

/// Asks for a password in the terminal, and returns once the daemon answers.
pub async fn install_daemon(paths: &Paths) -> Result<()> {
    let undo = Undo::SystemService { name: DAEMON.into() };
    record(paths, Entry::new(DAEMON, DAEMON_ENTRY, undo)).await?;
    daemon_script()?.run_as_root()?;
    for _ in 0..300 {
        if !daemon_is_absent().await {
            return Ok(());
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    anyhow::bail!("the lid daemon did not start: allow it under Login Items in System Settings")
}

/// Its root-owned copy restores the setting on the way.
pub fn remove_daemon(paths: &Paths) -> Result<()> {
    system::remove(Manager::Launchd, DAEMON).run_as_root()?;
    ensure!(!daemon::has_record(), "its copy is gone: run `sudo pauseless root-lid undo`");
    Ok(store::journal::Journal::open(paths)?.strike(DAEMON_ENTRY)?)
}

async fn daemon_is_absent() -> bool {
    daemon::ask(None).await.is_err_and(|error| error.is::<daemon::Absent>())
}

const FEATURE: &str = "awake";
const DAEMON: &str = "lid";
const DAEMON_ENTRY: &str = "the lid daemon";
