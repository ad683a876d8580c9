//! Finding the one gateway of a home, and its supervisor, by the lock files that they hold.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use config::{Paths, Settings, files};

use crate::API;

/// The lock that a gateway holds as long as it accepts connections. The system releases it on a
/// crash.
pub struct Claim {
    file: File,
    path: PathBuf,
}

impl Claim {
    /// `None` if another gateway has it.
    pub fn take(paths: &Paths) -> io::Result<Option<Self>> {
        Self::on(&paths.lock())
    }

    /// Takes the lock of the supervisor, which holds the port of an enabled gateway and starts it.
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
