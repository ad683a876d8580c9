//! `pauseless serve`.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use anyhow::{Context, bail};
use config::{Listen, Paths, Settings};
use control::daemon::{self, Claim};
use gateway::Gateway;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::terminal::warn;

#[derive(clap::Args)]
pub struct Args {
    /// Listen here, whatever the settings say
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<Listen>,
    /// Leave the terminal, and log to the file only
    #[arg(long, hide = true)]
    background: bool,
    /// Take the listening socket from standard input, and log to the file only
    #[arg(long, hide = true)]
    kept: bool,
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    if args.background {
        // So that closing the terminal that started it does not end it.
        _ = nix::unistd::setsid();
    }
    let listen = match args.listen {
        // Sessions that are open need their gateway back, whatever was typed into the file since.
        Some(listen) => listen.address(),
        None => Settings::load(paths)?.listen.address(),
    };
    if !args.kept && !paths.lock().exists() {
        // A gateway whose data folder was deleted may still hold the port. It stops at this call.
        _ = daemon::ping(listen, daemon::PING_TIME);
    }
    let mut claim = match Claim::take(paths) {
        Ok(None) => {
            let place = daemon::running_at(paths).map(|it| format!(" at {it}")).unwrap_or_default();
            bail!("a gateway is already running{place}: `pauseless stop` ends it");
        }
        Ok(claim) => claim,
        Err(error) => {
            warn(format!("{error}; relaying traffic only"));
            None
        }
    };
    gateway::log::start(paths, !args.background && !args.kept);
    host::resources::keep_little_memory();
    // One thread relays, which spares each request a wake-up. Slow work goes to other threads.
    let runtime = host::runtime()?;
    let served = runtime.block_on(async {
        let listener = if args.kept { inherit() } else { control::port::listen(listen) };
        let listener = listener.and_then(|listener| {
            listener.set_nonblocking(true)?;
            TcpListener::from_std(listener)
        });
        let listener = listener.with_context(|| {
            format!(
                "cannot listen on {listen} (choose another port with `pauseless config set listen 127.0.0.1:PORT`)"
            )
        })?;
        let gateway =
            Gateway::new(paths.clone(), listen, Arc::new(jiff::Timestamp::now), crate::CLIENTS);
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (gateway, mut signal) = (gateway.clone(), signal(kind)?);
            tokio::spawn(async move {
                signal.recv().await;
                gateway.stop();
                // A second one does not wait for the replies that are under way.
                signal.recv().await;
                std::process::exit(1);
            });
        }
        if let Some(Err(error)) = claim.as_mut().map(|claim| claim.publish(listen)) {
            warn(format!("commands and hooks will not find this gateway: {error}"));
        }
        gateway.serve(listener, claim).await;
        Ok(())
    });
    runtime.shutdown_timeout(std::time::Duration::from_secs(5));
    served
}

fn inherit() -> io::Result<std::net::TcpListener> {
    let listener = std::net::TcpListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    // No program that the gateway starts may hold the port too.
    nix::unistd::dup2_stdin(fs_err::File::open("/dev/null")?)?;
    Ok(listener)
}
