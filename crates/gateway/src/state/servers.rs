//! Taking turns at a server that cannot run a summary beside another request.

use std::collections::HashMap;
use std::sync::Arc;

use engine::server::ServedModel;
use parking_lot::Mutex;
use tokio::sync::RwLock;

/// The clients' requests share a server's lock while they are at the server. A summary at a
/// [serial](engine::server::Servers::is_serial) server holds it alone. The lock is fair, so a tool
/// loop cannot keep a summary out for ever.
#[derive(Default)]
pub struct ServerLocks(Mutex<HashMap<u64, Arc<RwLock<()>>>>);

impl ServerLocks {
    /// `None` for a vendor's own API, which is never serial.
    pub fn of(&self, served: ServedModel) -> Option<Arc<RwLock<()>>> {
        (!served.is_vendor).then(|| self.0.lock().entry(served.server).or_default().clone())
    }
}
