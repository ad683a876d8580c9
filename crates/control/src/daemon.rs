//! The gateway as a process: its token, and finding, starting and stopping it.

use std::io::{self, Read, Seek};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use config::{Paths, env, files};

pub use crate::discovery::*;
use crate::{Answer, Client, Error, Health, VERSION};

/// The control API's secret, made on first use.
pub fn token(paths: &Paths) -> io::Result<String> {
    if let Some(token) = files::read_text(&paths.token())?.filter(|token| token.trim().len() >= 32)
    {
        return Ok(token.trim().to_owned());
    }
    let token = new_secret()?;
    files::write_private(&paths.token(), token.as_bytes())?;
    Ok(token)
}

/// 256 random bits, as text.
pub fn new_secret() -> io::Result<String> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(io::Error::other)?;
    Ok(blake3::Hash::from(secret).to_string())
}

/// Starts a gateway in the background, unless one of this version or a newer one is running.
/// `listen` overrides the settings, for sessions that already have an address.
pub fn ensure_running(paths: &Paths, mut listen: Option<SocketAddr>) -> Result<Client, Error> {
    if let Some((client, health)) = find(paths).and_then(|_| greet(paths)) {
        let version = |text: &str| semver::Version::parse(text).ok();
        if version(&health.version) >= version(VERSION) {
            return Ok(client);
        }
        listen = Some(client.address);
        stop(paths)?;
    }
    let unanswered = || format!("it gave no answer; see {}", paths.log().display());
    // A supervisor may be on its way out, and then the gateway is ours to start.
    wait_for(START_TIME, || (!is_supervised(paths) || greet(paths).is_some()).then_some(()));
    if is_supervised(paths) {
        return greet(paths)
            .map(|(client, _)| client)
            .ok_or_else(|| Error::DidNotStart(unanswered()));
    }
    let mut complaints = tempfile::tempfile()?;
    let mut command = detached(&program()?)?;
    command.args(["serve", "--background"]).args(listen.map(|it| format!("--listen={it}")));
    let mut child = command.stderr(complaints.try_clone()?).spawn()?;
    let mut exited = None;
    let client = wait_for(START_TIME, || {
        // One that lost a race to start has exited too, and the winner is about to answer.
        if exited.is_none() && !matches!(child.try_wait(), Ok(None)) {
            exited = Some(Instant::now());
        }
        let given_up = exited.is_some_and(|at| at.elapsed() > Duration::from_millis(500));
        let Some((client, health)) = greet(paths) else { return given_up.then_some(None) };
        // Ours would go on waiting for the claim, and take it if the winner were stopped soon.
        if health.pid != child.id() {
            _ = child.kill();
        }
        Some(Some(client))
    });
    std::thread::spawn(move || child.wait());
    client.flatten().ok_or_else(|| {
        let mut text = String::new();
        _ = complaints.rewind().and_then(|()| complaints.read_to_string(&mut text));
        Error::DidNotStart(match text.trim().trim_start_matches("error: ") {
            "" => unanswered(),
            reason => reason.to_owned(),
        })
    })
}

/// Returns once the gateway has let go of its port. Replies under way are finished after that.
pub fn stop(paths: &Paths) -> Result<(), Error> {
    let client = Client::connect(paths)?.with_timeout(START_TIME);
    let stopping: Health = client.get("/health")?;
    client.post::<Answer>("/stop", &())?;
    let replaced = || greet(paths).is_some_and(|(_, health)| health.pid != stopping.pid);
    wait_for(START_TIME, || (running_at(paths).is_none() || replaced()).then_some(())).ok_or_else(
        || Error::Refused(format!("the gateway, process {}, did not stop", stopping.pid)),
    )
}

/// The gateway, if it answers.
pub fn greet(paths: &Paths) -> Option<(Client, Health)> {
    let health = Client::connect(paths).ok()?.with_timeout(Duration::from_secs(3)).get("/health");
    Some((Client::connect(paths).ok()?, health.ok()?))
}

/// A command for a process of ours that outlives this one.
pub fn detached(program: &Path) -> io::Result<Command> {
    let mut command = Command::new(program);
    if let Some(home) = env::folder(env::HOME) {
        command.env(env::HOME, std::path::absolute(home)?);
    }
    // It serves every session, and must hold nothing of the one that happened to start it.
    let network = [env::HTTPS_PROXY, env::HTTP_PROXY, env::NO_PROXY].concat();
    for name in network
        .into_iter()
        .chain(env::CREDENTIALS)
        .chain([env::CUSTOM_HEADERS, env::EXTRA_CA_CERTS])
    {
        command.env_remove(name);
    }
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    Ok(command)
}

/// This program's path, also after an upgrade has replaced the file.
pub fn program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    Ok(path.to_str().and_then(|it| it.strip_suffix(" (deleted)")).map_or(path.clone(), Into::into))
}

const START_TIME: Duration = Duration::from_secs(15);
