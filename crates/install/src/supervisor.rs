//! The supervisor: the process that a service manager or a hook starts, and that starts the gateway.
//!
//! It holds the port, so a request that comes between two gateways waits and is not refused. It
//! starts the next gateway as soon as the last has let go, while that one finishes its replies.
//! Neither launchd nor systemd would run the two side by side.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Child;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use anyhow::Context;
use client::Clients;
use config::{Paths, env};
use control::daemon::{self, Claim};
use host::service::{Manager, Service, user};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1};
use signal_hook::iterator::Signals;
use store::journal::{Journal, Undo};

use crate::backup::Backup;
use crate::{FEATURE, GATEWAY_SERVICE, Installation, leftovers, sessions, undo};

pub(crate) fn service(paths: &Paths, program: &Path) -> Service {
    // A service gets none of the shell's variables, and must find the same folders.
    let folders = [env::HOME, "XDG_CONFIG_HOME", "XDG_DATA_HOME"].into_iter().filter_map(|name| {
        let value = std::env::var(name).ok().filter(|value| !value.is_empty())?;
        let value = if name == env::HOME { paths.data.to_string_lossy().into() } else { value };
        Some((name.to_owned(), value))
    });
    Service {
        name: GATEWAY_SERVICE.into(),
        description: "pauseless gateway for coding agents".into(),
        program: program.to_owned(),
        args: vec!["keep".into()],
        env: folders.collect(),
        ..Service::default()
    }
}

/// Starts an enabled gateway that is down, and waits a little for it.
pub fn revive(paths: &Paths) {
    if !daemon::is_supervised(paths) && Installation::load(paths).is_some() && start(paths).is_ok()
    {
        daemon::wait_for(Duration::from_secs(5), || daemon::greet(paths));
    }
}

/// Through the service manager if that works, and else by itself.
pub(crate) fn start(paths: &Paths) -> io::Result<()> {
    let kept =
        |time| daemon::wait_for(time, || daemon::is_supervised(paths).then_some(())).is_some();
    let start = user::start(Manager::NATIVE, GATEWAY_SERVICE, nix::unistd::getuid().as_raw());
    let is_service = user::file(Manager::NATIVE, GATEWAY_SERVICE).is_ok_and(|file| file.exists());
    if is_service && start.run().is_ok() && kept(Duration::from_secs(3)) {
        return Ok(());
    }
    let mut child = daemon::detached(&daemon::program()?)?.args(["keep", "--detach"]).spawn()?;
    std::thread::spawn(move || child.wait());
    kept(Duration::from_secs(3));
    Ok(())
}

/// Has the supervisor look at once at what `enable` or `disable` has changed.
pub fn nudge(paths: &Paths) {
    if let Some(pid) = daemon::supervisor_pid(paths) {
        _ = kill(Pid::from_raw(pid.cast_signed()), Signal::SIGUSR1);
    }
}

/// Runs until it is told to end, or until `disable` has been run and the last session has closed.
pub fn run(paths: &Paths, clients: Clients) -> anyhow::Result<()> {
    let Some(installation) = Installation::load(paths) else { return Ok(()) };
    let Some(mut claim) = take_claim(paths)? else { return Ok(()) };
    let (sender, news) = channel();
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM, SIGUSR1])?;
    let signalled = sender.clone();
    std::thread::spawn(move || {
        let news = |signal| if signal == SIGUSR1 { News::Changed } else { News::End };
        signals.forever().try_for_each(|signal| signalled.send(news(signal)))
    });
    let mut supervisor = Supervisor {
        paths,
        clients,
        listener: bind(paths, installation.listen)
            .inspect_err(|error| log(paths, format_args!("{error:#}")))?,
        installation,
        gateways: Vec::new(),
        started_from: None,
        answered: Instant::now(),
        program_seen: Instant::now(),
    };
    _ = sender.send(News::GatewayGone);
    let mut backup = Backup::default();
    loop {
        let news = news.recv_timeout(ROUND);
        if !claim.is_lost() {
            backup.update(paths);
        } else if backup.restore().is_ok()
            && let Ok(Some(new)) = take_claim(paths)
        {
            claim = new;
        }
        match news {
            Ok(News::End) => break,
            Ok(News::GatewayGone) if is_needed(paths) => {
                supervisor.ensure_gateway();
                let (paths, sender) = (paths.clone(), sender.clone());
                std::thread::spawn(move || {
                    _ = daemon::wait_until_gone(&paths);
                    sender.send(News::GatewayGone)
                });
            }
            Ok(News::Changed) | Err(_) if is_needed(paths) => supervisor.make_round()?,
            _ => break,
        }
    }
    supervisor.end(claim);
    Ok(())
}

enum News {
    GatewayGone,
    /// `enable` or `disable` has been run.
    Changed,
    End,
}

struct Supervisor<'a> {
    paths: &'a Paths,
    clients: Clients,
    /// The last that was read, which outlasts `disable`.
    installation: Installation,
    listener: TcpListener,
    /// The newest is the one that accepts. The others are finishing their replies.
    gateways: Vec<Child>,
    /// The state of the program's file when the newest was started.
    started_from: Option<Stamp>,
    answered: Instant,
    program_seen: Instant,
}

impl Supervisor<'_> {
    fn ensure_gateway(&mut self) {
        if !daemon::is_claimed(self.paths)
            && let Err(error) = self.spawn()
        {
            log(self.paths, format_args!("cannot start the gateway: {error}"));
            std::thread::sleep(ROUND);
        }
    }

    fn spawn(&mut self) -> io::Result<()> {
        let Installation { program, search_path, .. } = &self.installation;
        let mut command = daemon::detached(program)?;
        command.args(["serve", "--kept", &format!("--listen={}", self.listener.local_addr()?)]);
        command.envs(search_path.iter().map(|value| ("PATH", value)));
        self.started_from = stamp(program);
        let mut gateway = command.stdin(OwnedFd::from(self.listener.try_clone()?)).spawn()?;
        let outcome = daemon::wait_for(PATIENCE, || match gateway.try_wait() {
            Ok(None) => daemon::is_claimed(self.paths).then_some(Ok(())),
            _ => Some(Err(io::Error::other("it exited at once"))),
        });
        self.gateways.push(gateway);
        self.answered = Instant::now();
        outcome.unwrap_or(Ok(()))
    }

    fn make_round(&mut self) -> anyhow::Result<()> {
        self.gateways.retain_mut(|gateway| matches!(gateway.try_wait(), Ok(None)));
        if let Some(installation) = Installation::load(self.paths) {
            self.installation = installation;
        }
        if self.installation.listen != self.listener.local_addr()? {
            self.listener = bind(self.paths, self.installation.listen)?;
            self.ensure_gateway();
        }
        if daemon::ping(self.installation.listen, ROUND).is_ok() {
            self.answered = Instant::now();
        } else if self.answered.elapsed() > PATIENCE {
            log(self.paths, format_args!("the gateway has stopped answering, and is replaced"));
            _ = self.gateways.last_mut().map(Child::kill);
        }
        self.follow_program();
        Ok(())
    }

    fn follow_program(&mut self) {
        let program = &self.installation.program;
        let Some(now) = stamp(program) else {
            if self.program_seen.elapsed() > PATIENCE && is_enabled(self.paths) {
                self.step_aside();
            }
            return;
        };
        self.program_seen = Instant::now();
        // One that is still being copied, or is broken, must not replace one that works.
        let works = || daemon::detached(program)?.arg("--version").status();
        if Some(now) != self.started_from && works().is_ok_and(|status| status.success()) {
            log(self.paths, format_args!("the program has changed, so a new gateway takes over"));
            self.started_from = Some(now);
            self.gateways.last().into_iter().for_each(terminate);
        }
    }

    /// The program was deleted with no `disable`. After the next login nothing would listen, so
    /// the client's settings are restored while there is still someone to do it.
    fn step_aside(&mut self) {
        self.program_seen = Instant::now();
        let undone = Journal::open(self.paths).map_err(Into::into).and_then(|mut journal| {
            leftovers::adopt(&mut journal, self.clients.all)?;
            let is_ours = |entry: &store::journal::Entry| {
                entry.feature == FEATURE && !matches!(entry.undo, Undo::SystemService { .. })
            };
            undo::replay(&mut journal, is_ours, |_| {})
        });
        match undone {
            Ok(()) => log(self.paths, format_args!("the program is gone, so `enable` is undone")),
            Err(error) => log(self.paths, format_args!("the program is gone, and {error:#}")),
        }
    }

    fn end(mut self, claim: Claim) {
        // The others have had their signal, and a second would cut their replies off.
        if daemon::is_claimed(self.paths) {
            self.gateways.last().into_iter().for_each(terminate);
        }
        daemon::wait_for(PATIENCE, || (!daemon::is_claimed(self.paths)).then_some(()));
        drop((self.listener, claim));
        self.gateways.iter_mut().for_each(|gateway| _ = gateway.wait());
    }
}

/// Returns `None` if another supervisor is running.
fn take_claim(paths: &Paths) -> io::Result<Option<Claim>> {
    let mut claim = Claim::take_as_supervisor(paths)?;
    _ = claim.as_mut().map(|claim| claim.publish(std::process::id()));
    Ok(claim)
}

/// Takes the port, from a gateway that was started without a supervisor if need be.
fn bind(paths: &Paths, address: SocketAddr) -> anyhow::Result<TcpListener> {
    _ = daemon::stop(paths);
    let bound = daemon::wait_for(Duration::from_secs(2), || control::port::listen(address).ok());
    bound
        .map_or_else(|| control::port::listen(address), Ok)
        .with_context(|| format!("cannot listen on {address}"))
}

fn is_needed(paths: &Paths) -> bool {
    is_enabled(paths) || sessions::open(paths) > 0
}

/// Whether `enabled.json` exists, which counts even while that file cannot be read.
fn is_enabled(paths: &Paths) -> bool {
    paths.installation().exists()
}

fn terminate(gateway: &Child) {
    _ = kill(Pid::from_raw(gateway.id().cast_signed()), Signal::SIGTERM);
}

/// A file's inode, size and time.
type Stamp = (u64, u64, i64);

fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|it| (it.ino(), it.size(), it.mtime()))
}

/// The log is the gateway's, which makes it and rotates it.
fn log(paths: &Paths, text: std::fmt::Arguments) {
    let line = format!("{}  supervisor: {text}\n", jiff::Timestamp::now());
    let file = std::fs::OpenOptions::new().append(true).open(paths.log());
    _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
}

/// How often the supervisor looks at the gateway and its files.
pub const ROUND: Duration = Duration::from_secs(2);
/// How long a gateway may be silent, or the program missing.
const PATIENCE: Duration = Duration::from_secs(30);
