//! The one gateway of a home: claiming to be it, finding it, starting and stopping it.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use config::{Paths, Settings, env, files};

use crate::{API, Answer, Client, Error, Health, VERSION};

/// Held by the gateway for as long as it accepts connections. The system releases it on a crash.
pub struct Claim {
    file: File,
    path: PathBuf,
}

impl Claim {
    /// `None` if another gateway has it.
    pub fn take(paths: &Paths) -> io::Result<Option<Self>> {
        Self::on(&paths.lock())
    }

    /// The same for the supervisor, which holds the port of an enabled gateway and starts it.
    pub fn take_as_supervisor(paths: &Paths) -> io::Result<Option<Self>> {
        Self::on(&paths.supervisor_lock())
    }

    fn on(lock: &Path) -> io::Result<Option<Self>> {
        let file = files::open_lock(lock)?;
        // Whoever only looks for the gateway holds the lock for an instant.
        let taken = wait_for(Duration::from_millis(300), || file.try_lock().ok());
        taken.map(|()| file.set_len(0).map(|()| Self { file, path: lock.to_owned() })).transpose()
    }

    /// The gateway's address, or the supervisor's process id.
    pub fn publish(&mut self, whereabouts: impl std::fmt::Display) -> io::Result<()> {
        self.file.write_all(format!("{whereabouts}\n").as_bytes())
    }

    /// Whether its file has been deleted or replaced, so that no one can find the holder.
    pub fn is_lost(&self) -> bool {
        let id = |file: std::fs::Metadata| (file.dev(), file.ino());
        self.file.metadata().map(id).ok() != self.path.metadata().map(id).ok()
    }
}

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

/// Where the running gateway listens, which may not be where the settings now say.
pub fn running_at(paths: &Paths) -> Option<SocketAddr> {
    io::read_to_string(held(&paths.lock())?).ok()?.strip_suffix('\n')?.parse().ok()
}

/// Like [`running_at`], but first ends a gateway whose data folder was deleted. Such a gateway still
/// holds its port, and stops when it is called there.
pub fn find(paths: &Paths) -> Option<SocketAddr> {
    if !paths.lock().exists() {
        _ = ping(Settings::load(paths).ok()?.listen.address(), PING_TIME);
    }
    running_at(paths)
}

/// Waits for any answer at this address. It sends no token, and so needs no file.
pub fn ping(address: SocketAddr, timeout: Duration) -> io::Result<()> {
    knock(address, timeout)?.read(&mut [0; 1024]).map(drop)
}

/// Whether what listens at this address is a gateway, of any home. An error if nothing does.
pub fn is_gateway(address: SocketAddr) -> io::Result<bool> {
    let mut answer = Vec::new();
    _ = knock(address, PING_TIME)?.take(4096).read_to_end(&mut answer);
    Ok(String::from_utf8_lossy(&answer).contains(NO_TOKEN))
}

/// How a gateway's answer to a call without the token starts.
pub const NO_TOKEN: &str = "this call needs the token in";

fn knock(address: SocketAddr, timeout: Duration) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect_timeout(&address, timeout)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.write_all(format!("GET {API}/health HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
    Ok(stream)
}

/// Whether a gateway accepts connections, also one that could not write its address down.
pub fn is_claimed(paths: &Paths) -> bool {
    held(&paths.lock()).is_some()
}

/// Whether a supervisor runs, which starts the gateway whenever there is none.
pub fn is_supervised(paths: &Paths) -> bool {
    held(&paths.supervisor_lock()).is_some()
}

pub fn supervisor_pid(paths: &Paths) -> Option<u32> {
    io::read_to_string(held(&paths.supervisor_lock())?).ok()?.trim().parse().ok()
}

fn held(lock: &Path) -> Option<File> {
    let file = File::open(lock).ok()?;
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)).then_some(file)
}

/// Blocks until no gateway is running.
pub fn wait_until_gone(paths: &Paths) -> io::Result<()> {
    fs_err::File::open(paths.lock())?.file().lock_shared()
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

/// Checks again and again, until something is found or the time is up.
pub fn wait_for<T>(limit: Duration, mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = check();
        if found.is_some() || start.elapsed() > limit {
            return found;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub const PING_TIME: Duration = Duration::from_secs(3);
const START_TIME: Duration = Duration::from_secs(15);
