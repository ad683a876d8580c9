//! Clients that have the gateway for their proxy, and do not trust its authority.
//!
//! Claude Desktop's is one: it takes the proxy from the settings, and keeps the certificates that it
//! was started with. Decrypting its connections would break it, so they are passed on unread.

use std::net::SocketAddr;

use client::ClientApp;
use config::Paths;

use crate::sessions;

/// Notes that this client's process does not trust our authority. The client's hook calls this.
pub(crate) fn register(paths: &Paths, pid: u32) {
    sessions::register(&paths.unread_clients(), pid);
}

/// Whether the connection from `peer` to `gateway` is such a client's. Finding its process takes
/// milliseconds, so that is done only on a computer that has had one.
pub fn is_from(
    paths: &Paths,
    client: &dyn ClientApp,
    peer: SocketAddr,
    gateway: SocketAddr,
) -> bool {
    let folder = paths.unread_clients();
    let pid = folder.exists().then(|| host::process::connected(peer, gateway)).flatten();
    pid.is_some_and(|pid| {
        // It makes its first requests before it runs a hook.
        let was_started_so =
            |it| client.installer().is_ok_and(|own| own.distrusts_authority(paths, &it));
        sessions::running(&folder).contains(&pid)
            || host::process::find(pid).is_some_and(was_started_so)
    })
}
