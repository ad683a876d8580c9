//! The root daemon that sets `disablesleep` on macOS, and the way to ask it.
//!
//! A request is [`Terms`] as JSON, or `null` to ask only whether all is well. So the user gains
//! nothing from root but this one setting, for some minutes at a time.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use config::files;
use engine::awake::{Lease, Step, Terms};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;

use super::{Changes, macos};
use crate::stand_in::under_root;

/// Returns once the daemon has acted on the terms.
pub async fn ask(terms: Option<Terms>) -> Result<()> {
    let exchange = async {
        let mut stream = UnixStream::connect(socket()).await?;
        send(&mut stream, &terms).await?;
        receive::<Result<(), String>>(&mut stream).await
    };
    let answer = timeout(ANSWER_TIME, exchange).await.unwrap_or_else(|late| Err(late.into()));
    answer.context(Absent)?.map_err(|problem| anyhow!(problem))
}

/// The error when there is no daemon for this user.
#[derive(Debug, thiserror::Error)]
#[error("the lid daemon does not answer (`pauseless awake on` installs it)")]
pub struct Absent;

/// Whether the daemon has an earlier value that it has not yet put back.
pub fn has_record() -> bool {
    record().exists()
}

/// Serves `user` until SIGTERM. Without a lease it runs no timer and no child.
pub async fn serve(user: u32) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    _ = std::fs::remove_file(socket());
    let listener = UnixListener::bind(socket())?;
    fs_err::set_permissions(socket(), PermissionsExt::from_mode(0o600))?;
    std::os::unix::fs::chown(socket(), Some(user), None)?;

    let (mut lease, mut asker, mut changes) = (recall(), None, Changes::default());
    loop {
        let outcome = settle(&mut lease, true).await.map_err(|error| format!("{error:#}"));
        if let Some(mut stream) = asker.take() {
            _ = send(&mut stream, &outcome).await;
        }
        let left = lease.time_left(Timestamp::now());
        changes.listen(left.is_some()).await;
        let wait = match (&outcome, left) {
            (Err(_), _) => Some(RETRY_TIME),
            // It ran out a moment ago.
            (_, None) if lease.earlier.is_some() => Some(Duration::ZERO),
            _ => left,
        };
        tokio::select! {
            _ = terminate.recv() => return undo().await,
            () = tokio::time::sleep(wait.unwrap_or_default()), if wait.is_some() => {}
            () = changes.next() => {}
            accepted = listener.accept() => {
                let (mut stream, _) = accepted?;
                if let Ok(terms) = request(&mut stream, user).await {
                    if let Some(terms) = terms {
                        lease.renew(Timestamp::now(), terms);
                        // For a successor after a crash. The earlier value is safe without it.
                        _ = lease.earlier.map(|_| store(&lease));
                    }
                    asker = Some(stream);
                }
            }
        }
    }
}

/// Puts the earlier value back, also after a crash. The Mac is not put to sleep, since it is
/// shutting down or in the middle of an uninstall.
pub async fn undo() -> Result<()> {
    let mut lease = recall();
    lease.renew(Timestamp::now(), Terms::default());
    _ = std::fs::remove_file(socket());
    settle(&mut lease, false).await
}

async fn settle(lease: &mut Lease, may_sleep: bool) -> Result<()> {
    let now = Timestamp::now();
    let on_mains = macos::supply().await.is_ok_and(|(on_mains, _)| on_mains);
    let mut disabled = macos::sleep_disabled().await?;
    while let Some(step) = lease.next_step(now, on_mains, disabled) {
        match step {
            Step::Record => {
                let mut recorded = *lease;
                recorded.earlier = Some(disabled);
                store(&recorded)?;
                *lease = recorded;
            }
            Step::SetDisabled(value) => {
                macos::set_sleep_disabled(value).await?;
                disabled = value;
            }
            Step::Finish { sleep } => {
                if sleep && may_sleep {
                    macos::sleep_if_shut(on_mains).await?;
                }
                lease.earlier = None;
                fs_err::remove_file(record())?;
            }
        }
    }
    Ok(())
}

fn store(lease: &Lease) -> Result<()> {
    Ok(files::write_private(&record(), &serde_json::to_vec(lease)?)?)
}

/// A record that cannot be read stands for a Mac that used to sleep.
fn recall() -> Lease {
    let stored = std::fs::read(record()).ok().and_then(|it| serde_json::from_slice(&it).ok());
    stored.unwrap_or_else(|| {
        let mut lease = Lease::default();
        lease.earlier = has_record().then_some(false);
        lease
    })
}

async fn request(stream: &mut UnixStream, user: u32) -> Result<Option<Terms>> {
    ensure!(stream.peer_cred()?.uid() == user, "another user");
    timeout(REQUEST_TIME, receive(stream)).await?
}

async fn send(stream: &mut UnixStream, message: &impl Serialize) -> Result<()> {
    stream.write_all(&serde_json::to_vec(message)?).await?;
    Ok(stream.shutdown().await?)
}

async fn receive<T: DeserializeOwned>(stream: &mut UnixStream) -> Result<T> {
    let mut message = Vec::new();
    stream.take(MAX_MESSAGE_BYTES).read_to_end(&mut message).await?;
    Ok(serde_json::from_slice(&message)?)
}

fn socket() -> PathBuf {
    under_root("var/run/pauseless-lid.sock")
}

/// Like the setting, it outlasts a reboot.
fn record() -> PathBuf {
    under_root("var/db/pauseless-lid.json")
}

const MAX_MESSAGE_BYTES: u64 = 4_096;
const REQUEST_TIME: Duration = Duration::from_secs(5);
const ANSWER_TIME: Duration = Duration::from_secs(30);
const RETRY_TIME: Duration = Duration::from_secs(5);
